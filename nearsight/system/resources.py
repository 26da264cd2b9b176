"""The memory and cores that this process may use, within a container too."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

GROUPS, OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_memory() -> float:
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_limits("memory.max"))


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min(allowed, *_limits("cpu.max")))


def _limits(name: str) -> Iterator[float]:
    """Those of this process's control group and its parents, as "max", "N" or "N PERIOD"."""
    yield math.inf
    with contextlib.suppress(OSError):
        own = Path(OWN_GROUP.read_text().rpartition("0::/")[2].strip())
        for file in (GROUPS / group / name for group in (own, *own.parents)):
            if file.exists() and (words := file.read_text().split())[0] != "max":
                yield int(words[0]) / int(words[1] if words[1:] else 1)
