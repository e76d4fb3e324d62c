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
_OLD, _NEW, _EMPTY = Path("/old"), Path("/new"), Path("/empty")
_ROOT = Path("/")


def enter(plan: Plan) -> None:
    """Replaces the root of this mount namespace. Raises OSError."""
    own_files = _own_files(plan)
    left_out = ("/proc", "/sys", "/dev", SCRATCH, *own_files, *plan.hidden)
    mirror = _Mirror(set(map(Path, left_out)), Path(plan.folder))
    _set_roots_side_by_side()
    mirror.show_entries(_ROOT)
    for path, text in own_files.items():
        _new(path).write_text(text)
    _make_scratch(mirror, plan.kept_in_scratch)
    for bundle in map(_new, plan.ca_bundles):
        with suppress(FileNotFoundError):
            kernel.mount(_new(CA_BUNDLE), bundle, None, kernel.BIND)
    for number, (path, text) in enumerate(plan.replaced.items()):
        copy = Path(f"/copy{number}")
        copy.write_text(text)
        # The file may be hidden, or in a folder that is.
        if os.path.exists(_new(path)):  # noqa: PTH110
            kernel.mount(copy, _new(path), None, kernel.BIND)
    _make_dev()
    _make_proc_and_sys()
    kernel.make_read_only(_NEW)
    for path in (SCRATCH, "/dev/shm", "/proc"):
        kernel.make_writable(_new(path))
    os.chdir(_NEW)
    kernel.pivot_root(".", ".")
    kernel.detach(".")


def _old(path: str | Path) -> Path:
    return _OLD / Path(path).relative_to(_ROOT)


def _new(path: str | Path) -> Path:
    return _NEW / Path(path).relative_to(_ROOT)


def _own_files(plan: Plan) -> dict[str, str]:
    return {
        CA_BUNDLE: plan.ca_pem,
        "/etc/resolv.conf": f"nameserver {RESOLVER}\n",
        "/etc/hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def _set_roots_side_by_side() -> None:
    kernel.mount(None, _ROOT, None, kernel.RECURSIVE | kernel.PRIVATE)
    kernel.mount("tmpfs", SCRATCH, "tmpfs")
    put_old = Path(SCRATCH, _OLD.name)
    put_old.mkdir()
    kernel.pivot_root(SCRATCH, put_old)
    _EMPTY.mkdir()
    _mount_new(_NEW, "tmpfs", _INERT, "mode=755")
    # A kernel that has no overlays for users should say so, and not show every folder empty.
    trial = Path("/trial")
    trial.mkdir()
    _overlay(trial, trial)


class _Mirror:
    """Shows the host's files under the new root."""

    def __init__(self, left_out: set[Path], working_folder: Path) -> None:
        self._left_out = left_out
        self._working_folder = working_folder
        # An overlay can neither leave an entry out nor cross a mount, so these are shown entry by entry.
        self._split = {parent for path in left_out | _mount_points() for parent in path.parents}

    def show_entries(self, folder: Path) -> None:
        try:
            entries = [folder / entry.name for entry in _old(folder).iterdir()]
        except PermissionError:
            # A folder such as /home may let its users through without listing them.
            way_in = (self._working_folder, *self._working_folder.parents)
            entries = [step for step in way_in if step.parent == folder]
        for entry in entries:
            self.show(entry)

    def show(self, path: Path) -> None:
        """Shows a link, a folder or a plain file. What cannot be shown is left out or empty."""
        if path in self._left_out:
            return
        source, target = _old(path), _new(path)
        with suppress(OSError):
            if source.is_symlink():
                target.symlink_to(source.readlink())
            elif source.is_file():
                _bind_file(source, target)
            elif source.is_dir():
                target.mkdir()
                if path in self._split:
                    self.show_entries(path)
                else:
                    _overlay(source, target)


def _mount_points() -> set[Path]:
    points = set()
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        escaped = line.split(b" ")[4]
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        points.add(Path(os.fsdecode(point)))
    return points


def _overlay(source: Path, target: Path) -> None:
    # Named as ".", a folder needs no escaping. An overlay with no writable layer must have two others.
    os.chdir(source)
    kernel.mount("overlay", target, "overlay", _INERT, f"lowerdir=.:{_EMPTY},userxattr")


def _bind_file(source: Path, target: Path) -> None:
    target.touch()
    kernel.mount(source, target, None, kernel.BIND)


def _mount_new(target: Path, kind: str, flags: int, options: str | None = None) -> None:
    target.mkdir()
    kernel.mount(kind, target, kind, flags, options)


def _make_scratch(mirror: _Mirror, kept: list[str]) -> None:
    _mount_new(_new(SCRATCH), "tmpfs", _INERT, _SCRATCH_SIZE)
    _new(HOME).mkdir()
    for path in kept:
        mirror.show(Path(path))
        if not _new(path).is_symlink() and _new(path).is_dir():
            # As a mount of its own, it stays read-only when the scratch folder is made writable.
            kernel.mount(_new(path), _new(path), None, kernel.BIND | kernel.RECURSIVE)


def _make_dev() -> None:
    dev = _new("/dev")
    dev.mkdir()
    for device in _DEVICES:
        _bind_file(_old("/dev") / device, dev / device)
    for name, descriptor in _LINKS_IN_DEV.items():
        (dev / name).symlink_to(f"/proc/self/fd{descriptor}")
    _mount_new(dev / "shm", "tmpfs", _INERT, _SCRATCH_SIZE)


def _make_proc_and_sys() -> None:
    proc = _new("/proc")
    _mount_new(proc, "proc", _INERT | kernel.NO_EXEC)
    # The command has no capability, and may want port 80.
    (proc / "sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    for name in _KERNEL_SETTINGS:
        if (proc / name).exists():
            kernel.mount(proc / name, proc / name, None, kernel.BIND | kernel.RECURSIVE)
    # Libraries count processors there, and can do without. A container may not allow it.
    with suppress(PermissionError):
        _mount_new(_new("/sys"), "sysfs", _INERT | kernel.NO_EXEC)
