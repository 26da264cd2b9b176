"""Hands cells to idle worker processes. Any number of threads may run cells at once."""

import threading
from pathlib import Path

from nearsight.errors import RunFailed
from nearsight.settings.toml_files import TomlTable
from nearsight.system.json_lines import Child

GRACE_SECONDS = 5


class Dispatcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._busy: set[Child] = set()

    def run(self, cell: TomlTable, inputs: Path, folder: Path, checkpoints: bool) -> None:
        """Finish the run in `folder`, or raise RunFailed. Relative paths start at `inputs`."""
        order = cell | {"inputs": inputs, "folder": folder, "checkpoints": checkpoints}
        with self._lock:
            worker = self._idle.pop() if self._idle else Child("launcher.sweeps.worker")
            self._busy.add(worker)
            worker.send(order)
        try:
            error = worker.receive()
        except EOFError:
            error = f"Its server ended with code {worker.process.wait()}."
        with self._lock:
            self._busy.remove(worker)
            if error is None:
                self._idle.append(worker)
                return
        worker.stop(GRACE_SECONDS)
        raise RunFailed(error)

    def stop_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for worker in idle:
            worker.stop(GRACE_SECONDS)

    def interrupt(self) -> None:
        with self._lock:
            for worker in self._busy:
                worker.outgoing.close()
                worker.process.terminate()  # in case its world has hung
