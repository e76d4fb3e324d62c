"""The kinds of name and path that several sections check alike."""

import re
from typing import Annotated

from pydantic import AfterValidator


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


Name = Annotated[
    str,
    matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", "use up to 63 letters, digits, dots, dashes or underscores"),
]
HeaderName = Annotated[str, matching(r"[\w!#$%&'*+.^`|~-]+", "a header's name has no spaces or colons")]
HeaderValue = Annotated[str, matching(r"[^\x00-\x08\x0a-\x1f\x7f]*", "a header's value is one line of text")]
Variable = Annotated[
    str, matching(r"[A-Za-z_]\w*", "give the name of an environment variable, not its value")
]
Target = Annotated[str, matching(r"/[!-~]*", "a path begins with / and has no spaces")]
