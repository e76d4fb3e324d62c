"""Brings a database up to the schema in `migrations/`."""

import re
from importlib.resources import files

from clickhouse_connect.driver import Client

from stats.store.engine import StoreError

_RECORD = """
CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number
"""
_DATABASE_ENGINE = "SELECT engine FROM system.databases WHERE name = currentDatabase()"
_TABLE_ENGINE = re.compile(r"(?<=ENGINE = )(?=\w*MergeTree)")


def migrate(client: Client) -> None:
    """Applies the missing migrations. Raises StoreError if a later release has migrated the database.

    Each statement can be repeated, so a crash or a race does no harm.
    """
    known = {int(file.name[:4]): file for file in files("stats.store").joinpath("migrations").iterdir()}
    is_replicated = client.command(_DATABASE_ENGINE) == "Replicated"

    def run(statement: str) -> None:
        client.command(replicated(statement) if is_replicated else statement)

    run(_RECORD)
    applied = {number for (number,) in client.query("SELECT number FROM migrations").result_rows}
    newer = applied - known.keys()
    if newer:
        raise StoreError(
            f"store: a later release of Shadow applied migration {max(newer)}. Upgrade this one."
        )
    for number in sorted(known.keys() - applied):
        for statement in filter(str.strip, known[number].read_text().split(";\n")):
            run(statement)
        client.command(f"INSERT INTO migrations (number) VALUES ({number})")


def replicated(statement: str) -> str:
    """Makes the table that a statement creates a replicated one. Any other statement is returned as it is.

    A Replicated database copies its tables' definitions to every replica, but their rows only if the tables
    are replicated too.
    """
    statement, tables = _TABLE_ENGINE.subn("Replicated", statement)
    if not tables:
        return statement
    # Such a table would ignore an insert like an earlier one, even after `shadow forget` has deleted that.
    joint = "," if "\nSETTINGS " in statement else "\nSETTINGS"
    return f"{statement.rstrip()}{joint} replicated_deduplication_window = 0"
