"""The SQL, one statement in each file. Values are bound, never spliced."""

from functools import cache
from importlib.resources import files


@cache
def sql(name: str) -> str:
    """Returns the statement in the file `NAME.sql`."""
    return files(__name__).joinpath(f"{name}.sql").read_text().rstrip()
