"""What a command behind `shadow seal` can and cannot reach. Every socket and file here is the test's own."""

import os
import socket
import uuid
from contextlib import ExitStack

import psutil
import pytest

from tests.absent import need_program
from tests.sealing import NOBODY, not_as_root
from tests.shadow.seal.conftest import has_ended, tell
from tests.waiting import eventually, free_port


def only_on_path(shadow, *programs):
    folder = shadow.folder / "bin"
    folder.mkdir()
    for program in programs:
        (folder / program).symlink_to(need_program(program))
    shadow.environment["PATH"] = str(folder)
    return folder


def listen(stack, address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
    server = stack.enter_context(socket.socket(family, kind))
    server.bind(address)
    server.setblocking(False)
    if kind == socket.SOCK_STREAM:
        server.listen()
    if family == socket.AF_UNIX and not address.startswith("\0"):
        os.chmod(address, 0o777)  # noqa: PTH101
    return server


@pytest.mark.parametrize("launcher", ["bwrap", "unshare"])
@pytest.mark.parametrize("is_ordinary_user", [False, True])
def test_a_sealed_command_reaches_nothing_of_the_hosts(
    shadow, agent, launcher, is_ordinary_user, monkeypatch
):
    port, folder = free_port(), shadow.folder
    monkeypatch.chdir(folder)
    only_on_path(shadow, launcher, "sleep")
    shadow.environment |= {"JUDGE_API_KEY": "judge-key-1234", "MODEL_KEY": "model-key-1234"}
    shadow.prefix = not_as_root(folder) if is_ordinary_user else []
    (folder / "deep").mkdir(mode=0o777)
    (folder / "deep" / "notes").write_text("kept")
    (folder / ".shadow").mkdir()
    (folder / "private").write_text("hidden")
    (folder / ".env").write_text("TONE=kind\nSTRIPE_KEY=sk_live_4eC39HqLyjWD\nMODEL_KEY=model-key-1234\n")
    (folder / ".netrc").write_text("machine shop.test password 4eC39HqLyjWD")
    shadow.environment["HOME"] = str(folder)
    flags = ("--port", port, "--env", "MODEL_KEY", "--env", "MODE=test", "--hide", "private")
    seal = shadow.start("seal", *flags, "--", *agent, port)
    uid = NOBODY if shadow.prefix else os.getuid()
    assert eventually(lambda: tell(port, "os.getuid()"), 60) == str(uid)

    with ExitStack() as stack:
        # These are made after the seal, so no list of sockets made at its start could have them.
        abstract = f"\0{uuid.uuid4().hex}"
        servers = [listen(stack, address) for address in ("top.sock", "deep/db.sock", abstract)]
        servers.append(listen(stack, ("127.0.0.1", tcp := free_port()), socket.AF_INET))
        datagrams = listen(stack, ("127.0.0.1", tcp), socket.AF_INET, socket.SOCK_DGRAM)
        expected = {
            "unix_socket('top.sock')": "ENOENT",
            "unix_socket('deep/db.sock')": "ECONNREFUSED",
            f"unix_socket({abstract!r})": "ECONNREFUSED",
            "unix_socket('/tmp/own.sock', serve=True)": "connected",
            f"socket.create_connection(('127.0.0.1', {tcp}))": "ECONNREFUSED",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {tcp}))": "1",
            "socket.socket(socket.AF_VSOCK)": "ENOSYS",
            "[name for _, name in socket.if_nameindex() if not name.endswith('0')]": "['lo']",
            "Path('deep/notes').read_text()": "kept",
            "Path('deep/notes').write_text('')": "EROFS",
            "Path('obedient.py').unlink()": "EROFS",
            "Path('new').write_text('')": "EROFS",
            "Path('/tmp/scratch').write_text('four') + (Path.home() / 'cache').write_text('one')": "7",
            "os.access('/proc/sys/kernel/core_pattern', os.W_OK)": "False",
            "Path('/proc/self/status').read_text().split('CapEff:')[1].split()[0]": "0" * 16,
            "Path('/proc/1/environ').read_text()": "EACCES",
            f"Path('/proc/{os.getpid()}').exists()": "False",
            "os.listdir('.shadow')": "ENOENT",
            "Path('shadow.toml').read_text()": "ENOENT",
            "Path('private').read_text()": "ENOENT",
            "Path('.netrc').read_text()": "ENOENT",
            "Path('.env').read_text().split()": "['TONE=kind', 'STRIPE_KEY=sk_live_withheld-by-shadow']",
            "Path('.env').write_text('')": "EROFS",
            "[*map(os.getenv, ['JUDGE_API_KEY', 'MODEL_KEY', 'MODE'])]": "[None, 'model-key-1234', 'test']",
            "print('my key is', os.environ['MODEL_KEY'])": "None",
        }
        assert {attempt: tell(port, attempt) for attempt in expected} == expected
        for receive in (*(server.accept for server in servers), lambda: datagrams.recv(1)):
            with pytest.raises(BlockingIOError):
                receive()
    eventually(lambda: "candidate | my key is [secret]" in shadow.log, 10)

    tell(port, "subprocess.Popen(['sleep', '600'], start_new_session=True)")
    processes = psutil.Process(seal.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in processes]
    shadow.kill(seal)
    eventually(lambda: all(map(has_ended, processes)), 20)


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [(None, "neither bwrap (bubblewrap) nor unshare"), ("uid map: Permission denied", "uid map: Permission")],
)
def test_where_no_seal_can_be_made_the_command_is_not_started(shadow, agent, refusal, cause):
    programs = only_on_path(shadow)
    if refusal:
        (programs / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {refusal}' >&2\nexit 1\n")
        (programs / "bwrap").chmod(0o755)
    result = shadow.command("seal", "--port", free_port(), "--", agent[0], "-c", "open('ran', 'w')")
    assert result.returncode == 2
    assert "no seal can be made here" in result.stderr.splitlines()[-1]
    assert cause in result.stderr.splitlines()[-1]
    assert not (shadow.folder / "ran").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "no-such-program"], "no-such-program: No such file or directory"),
        (["--env", "UNSET_KEY", "--", "true"], "UNSET_KEY is not set"),
        (["--hide", ".", "--", "true"], "holds its working directory"),
        (
            ["--", "PYTHON", "-c", "import socket; socket.create_connection(('db.test', 5432))"],
            "db.test:5432",
        ),
    ],
)
def test_a_command_that_cannot_start_is_explained(shadow, agent, words, message):
    result = shadow.command("seal", *(agent[0] if word == "PYTHON" else word for word in words))
    assert result.returncode == 2
    assert message in result.stderr.splitlines()[-1]
