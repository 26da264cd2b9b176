"""Gives a process its own file system, network and System V IPC. See namespaces(7)."""

import os
import struct
from pathlib import Path

from agent.confinement.access import DEVICES, Access
from agent.confinement.syscalls import syscall

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWNET = 1 << 17, 1 << 27, 1 << 28, 1 << 30
MS_BIND, MS_REC, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
MOUNT_ATTR_RDONLY, AT_RECURSIVE, AT_FDCWD, MNT_DETACH = 1, 1 << 15, -100, 2


def apply(access: Access) -> None:
    _unshare()
    syscall("mount", 0, b"/", 0, MS_REC | MS_PRIVATE, 0)  # The host must not see our mounts.
    (root := access.folder / "root").mkdir()
    syscall("mount", b"tmpfs", root, b"tmpfs", 0, 0)

    def within(path: Path) -> Path:
        return root / path.relative_to("/")

    writable = {access.scratch: access.scratch, Path("/dev/shm"): access.scratch}
    for target, source in (
        {path: path for path in (*access.readable, *DEVICES)} | writable
    ).items():
        _bind(source, within(target))
    _change_flags(root, AT_RECURSIVE, add=MOUNT_ATTR_RDONLY)
    for target in writable:
        _change_flags(within(target), 0, remove=MOUNT_ATTR_RDONLY)
    os.chdir(root)
    syscall("pivot_root", b".", b".")
    syscall("umount2", b".", MNT_DETACH)
    os.chdir("/")


def _unshare() -> None:
    """Only root may make these namespaces, and anyone is root in a user namespace of their own."""
    kinds, user, group = CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET, os.geteuid(), os.getegid()
    try:
        syscall("unshare", kinds)
    except PermissionError:
        syscall("unshare", kinds | CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _bind(source: Path, target: Path) -> None:
    (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
    if not target.exists():
        target.touch()
    syscall("mount", source, target, 0, MS_BIND | MS_REC, 0)


def _change_flags(mount: Path, how: int, add: int = 0, remove: int = 0) -> None:
    attributes = struct.pack("4Q", add, remove, 0, 0)
    syscall("mount_setattr", AT_FDCWD, mount, how, attributes, len(attributes))
