"""Shadow starts, restarts and ends a candidate's command, and calls a URL only through a seal."""

import asyncio
import json
import shlex
import signal
import socket
import socketserver
import threading
from contextlib import contextmanager

import psutil
import pytest
from aiohttp import web

from shadow.demo import chat as scripted
from shadow.seal.handshake import NoSeal, Purpose, dial
from tests.shadow.seal.conftest import agents_under, chat, has_ended, tell
from tests.waiting import eventually, free_port

GRADERS = [{"name": "said", "type": "pattern", "pattern": "."}]


def production(heard=None):
    async def complete(request):
        if heard is not None:
            heard.append(request.method)
        return await scripted.respond(request, await scripted.receive(request), "production")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", complete)
    return app


def answer_to(shadow, expression, name="next"):
    """Sends a request through the proxy, and returns the candidate's stored answer."""
    expression += f" # {free_port()}"
    shadow.ask(chat(expression))

    def stored():
        pairs = shadow.get(f"/candidates/{name}/pairs", text=expression.rpartition("#")[2].strip())["pairs"]
        return pairs and pairs[0]["candidate"]

    return eventually(stored)["text"]


def test_a_command_is_restarted_reloaded_and_ended_with_shadow(shadow, services, agent):
    candidate = {"name": "next", "command": [*agent, "8001"], "env": {"BUILD": "one"}}
    shadow.configure(
        production={"url": services.serve(production())}, candidates=[candidate], graders=GRADERS
    )
    run = shadow.run()
    assert answer_to(shadow, "os.environ['BUILD']") == "one"

    (first,) = agents_under(run)
    first.kill()
    eventually(lambda: "its command exited with status 137" in shadow.log)
    assert answer_to(shadow, "os.environ['BUILD']") == "one"

    (second,) = agents_under(run)
    run.send_signal(signal.SIGHUP)
    eventually(lambda: '"reloaded"' in shadow.log)
    assert agents_under(run) == [second]

    # A reload that changes the command lets the replay that is under way finish.
    before = shadow.get("/candidates/next/gate")["comparison"]
    shadow.ask(chat("print('begun') or time.sleep(3) or os.environ['BUILD']"))
    eventually(lambda: "next | begun" in shadow.log)
    shadow.configure(candidates=[candidate | {"env": {"BUILD": "two"}}])
    run.send_signal(signal.SIGHUP)
    eventually(lambda: has_ended(second))
    shadow.settled(3)
    assert [pair["candidate"]["text"] for pair in shadow.get(f"/comparisons/{before}/pairs")["pairs"]] == [
        "one"
    ] * 3
    assert answer_to(shadow, "os.environ['BUILD']") == "two"

    (third,) = agents_under(run)
    psutil.Process(run.pid).kill()
    eventually(lambda: has_ended(third), 60)


def test_a_server_that_takes_a_seals_port_gets_no_replay(shadow, services, agent):
    port, heard = free_port(), []
    candidate = {"name": "next", "url": f"http://127.0.0.1:{port}", "side_effects": None}
    shadow.configure(
        production={"url": services.serve(production())}, candidates=[candidate], graders=GRADERS
    )
    seal = shadow.start("seal", "--", *agent, port)
    eventually(lambda: tell(port, "1"))
    shadow.run()
    eventually(lambda: "evaluator_attached" in shadow.log)
    assert answer_to(shadow, "os.environ['SHADOW_SIDE']") == "candidate"

    (process,) = agents_under(seal)
    assert shadow.stop(seal) == 0
    assert has_ended(process)
    services.serve(production(heard), port)
    shadow.ask(chat("1"))
    eventually(lambda: "`shadow seal` does not answer" in shadow.log)
    assert "POST" not in heard


def test_a_log_is_replayed_to_a_command(shadow, agent):
    reply = {"choices": [{"message": {"role": "assistant", "content": "candidate"}, "finish_reason": "stop"}]}
    bodies = (chat(f"os.environ['SHADOW_SIDE'] # {number}") for number in range(9))
    rows = [
        {
            "request": {"path": "/v1/chat/completions", "body": body},
            "response": {"status": 200, "body": reply},
        }
        for body in bodies
    ]
    (shadow.folder / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shadow.configure(graders=[{"name": "sealed", "type": "pattern", "pattern": "^candidate$"}])

    verdict = shadow.json("replay", "log.jsonl", "--candidate-command", shlex.join([*agent, "0"]))
    assert verdict["units"] == 9
    assert verdict["metrics"]["success"]["candidate"] == 1

    refused = shadow.command("replay", "log.jsonl", "--candidate-command", "no-such-program")
    assert refused.returncode == 2
    assert "no-such-program: No such file" in refused.stderr.splitlines()[-1]


@contextmanager
def raw_server(answer):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(answer(self.request.recv(4096)))
            self.request.shutdown(socket.SHUT_WR)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server.server_address


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request,
        lambda request: b"HTTP/1.1 200 OK\r\n" + request.partition(b"\r\n")[2],
        lambda request: b"HTTP/1.1 200 OK\r\n\r\n",
        lambda request: b"\xff" * 100_000,
        lambda request: b"",
    ],
)
def test_an_echo_or_any_other_server_gives_no_proof(answer):
    with raw_server(answer) as address, pytest.raises(NoSeal):
        asyncio.run(dial(*address, Purpose.PROVE, "evaluator"))
