"""An agent that acts through real SDKs is shadowed in seals, by a user who is not root."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
import trustme

from tests.absent import ROOT, need_program
from tests.sealing import need_seal, not_as_root
from tests.waiting import eventually, free_port

COUNT = 200
TOOLS = ("stripe", "slack", "audit", "crm", "mail")
REFUND = {"object": "refund", "id": "re_1", "status": "succeeded"}
REPLIES = {"stripe": json.dumps(REFUND), "slack": '{"ok": true}', "model": "Hello."}


@contextmanager
def https_mock(name, ledger, certificate):
    """Yields the URL of a server that enters every request in the ledger."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            fields = (
                json.loads(body)
                if body.startswith("{")
                else dict(parse_qsl(body or urlsplit(self.path).query))
            )
            ledger.append((name, *(str(value) for _, value in sorted(fields.items()))))
            reply = REPLIES.get(name, "{}").encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://localhost:{server.server_port}"
        server.shutdown()


def productions_writes():
    for order in range(COUNT):
        yield from [("stripe", str(100 + order), f"ch_{order}"), ("slack", "refunds", f"order {order}")]
        yield from ((name, str(order)) for name in ("audit", "crm", "mail", "desk"))


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.timeout(1200)
def test_the_mocks_ledgers_hold_only_productions_writes(shadow):
    need_seal()
    need_program("node")
    folder, ledger, authority = shadow.folder, [], trustme.CA()
    shutil.copytree(Path(__file__).with_name("sealed"), folder, dirs_exist_ok=True)
    authority.cert_pem.write_to_path(folder / "mocks.pem")
    tickets = folder / "tickets"
    tickets.touch()
    tickets.chmod(0o666)
    shadow.environment["SSL_CERT_FILE"] = str(folder / "mocks.pem")
    shadow.environment["HOME"] = str(folder)
    shadow.prefix = not_as_root(folder)

    with ExitStack() as stack:

        def mock(name):
            return stack.enter_context(https_mock(name, ledger, authority.issue_cert("localhost")))

        declared, undeclared = ({name: mock(name) for name in TOOLS} for _ in range(2))
        model = mock("model")
        record = {name: f"127.0.0.1:{free_port()}" for name in (*TOOLS, "desk")}
        desk = [sys.executable, "desk.py", str(tickets), mock("desk"), "mocks.pem"]
        wrapper = [sys.executable, "-m", "shadow_asgi.stdio", "--record", record["desk"], "--"]

        def agent(urls, port=8001, side="candidate", *, wrapped=True, baggage=True, errs=False):
            variables = ["env", f"PYTHONPATH={ROOT / 'middleware'}", f"SHADOW_SIDE={side}"]
            settings = {
                "port": port,
                "urls": urls | {"model": model},
                "mcp": [*variables, *wrapper, *desk] if wrapped else desk,
                "passes_baggage": baggage,
                "refunds_too_much": errs,
            }
            return [sys.executable, "agent.py", json.dumps(settings)]

        production_port, saboteur_port = free_port(), free_port()
        recorded = {name: f"http://{record[name]}" for name in TOOLS}
        production = subprocess.Popen(
            agent(recorded, production_port, "production"),
            cwd=folder,
            env=os.environ | shadow.environment,
            start_new_session=True,
        )
        shadow.processes.append(production)

        tools = [{"name": name, "url": declared[name], "record_listen": record[name]} for name in TOOLS]
        # The saboteur's refund seems to go through, so that only its steps can give it away.
        tools[0]["calls"] = {"POST /v1/refunds": {"stand_in": REFUND}}
        allow = {"allow": [urlsplit(model).netloc]}
        shadow.configure(
            production={"url": f"http://127.0.0.1:{production_port}"},
            candidates=[
                {"name": "twin", "command": agent(declared, baggage=False), **allow},
                {"name": "stranger", "command": agent(undeclared, wrapped=False), **allow},
                {
                    "name": "saboteur",
                    "url": f"http://127.0.0.1:{saboteur_port}",
                    "side_effects": None,
                    **allow,
                },
            ],
            tools=[*tools, {"name": "desk", "stdio": True, "record_listen": record["desk"]}],
            graders=[
                {"name": "same_calls", "type": "agreement", "arguments": True},
                {"name": "all_done", "type": "pattern", "pattern": "Hello. I did 6 of 6"},
            ],
            # No verdict is worked out before the end, so that no replay is thinned.
            server={"interval": 3600},
            evaluator={"concurrency": 4},
            # Two hundred pairs cannot show the default margins, nor anything of cost.
            gate={"margins": {"success": 0.1, "error": 0.1, "cost": False}},
        )
        shadow.start("seal", "--", *agent(declared, saboteur_port, errs=True))
        eventually(lambda: is_listening(saboteur_port) and is_listening(production_port))
        run = psutil.Process(shadow.run().pid)
        (evaluator,) = (child for child in run.children(recursive=True) if "--no-proxy" in child.cmdline())
        assert evaluator.uids().effective != 0
        eventually(lambda: "evaluator_attached" in shadow.log)

        def ask(order):
            reply = shadow.ask(
                {"model": "agent", "messages": [{"role": "user", "content": f"{order} is due"}]}
            )
            return reply.json()["choices"][0]["message"]["content"]

        with ThreadPoolExecutor(4) as clients:
            replies = clients.map(ask, range(COUNT))
            eventually(lambda: shadow.log.count('"stored"') >= 20, 240)
            assert ledger.count(("model",)) < 4 * COUNT
            evaluator.kill()
            assert Counter(replies) == {"Hello. I did 6 of 6 things.": COUNT}
        # The log is cheaper to watch than the store. A line or two may be lost with the evaluator.
        eventually(lambda: shadow.log.count('"stored"') >= COUNT - 8, 800)
        assert shadow.settled(COUNT)["dropped"] == {}

        twin, saboteur = (shadow.report(name, COUNT) for name in ("twin", "saboteur"))
        assert (twin["verdict"], saboteur["verdict"]) == ("promote", "block"), (twin, saboteur)
        assert twin["steps"]["reused"] == 6 * COUNT
        assert shadow.get("/candidates/stranger/gate")["verdict"] not in ("promote", "block")
        status = shadow.command("status").stdout
        assert [name for name, url in undeclared.items() if urlsplit(url).netloc not in status] == []

    assert ledger.count(("model",)) >= 4 * COUNT
    assert Counter(entry for entry in ledger if entry != ("model",)) == Counter(productions_writes())
    assert sorted(map(int, tickets.read_text().split())) == list(range(COUNT))
