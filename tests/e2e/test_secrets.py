"""Secrets are planted in every place that can hold one, and looked for in every place that Shadow writes."""

import base64
import json
import socket
import sqlite3
import stat
from contextlib import closing

import requests
from aiohttp import web
from chdb import session

from sampler import codec
from sampler.sampling import digest
from tests.harness import scripted_judge
from tests.judges.scripted import scored
from tests.shadow.live.rig import IS_RIGHT, completion
from tests.waiting import answers, eventually

PLACES = (
    "bearer",
    "cookie",
    "query",
    "mcp_token",
    "mcp_authorization",
    "mcp_header",
    "api_key",
    "client_secret",
)
# Every secret begins with this. It is no word, so the judges' rubric cannot hold it.
MARK = "xqplanted"
SECRETS = {place: f"{MARK}{number}-{place}-7f3a9c" for number, place in enumerate(PLACES)}
EMAIL = "ada.lovelace@example.com"


def recording_app(seen, reply):
    async def handle(request):
        seen.append(f"{request.raw_path} {dict(request.headers)} {await request.text()}")
        return reply(request, await request.json())

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    return app


def production_reply(request, body):
    if "reject" in body["messages"][0]["content"]:
        error = f"Incorrect API key provided: {request.headers['Authorization'].split()[1]}"
        return web.json_response({"error": {"message": error}}, status=401)
    return web.json_response(completion(f"Friday, {body['messages'][0]['content']}"))


def ask(shadow, question, user=EMAIL, **fields):
    headers = {
        "Authorization": f"Bearer {SECRETS['bearer']}",
        "Cookie": f"id={SECRETS['cookie']}",
        "X-User-Email": user,
    }
    body = {"model": "m", "messages": [{"role": "user", "content": question}], **fields}
    return shadow.ask(body, f"/v1/chat/completions?key={SECRETS['query']}", **headers)


def queue_text(folder):
    with closing(sqlite3.connect(folder / "queue.sqlite")) as queue:
        return repr([codec.decode(data) for (data,) in queue.execute("SELECT data FROM messages")])


def store_text(folder):
    """Every row of every table, and every file as it lies on the disk."""
    files = b"".join(path.read_bytes() for path in (folder / "store").rglob("*") if path.is_file())
    with session.Session(str(folder / "store")) as store:
        tables = str(store.query("SHOW TABLES", "TSV")).split()
        rows = [str(store.query(f"SELECT * FROM {table}", "TSVRaw")) for table in tables]
    return "".join(rows) + files.decode("latin-1")


def test_no_planted_secret_reaches_the_queue_the_store_the_log_a_judge_or_a_candidate(shadow, services):
    to_candidate, to_judge, data = [], [], shadow.folder / ".shadow"
    candidate = services.serve(recording_app(to_candidate, lambda *_: web.json_response(completion())))
    judge = services.serve(recording_app(to_judge, lambda *_: web.json_response(completion(scored()))))
    shadow.configure(
        production={"url": services.serve(recording_app([], production_reply))},
        candidates=[{"name": "next", "url": candidate, "allow_hosted_tools": True}],
        judges=[scripted_judge(judge)],
        sampling={"session_header": "X-User-Email"},
    )
    data.mkdir(mode=0o755)
    shadow.start("proxy")
    eventually(lambda: answers(f"{shadow.admin}/readyz"))
    mcp_tool = {
        "type": "mcp",
        "authorization": SECRETS["mcp_authorization"],
        "headers": {"X-Team": SECRETS["mcp_header"]},
    }
    ask(shadow, "When?", mcp_servers=[{"type": "url", "authorization_token": SECRETS["mcp_token"]}])
    ask(shadow, "And when?", tools=[mcp_tool])
    ask(shadow, "Really?", api_key=SECRETS["api_key"], oauth={"client_secret": SECRETS["client_secret"]})
    assert SECRETS["bearer"] in ask(shadow, "Please reject this.").text
    eventually(lambda: queue_text(data).count("Sample(") == 4)
    queued = queue_text(data)
    services_process = shadow.run("--no-proxy")
    shadow.settled(4)
    shadow.stop(services_process)

    places = {
        "store": store_text(data),
        "log": shadow.log,
        "judge": " ".join(to_judge),
        "candidate": " ".join(to_candidate),
    }
    assert "Really?" in places["store"]
    assert (len(to_candidate), len(to_judge)) == (3, 6)
    for name, text in {"queue": queued, **places}.items():
        assert MARK not in text, name
        assert digest(EMAIL) not in text, name
    assert [name for name, text in places.items() if EMAIL in text] == []
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in (data, data / "store")} == {0o700}


def test_forgetting_with_no_server_leaves_nothing_in_the_store_or_in_a_suites_runs(shadow, services):
    agent = services.serve(recording_app([], production_reply))
    shadow.configure(
        production={"url": agent},
        candidates=[{"name": "next", "url": agent}],
        graders=[IS_RIGHT],
        sampling={"session_header": "X-User-Email"},
    )
    run, data = shadow.run(), shadow.folder / ".shadow"
    # Random text is not compressed, so it shows in the store's files as it is.
    private, public = (base64.b32encode(digest(seed).encode()).decode()[:40] for seed in "ab")
    ask(shadow, private)
    ask(shadow, public, user="someone@example.com")
    shadow.settled(2)
    (forgotten,) = (pair["id"] for pair in shadow.get("/samples")["pairs"] if private in json.dumps(pair))
    suite = shadow.get(f"/suite-tasks/{forgotten}")["text"]
    (shadow.folder / "suite.yaml").write_text(suite.replace(f"live-{forgotten[-12:]}", "renamed"))
    shadow.configure(
        judges=[
            scripted_judge(
                services.serve(
                    recording_app(
                        [], lambda *_: web.json_response(completion('{"explanation": "", "holds": "yes"}'))
                    )
                )
            )
        ]
    )
    assert shadow.command("suite", "run", "suite.yaml", "--trials", "1").returncode != 2
    shadow.stop(run)
    (run_file,) = (data / "suites").iterdir()
    assert private in run_file.read_text()

    assert shadow.json("forget", EMAIL)["samples"] == 1
    left = store_text(data) + run_file.read_text()
    assert (private in left, EMAIL in left, public in left) == (False, False, True)


def test_the_proxy_keeps_serving_while_the_rest_cannot_start_and_the_rest_then_recovers(shadow, services):
    shadow.configure(production={"url": services.serve(recording_app([], production_reply))})
    host, port = shadow.config["server"]["listen"].split(":")
    with socket.create_server((host, int(port))):
        run = shadow.start("run")
        eventually(lambda: "The proxy still serves" in shadow.log)
        assert "server.listen" in shadow.log
        assert ask(shadow, "When?").ok
        assert run.poll() is None
    shadow.await_ready()
    shadow.settled(1)
    assert requests.get(f"{shadow.server}/healthz", timeout=10).ok
