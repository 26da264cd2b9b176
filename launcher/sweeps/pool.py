"""Where cells run: the contract, and this machine."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from launcher.sweeps.cells import Cell, with_paths
from launcher.sweeps.runners import Runners

MEMORY_SHARE = 0.75
RUNNER_MB = 500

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
        runners, threads = Runners(), ThreadPoolExecutor(self._workers or fitting(largest))
        try:
            futures = {
                threads.submit(
                    runners.run, with_paths(cell.table), Path(), folder, checkpoints
                ): cell
                for folder, cell in cells.items()
            }
            for future in as_completed(futures):
                yield futures[future], future.exception()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            runners.interrupt()
            threads.shutdown()
            runners.retire_idle()


def fitting(memory_mb: float) -> int:
    """One cell a core, or fewer if they would not fit in memory should all fill their tables."""
    machine_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**20
    in_memory = int(MEMORY_SHARE * machine_mb / (memory_mb + RUNNER_MB))
    return max(1, min(os.cpu_count() or 1, in_memory))
