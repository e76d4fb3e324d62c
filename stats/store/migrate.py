"""Brings a database up to the schema in `migrations/`."""

from importlib.resources import files

from clickhouse_connect.driver import Client

from stats.store.engine import StoreError

_RECORD = """
CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number
"""


def migrate(client: Client) -> None:
    """Applies the missing migrations. Raises StoreError if a later release has migrated the database.

    Each statement can be repeated, so a crash or a race does no harm.
    """
    known = {int(file.name[:4]): file for file in files("stats.store").joinpath("migrations").iterdir()}
    client.command(_RECORD)
    applied = {number for (number,) in client.query("SELECT number FROM migrations").result_rows}
    newer = applied - known.keys()
    if newer:
        raise StoreError(
            f"store: a later release of Shadow applied migration {max(newer)}. Upgrade this one."
        )
    for number in sorted(known.keys() - applied):
        for statement in filter(str.strip, known[number].read_text().split(";\n")):
            client.command(statement)
        client.command(f"INSERT INTO migrations (number) VALUES ({number})")
