"""The launcher's end of the process that forks local agents.

This file imports nothing heavy, so that the nursery can start loading while the launcher does.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from typing import Self

from nearsight.errors import RunFailed


class Nursery:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in __exit__
        self._process = subprocess.Popen(
            # -P, because the working directory may hold a user's own agent.py.
            [sys.executable, "-P", "-u", "-m", "agent.nursery"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C reaches the launcher alone, which then tidies up.
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout
        os.set_blocking(self._reports.fileno(), False)
        self._unread = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._orders.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._reports.close()
        self._errors.close()

    def fork(self, **order: str) -> None:
        try:
            self._orders.write(json.dumps(order).encode() + b"\n")
        except BrokenPipeError:
            raise self._died() from None

    def exits(self) -> list[tuple[str, int]]:
        """The life and exit code of each agent that has ended since the last call."""
        data = self._reports.read(2**16)
        if data == b"":
            raise self._died()
        *lines, self._unread = (self._unread + (data or b"")).split(b"\n")
        return [(report["life"], report["code"]) for report in map(json.loads, lines)]

    def _died(self) -> RunFailed:
        self._errors.seek(0)
        errors = self._errors.read().decode(errors="replace")
        return RunFailed(f"The parent process of the agents died. {errors}".strip())
