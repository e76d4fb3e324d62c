"""Shows verdicts and pairs to people: on the terminal, as HTML, Markdown and JUnit, and as exports."""
