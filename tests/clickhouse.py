"""ClickHouse's HTTP interface in front of chDB, since no current server build is packaged.

It exercises the real HTTP client and the real engine, but neither authentication nor settings.
SHADOW_TEST_CLICKHOUSE points the same tests at a real server, where each makes and drops its own database.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests

from tests.absent import ROOT
from tests.waiting import answers, eventually, free_port


class ClickHouse:
    """The front as a process, which can be killed, frozen and started again on the same data."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, "-m", "tests.clickhouse", str(self.folder), str(self.port)]
        self.process = subprocess.Popen(command, cwd=ROOT)
        eventually(lambda: answers(f"{self.url}/?query=SELECT+1"))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


def sql(url, statement):
    """Run a statement in the database that `url` names, and give its rows as lists of text."""
    parts = urlsplit(url)
    login = (os.environ.get("SHADOW_STORE__USER", "default"), os.environ.get("SHADOW_STORE_PASSWORD", ""))
    database = {"database": parts.path[1:]} if parts.path[1:] else {}
    reply = requests.post(f"{parts.scheme}://{parts.netloc}", statement.encode(), params=database, auth=login)
    assert reply.ok, reply.text
    return [line.split("\t") for line in reply.text.splitlines()]


@contextmanager
def new_database(server):
    name = f"shadow_test_{uuid.uuid4().hex[:12]}"
    sql(server, f"CREATE DATABASE {name}")
    try:
        yield f"{server}/{name}"
    finally:
        sql(server, f"DROP DATABASE {name}")


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    if own := os.environ.get("SHADOW_TEST_CLICKHOUSE"):
        yield own.rstrip("/")
        return
    server = ClickHouse(tmp_path_factory.mktemp("clickhouse")).start()
    yield server.url
    server.kill()


@pytest.fixture
def store_url(clickhouse):
    """An empty database, for `store.url`."""
    with new_database(clickhouse) as url:
        yield url


class _Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    local = threading.local()

    def handle(self):
        with suppress(ConnectionError):  # Tests kill its clients.
            super().handle()

    def do_POST(self):
        fields, body = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)), self._body()
        if self.headers.get_content_type() == "multipart/form-data":
            form = message_from_bytes(
                f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body, policy=policy.HTTP
            )
            for part in form.iter_parts():
                fields[part.get_param("name", header="content-disposition")] = part.get_payload(
                    decode=True
                ).decode()
            body = b""
        try:
            status, reply = (
                200,
                self._run(fields, f"{fields['query']}\n".encode() + body if "query" in fields else body),
            )
        except RuntimeError as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _run(self, fields, text):
        import chdb

        if not hasattr(self.local, "engine"):
            self.local.engine = chdb.connect(sys.argv[1])
        engine = self.local.engine
        engine.query(f"USE {fields.get('database', 'default')}")
        if insert := re.match(rb"(INSERT INTO [^\n]*) FORMAT Native\n", text):
            with tempfile.NamedTemporaryFile() as block:
                block.write(text[insert.end() :])
                block.flush()
                engine.query(f"{insert[1].decode()} FROM INFILE '{block.name}' FORMAT Native")
            return b""
        query, form = re.fullmatch(r"(.*?)(?:\sFORMAT (\w+))?\s*", text.decode(), re.DOTALL).groups()
        values = {name[6:]: value for name, value in fields.items() if name.startswith("param_")}
        return engine.query(query, form or "TabSeparated", params=values).bytes()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    import chdb

    held_open = chdb.connect(sys.argv[1])
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), _Front).serve_forever()
