"""Where cells run: the contract, and this machine."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from launcher.sweeps.cells import Cell
from launcher.sweeps.dispatcher import Dispatcher
from nearsight.system.resources import usable_cores, usable_memory

MEMORY_SHARE = 0.75
WORKER_MB = 500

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
    in_memory = int(MEMORY_SHARE * usable_memory() / 2**20 / (memory_mb + WORKER_MB))
    return max(1, min(usable_cores(), in_memory))


# A container or a batch job has only a part of its machine.
