"""Where cells run: the contract, and this machine."""

import contextlib
import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from launcher.sweeps.cells import Cell
from launcher.sweeps.dispatcher import Dispatcher

MEMORY_SHARE = 0.75
WORKER_MB = 500
GROUPS, OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

Endings = Generator[tuple[Cell, BaseException | None], None, None]


class Pool(ABC):
    @abstractmethod
    def run(self, cells: Mapping[Path, Cell], checkpoints: bool) -> Endings:
        """Run each cell into its folder. Yield each as it ends, with its error if it failed."""


class LocalPool(Pool):
    def __init__(self, workers: int | None = None) -> None:
        self._workers = workers

    def run(self, cells: Mapping[Path, Cell], checkpoints: bool) -> Endings:
        largest = max(cell.table["cluster"]["memory_mb"] for cell in cells.values())
        dispatcher, threads = Dispatcher(), ThreadPoolExecutor(self._workers or fitting(largest))
        try:
            futures = {
                threads.submit(
                    dispatcher.run,
                    cell.order(lambda file: file.spelled(file.path)),
                    Path(),
                    folder,
                    checkpoints,
                ): cell
                for folder, cell in cells.items()
            }
            for future in as_completed(futures):
                yield futures[future], future.exception()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            dispatcher.interrupt()
            threads.shutdown()
            dispatcher.stop_idle()


def fitting(memory_mb: float) -> int:
    """One cell a core, or fewer if they would not fit in memory should all fill their tables."""
    in_memory = int(MEMORY_SHARE * _memory() / 2**20 / (memory_mb + WORKER_MB))
    return max(1, min(_cores(), in_memory))


# A container or a batch job has only a part of its machine.


def _memory() -> float:
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_limits("memory.max"))


def _cores() -> int:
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
