"""The Linux system calls that Python's standard library lacks. Each raises OSError."""

import ctypes
import errno
import os
import signal
import socket
import struct
from pathlib import Path
from typing import NamedTuple

BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
NO_SUID, NO_DEVICES, NO_EXEC = 2, 4, 8

_DETACH, _ON_PARENTS_DEATH = 2, 1
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_SET_SECCOMP, _DROP_BOUND, _SET_SECUREBITS, _NO_NEW_PRIVILEGES, _AMBIENT = 22, 24, 28, 38, 47
_ROOT_IS_ORDINARY, _CLEAR_ALL, _FILTER = 0b11, 4, 2
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000


class _Machine(NamedTuple):
    """One architecture's audit number, and its numbers for three system calls."""

    audit: int
    socket: int
    keyctl: int
    pivot_root: int


MACHINES = {"x86_64": _Machine(0xC000003E, 41, 250, 155), "aarch64": _Machine(0xC00000B7, 198, 219, 41)}

_Path = str | Path

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, subject: str, *arguments: _Path | bytes | int | None) -> None:
    converted: list[object] = []
    for argument in arguments:
        if isinstance(argument, int):
            converted.append(ctypes.c_long(argument))
        else:
            converted.append(argument and os.fsencode(argument))
    if getattr(_libc, function)(*converted) < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), subject)


def mount(
    source: _Path | None, target: _Path, kind: str | None, flags: int = 0, options: str | None = None
) -> None:
    _call("mount", f"mount {kind or source or target}", source, target, kind, flags, options)


def detach(target: str) -> None:
    _call("umount2", f"umount {target}", target, _DETACH)


def pivot_root(new_root: _Path, put_old: _Path) -> None:
    _call("syscall", "pivot_root", MACHINES[os.uname().machine].pivot_root, new_root, put_old)
    os.chdir("/")


def make_read_only(target: _Path) -> None:
    """Makes a mount read-only, with all the mounts below it."""
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    _call("syscall", "mount_setattr", _MOUNT_SETATTR, _AT_CWD, target, _AT_RECURSIVE, change, len(change))


def make_writable(target: _Path) -> None:
    """Makes one mount writable, and none of those below it."""
    change = struct.pack("4Q", 0, _READ_ONLY, 0, 0)
    _call("syscall", "mount_setattr", _MOUNT_SETATTR, _AT_CWD, target, 0, change, len(change))


def end_with_parent() -> None:
    """Has this process sent SIGTERM when the thread that started it ends, in whatever way."""
    _prctl(_ON_PARENTS_DEATH, signal.SIGTERM)


def drop_privileges() -> None:
    """Leaves the programs that this process starts with no capability, and no means to gain one."""
    capabilities = range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1)
    _prctl(_SET_SECUREBITS, _ROOT_IS_ORDINARY)
    for capability in capabilities:
        _prctl(_DROP_BOUND, capability)
    _prctl(_AMBIENT, _CLEAR_ALL)
    _prctl(_NO_NEW_PRIVILEGES, 1)


def forbid_ways_around() -> None:
    """Forbids what no namespace holds in: a virtual machine's sockets to its host, and the kernel's keyring.

    io_uring goes too, since it can open a socket without the system call.
    """
    machine = MACHINES[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    call, architecture, first_argument = 0, 4, 16
    allow, fail = 0x7FFF0000, 0x00050000 | errno.ENOSYS
    # Each row is an operation, the rows to skip if true and if false, and an operand.
    rows = [
        (load, 0, 0, architecture),
        (if_equal, 0, 8, machine.audit),
        (load, 0, 0, call),
        (if_at_least, 6, 0, _FIRST_X32_CALL),
        (if_equal, 5, 0, _IO_URING_SETUP),
        (if_equal, 4, 0, machine.keyctl),
        (if_equal, 0, 2, machine.socket),
        (load, 0, 0, first_argument),
        (if_equal, 1, 0, socket.AF_VSOCK),
        (answer, 0, 0, allow),
        (answer, 0, 0, fail),
    ]
    program = Filter(rows)
    _prctl(_SET_SECCOMP, _FILTER, program.reference)


class Filter:
    """A classic BPF program. Its `reference` is good for as long as this object lives."""

    def __init__(self, rows: list[tuple[int, int, int, int]]) -> None:
        self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
        self.reference = struct.pack("HP", len(rows), ctypes.addressof(self._code))


def _prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _call("prctl", "prctl", option, first, second, 0, 0)
