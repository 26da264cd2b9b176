"""Spreads numbered environments over this process and workers, each always in the same one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from environment_server import watchdog
from environment_server.worlds.petting_zoo.host import Host, Task
from environment_server.worlds.petting_zoo.settings import AdapterSettings
from environment_server.worlds.petting_zoo.worker import Worker, stop_all

HERE = 0


class Pool:
    def __init__(self, settings: AdapterSettings) -> None:
        self.here, self.processes = Host(settings), 1
        self._settings = settings
        self._workers: dict[int, Worker] = {}

    def carry_out(self, tasks: Sequence[Task]) -> NDArray[np.void]:
        shares = defaultdict(list)
        for place, task in enumerate(tasks):
            shares[self._process_of(task.environment)].append(place)
        own = shares.pop(HERE, None)
        for process in sorted(shares.keys() - self._workers.keys()):
            self._workers[process] = Worker(self._settings)
        for process, places in shares.items():
            self._workers[process].begin([tasks[place] for place in places])
        reports = np.empty(len(tasks), self.here.translation(0).report)
        if own:
            reports[own] = self.here.carry_out([tasks[place] for place in own])
        for process, places in shares.items():
            watchdog.mark(watchdog.RESET if tasks[0].actions is None else watchdog.STEP)
            reports[places] = np.frombuffer(self._workers[process].reports(), reports.dtype)
        return reports

    def _process_of(self, environment: int) -> int:
        return 1 + environment if self._settings.isolate else environment % self.processes

    def close(self) -> None:
        stop_all(list(self._workers.values()))
        self._workers.clear()
        self.here.close()
