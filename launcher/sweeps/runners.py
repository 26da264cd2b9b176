"""The sweep's end of its runner processes. Any number of threads may run cells at once."""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

from launcher.experiment_file import Table
from nearsight.errors import RunFailed

LAST_WORDS_SECONDS = 5

Runner = subprocess.Popen[bytes]


class Runners:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Runner] = []
        self._busy: set[Runner] = set()

    def run(self, table: Table, inputs: Path, folder: Path, checkpoints: bool) -> None:
        """Finish the run in `folder`, or raise RunFailed. Relative paths start at `inputs`."""
        order = {"table": table, "inputs": inputs, "folder": folder, "checkpoints": checkpoints}
        with self._lock:
            self._busy.add(runner := self._idle.pop() if self._idle else _start())
            assert runner.stdin and runner.stdout
            with contextlib.suppress(BrokenPipeError):  # It died, as the missing report will show.
                runner.stdin.write(json.dumps(order, default=str).encode() + b"\n")
        report = runner.stdout.readline()
        error = json.loads(report) if report else f"Its server ended with code {runner.wait()}."
        with self._lock:
            self._busy.remove(runner)
            if error is None:
                self._idle.append(runner)
                return
        _stop(runner)
        raise RunFailed(error)

    def retire_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for runner in idle:
            _stop(runner)

    def interrupt(self) -> None:
        with self._lock:
            for runner in self._busy:
                assert runner.stdin
                runner.stdin.close()


def _start() -> Runner:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "launcher.sweeps.runner"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,  # Ctrl-C reaches the sweep alone, which then tidies up.
    )


def _stop(runner: Runner) -> None:
    assert runner.stdin
    with runner:
        runner.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            runner.wait(LAST_WORDS_SECONDS)
        runner.kill()
