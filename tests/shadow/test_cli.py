"""The command line as a newcomer meets it."""

import socket
import subprocess
import sys
from importlib.metadata import version

import pytest

from shadow import config
from shadow.core.errors import UserError
from shadow.demo.agents import agent_app
from shadow.demo.judge import judge_app
from tests.harness import scripted_judge
from tests.waiting import free_port


def one_line(result):
    assert result.returncode == 2
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("{")]
    return line


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shadow", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "gate" in result.stdout
    assert "typer" in imported
    assert not imported & {"litellm", "scipy", "chdb", "numpy", "sklearn"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sampling]\nrat = 0.1", "sampling.rat: no such key. Did you mean rate?"),
        ("[prodution]\nurl = 'http://a'", "prodution: no such key. Did you mean production?"),
        ("[[candidates]]\nname = 'a'\nulr = 'http://a'", "candidates[0].ulr: no such key. Did you mean url?"),
        ("[production]\nurl = 'localhost:8000'", "production.url: 'localhost:8000' is not an http(s) URL"),
        ("[judges]\nmodel = 'a'", "under [[judges]]"),
        ("[sampling]\nrate = 5", "sampling.rate"),
        ("[sampling\n", "line 1"),
        ("[store]\nurl = 'https://me:hunter2@db/shadow'", "store.url: must hold no credentials"),
        ("[[candidates]]\nname = 'a'\nurl = 'http://a'\n" * 2, "2 are named a"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UserError) as error:
        config.load(tmp_path / "c.toml")
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)


def test_the_environment_overrides_one_key_and_leaves_the_rest(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_bytes(
        b"\xef\xbb\xbf[sampling]\r\nrate = 0.1\r\nsession_header = 'X-User'\r\n"
    )
    monkeypatch.setenv("SHADOW_SAMPLING__RATE", "0.5")
    sampling = config.load(tmp_path / "c.toml").sampling
    assert (sampling.rate, sampling.session_header) == (0.5, "X-User")


def test_init_writes_a_config_that_loads_and_overwrites_nothing(shadow):
    assert shadow.command("init", "--config", "new.toml").returncode == 0
    assert config.load(shadow.folder / "new.toml").candidates[0].name == "v2"
    assert "shadow.toml" in one_line(shadow.command("init"))


@pytest.mark.parametrize(("key", "command"), [("proxy", ["run"]), ("server", ["run", "--no-proxy"])])
def test_a_taken_port_is_one_line(shadow, key, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        shadow.configure(production={"url": f"http://127.0.0.1:{free_port()}"}, **{key: {"listen": address}})
        line = one_line(shadow.command(*command))
    assert f"{key}.listen" in line
    assert address in line


@pytest.mark.parametrize("command", ["evaluate", "serve"])
def test_separate_processes_ask_for_a_clickhouse_server(shadow, command):
    assert "need a ClickHouse server" in one_line(shadow.command(command))


def test_the_gate_with_nothing_running_says_what_to_start(shadow):
    assert "shadow run" in one_line(shadow.command("gate"))


def test_check_says_what_works_and_how_to_fix_the_rest(shadow, services):
    agent, judge = services.serve(agent_app("production", "")), services.serve(judge_app())
    nowhere = f"http://127.0.0.1:{free_port()}"
    shadow.configure(
        production={"url": agent},
        candidates=[
            {"name": "up", "url": agent},
            {"name": "down", "url": nowhere},
            {"name": "unknown", "url": agent, "side_effects": None},
        ],
        judges=[scripted_judge(judge), scripted_judge(judge, "missing", retries=0)],
    )
    checks = shadow.json("check")
    failed = {check["name"]: check["detail"] for check in checks if not check["ok"]}
    assert failed.keys() == {"candidate down", "candidate unknown", "judge missing"}
    assert "--no-side-effects" in failed["candidate unknown"]
    assert nowhere in failed["candidate down"]
    assert {check["name"] for check in checks} >= {"production", "queue", "store", "judge scripted-fair"}


def test_the_version_is_printed(shadow):
    assert shadow.command("--version").stdout == f"shadow {version('shadow-eval')}\n"
