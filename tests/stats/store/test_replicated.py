"""Migrations in a Replicated database, as far as the embedded engine can show them.

With its stand-in for Keeper it creates replicated tables. It cannot write to one, or create such a database.
"""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

from stats.store.migrate import migrate

CONFIG = """<clickhouse>
    <zookeeper><implementation>testkeeper</implementation></zookeeper>
    <default_replica_path>/tables/{database}/{table}</default_replica_path>
    <default_replica_name>only</default_replica_name>
</clickhouse>"""
# The engine takes one config for each process.
CREATE_TABLES = """
import json, os, sys, chdb
engine = chdb.connect("store?config-file=config.xml")
for database, statements in json.load(sys.stdin).items():
    for statement in (f"CREATE DATABASE {database}", f"USE {database}", *statements):
        engine.query(statement)
tables = "SELECT database, name, engine_full FROM system.tables WHERE engine LIKE '%MergeTree'"
print(engine.query(tables, "JSON"), flush=True)
os._exit(0)  # It aborts if it shuts down with replicas that never came up.
"""


@dataclass
class Recorder:
    """A client of an empty database, which keeps the statements that it is sent."""

    engine: str
    statements: list = field(default_factory=list)

    def command(self, statement):
        self.statements.append(statement)
        return self.engine

    def query(self, _):
        return SimpleNamespace(result_rows=[])


def test_every_table_is_replicated_in_a_replicated_database_and_is_otherwise_the_same(tmp_path):
    creating, others = {}, {}
    for engine in ("Atomic", "Replicated"):
        migrate(client := Recorder(engine))
        creating[engine] = [statement for statement in client.statements if "CREATE TABLE" in statement]
        others[engine] = [statement for statement in client.statements if "CREATE TABLE" not in statement]
    assert others["Replicated"] == others["Atomic"]

    (tmp_path / "config.xml").write_text(CONFIG)
    output = subprocess.check_output(
        [sys.executable, "-c", CREATE_TABLES],
        input=json.dumps(creating),
        text=True,
        cwd=tmp_path,
        timeout=120,
    )
    tables = {(row["database"], row["name"]): row["engine_full"] for row in json.loads(output)["data"]}
    names = [name for database, name in tables if database == "Atomic"]
    assert len(names) == len(creating["Atomic"]) > 15
    for name in names:
        engine, _, settings = tables["Replicated", name].partition(" SETTINGS ")
        for address in (f"('/tables/Replicated/{name}', 'only')", f"'/tables/Replicated/{name}', 'only', "):
            engine = engine.replace(address, "")
        assert engine == "Replicated" + tables["Atomic", name].partition(" SETTINGS ")[0]
        assert "replicated_deduplication_window = 0" in settings
