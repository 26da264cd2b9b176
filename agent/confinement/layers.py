"""Applies each of the kernel's means of confinement that this system has."""

import contextlib
import os
import struct
import tempfile
from collections.abc import Collection
from pathlib import Path

from agent.confinement import landlock, namespaces, seccomp
from agent.confinement.access import Access
from agent.confinement.syscalls import syscall

PR_SET_NO_NEW_PRIVS, CAPABILITY_VERSION = 38, 0x20080522
LAYERS = {"namespaces": namespaces, "Landlock": landlock, "seccomp": seccomp}


def confine(access: Access, layers: Collection[str]) -> None:
    """This cannot be undone. Call it while the process has only one thread."""
    syscall("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for name in (name for name in LAYERS if name in layers):
        LAYERS[name].apply(access)
    syscall("capset", struct.pack("Ii", CAPABILITY_VERSION, 0), bytes(24))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        os.environ.pop(name, None)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(access.scratch)


def available_layers(folder: Path) -> list[str]:
    """Found by trying each in a child process, since policy can forbid what the kernel has."""
    return [name for name in LAYERS if _works(name, Access([], folder / name))]


def _works(layer: str, access: Access) -> bool:
    access.scratch.mkdir(parents=True)
    if (pid := os.fork()) == 0:
        with contextlib.suppress(BaseException):
            confine(access, [layer])
            os._exit(0)
        os._exit(1)
    return os.waitpid(pid, 0)[1] == 0
