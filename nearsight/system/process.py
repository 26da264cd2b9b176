"""Settings of the operating system that a server or an agent needs."""

import contextlib
import gc
import os
import resource
import sys
from collections.abc import Iterator

from nearsight.errors import BadInput


def keep_freed_memory() -> None:
    """Stop glibc from handing each tick's buffers back to the kernel and faulting them in again.

    Freeing one large block raises its thresholds for that; see mallopt(3), M_MMAP_THRESHOLD.
    """
    bytes(30 * 2**20)


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the collector off what numba and the like make. It would take a third of a second."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def finish_before_yielding() -> None:
    """On Linux, ask not to pre-empt others on waking. Each switch costs the cache."""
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
