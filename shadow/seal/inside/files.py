"""Builds the files that a sealed command sees: the host's, read-only, without its sockets and secrets.

A read-only mount does not stop `connect` to a Unix socket. An overlay does, because what it shows is not the
file that the server bound. So each of the host's folders is shown through an overlay, and the command's own
sockets still work in its scratch folder.
"""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from shadow.seal.inside import kernel
from shadow.seal.inside.network import RESOLVER
from shadow.seal.inside.plan import CA_BUNDLE, HOME, SCRATCH, Plan

_SCRATCH_SIZE = "size=1g,mode=1777"
_DEVICES = ("null", "zero", "full", "random", "urandom")
_LINKS_IN_DEV = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
# The kernel lets the host's root user write to these, even with no capability.
_KERNEL_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi")
_INERT = kernel.NO_SUID | kernel.NO_DEVICES

# While the view is built, the host's root and the new one lie side by side.
_OLD, _NEW, _EMPTY = "/old", "/new", "/empty"


def enter(plan: Plan) -> None:
    """Replaces the root of this mount namespace. Raises OSError."""
    written = _own_files(plan)
    mirror = _Mirror(left_out={"/proc", "/sys", "/dev", SCRATCH, *written, *plan.hidden}, folder=plan.folder)
    _set_roots_side_by_side()
    mirror.show_entries("/")
    for path, text in written.items():
        Path(_NEW + path).write_text(text)
    _mount_new(_NEW + SCRATCH, "tmpfs", _INERT, _SCRATCH_SIZE)
    for path in plan.kept_in_scratch:
        mirror.show(path)
        if os.path.isdir(_NEW + path) and not os.path.islink(_NEW + path):
            # As a mount of its own, it stays read-only when the scratch folder is made writable.
            kernel.mount(_NEW + path, _NEW + path, None, kernel.BIND | kernel.RECURSIVE)
    for bundle in plan.ca_bundles:
        if os.path.isfile(_NEW + bundle):
            kernel.mount(_NEW + CA_BUNDLE, _NEW + bundle, None, kernel.BIND)
    _make_dev()
    _make_proc_and_sys()
    kernel.make_read_only(_NEW)
    for path in (SCRATCH, "/dev/shm", "/proc"):
        kernel.make_writable(_NEW + path)
    os.chdir(_NEW)
    kernel.pivot_root(".", ".")
    kernel.detach(".")
    os.makedirs(HOME, exist_ok=True)


def _own_files(plan: Plan) -> dict[str, str]:
    return {
        CA_BUNDLE: plan.ca_pem,
        "/etc/resolv.conf": f"nameserver {RESOLVER}\n",
        "/etc/hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def _set_roots_side_by_side() -> None:
    kernel.mount(None, "/", None, kernel.RECURSIVE | kernel.PRIVATE)
    kernel.mount("tmpfs", SCRATCH, "tmpfs")
    os.mkdir(SCRATCH + _OLD)
    kernel.pivot_root(SCRATCH, SCRATCH + _OLD)
    os.mkdir(_EMPTY)
    _mount_new(_NEW, "tmpfs", _INERT, "mode=755")
    # A kernel that has no overlays for users should say so, and not show every folder empty.
    os.mkdir("/trial")
    _overlay("/trial", "/trial")


class _Mirror:
    """Shows the host's files under the new root."""

    def __init__(self, left_out: set[str], folder: str) -> None:
        self._left_out = left_out
        self._folder = Path(folder)
        # An overlay can neither leave an entry out nor cross a mount, so these are shown entry by entry.
        self._split = {str(parent) for path in left_out | _mount_points() for parent in Path(path).parents}

    def show_entries(self, folder: str) -> None:
        try:
            names = os.listdir(_OLD + folder)
        except PermissionError:
            # A folder such as /home may let its users through without listing them.
            is_above = self._folder.is_relative_to(folder)
            names = list(self._folder.relative_to(folder).parts[:1]) if is_above else []
        for name in names:
            self.show(os.path.join(folder, name))

    def show(self, path: str) -> None:
        """Shows a link, a folder or a plain file. What cannot be shown is left out or empty."""
        if path in self._left_out:
            return
        source, target = _OLD + path, _NEW + path
        with suppress(OSError):
            if os.path.islink(source):
                os.symlink(os.readlink(source), target)
            elif os.path.isfile(source):
                _bind_file(source, target)
            elif os.path.isdir(source):
                os.mkdir(target)
                if path in self._split:
                    self.show_entries(path)
                else:
                    _overlay(source, target)


def _mount_points() -> set[str]:
    points = set()
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        escaped = line.split(b" ")[4]
        points.add(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)))
    return points


def _overlay(source: str, target: str) -> None:
    # Named as ".", a folder needs no escaping. An overlay with no writable layer must have two others.
    os.chdir(source)
    kernel.mount("overlay", target, "overlay", _INERT, f"lowerdir=.:{_EMPTY},userxattr")


def _bind_file(source: str, target: str) -> None:
    Path(target).touch()
    kernel.mount(source, target, None, kernel.BIND)


def _mount_new(target: str, kind: str, flags: int, options: str | None = None) -> None:
    os.mkdir(target)
    kernel.mount(kind, target, kind, flags, options)


def _make_dev() -> None:
    os.mkdir(f"{_NEW}/dev")
    for device in _DEVICES:
        _bind_file(f"{_OLD}/dev/{device}", f"{_NEW}/dev/{device}")
    for name, descriptor in _LINKS_IN_DEV.items():
        os.symlink(f"/proc/self/fd{descriptor}", f"{_NEW}/dev/{name}")
    _mount_new(f"{_NEW}/dev/shm", "tmpfs", _INERT, _SCRATCH_SIZE)


def _make_proc_and_sys() -> None:
    _mount_new(f"{_NEW}/proc", "proc", _INERT | kernel.NO_EXEC)
    # The command has no capability, and may want port 80.
    Path(f"{_NEW}/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    for name in _KERNEL_SETTINGS:
        if os.path.exists(path := f"{_NEW}/proc/{name}"):
            kernel.mount(path, path, None, kernel.BIND | kernel.RECURSIVE)
    # Libraries count processors there, and can do without. A container may not allow it.
    with suppress(PermissionError):
        _mount_new(f"{_NEW}/sys", "sysfs", _INERT | kernel.NO_EXEC)
