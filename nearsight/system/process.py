"""Settings of the operating system that a server or an agent needs."""

import contextlib
import ctypes
import gc
import os
import resource
import signal
import sys
from collections.abc import Iterator

from nearsight.errors import BadInput

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
PR_SET_PDEATHSIG = 1


def keep_freed_memory() -> None:
    """Stop glibc from handing each tick's buffers back to the kernel and faulting them in again.

    This also overrides MALLOC_TRIM_THRESHOLD_, which Dask sets low. See mallopt(3).
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**26)


def release_freed_memory() -> None:
    """Hand back what `keep_freed_memory` has kept, and the gaps that glibc cannot reuse."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


@contextlib.contextmanager
def gc_frozen_imports() -> Iterator[None]:
    """Keep the garbage collector from scanning what is imported, which would take 0.3 s."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def use_batch_scheduling() -> None:
    """On Linux, do not pre-empt other processes on waking, since each switch empties caches."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def allow_open_files(needed: int) -> None:
    """At the limit, ZeroMQ aborts or spins, so raise it beforehand."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return None
    with contextlib.suppress(ValueError, OSError):
        return resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    raise BadInput(
        f"This many agents need {needed} open files. Raise the limit: ulimit -n {needed}"
    )


def die_with_parent(parent: int) -> None:
    """On Linux, have the kernel kill this process when its parent ends, however that happens."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        sys.exit(1)


def describe_exit(code: int) -> str:
    names = {each.value: each.name for each in signal.Signals}  # Real-time signals have none.
    return (
        f"was killed by {names.get(-code, f'signal {-code}')}"
        if code < 0
        else f"exited with {code}"
    )
