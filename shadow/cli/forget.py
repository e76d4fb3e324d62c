"""`shadow forget`: delete a user's text when they ask."""

from typing import Annotated

import typer

from shadow.cli.options import AsJson, ConfigPath, ask_server
from shadow.config import load
from shadow.reports.console import out, print_json


def forget(
    key: Annotated[str, typer.Argument(help="A session key as your clients send it, or a sample's id.")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Delete the stored text of a session or a sample. This cannot be undone."""
    from shadow.suites.forgetting import forget_in_files
    from stats import counted

    settings = load(config)
    forgotten = ask_server(settings, lambda api: api.forget(key))
    # The server may be on another machine, and suites keep their runs on the one that made them.
    forget_in_files(settings.data_dir, forgotten.ids)
    if as_json:
        print_json(forgotten)
        return
    if forgotten.samples:
        out.print(f"Deleted the text of {counted(forgotten.samples, 'sample')}.")
    else:
        out.print("No text is stored under that key: it was never sampled, has expired, or is misspelt.")
    out.print("\nWhat this cannot reach:")
    for sentence in forgotten.out_of_reach:
        out.print(f"- {sentence}", soft_wrap=True)
