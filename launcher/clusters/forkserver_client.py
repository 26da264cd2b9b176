"""The launcher's end of the fork server, the process that forks local agents.

This file imports nothing heavy, so that the fork server can load while the launcher does.
"""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from nearsight.errors import RunFailed
from nearsight.system.json_lines import Child

LONGEST_SOCKET_FOLDER = 60  # A socket's whole path ends at about 100 bytes.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class ForkServer:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in __exit__
        self._child = Child("agent.forkserver", stderr=self._errors, env=os.environ | ONE_THREAD)
        short = len(tempfile.gettempdir().encode()) < LONGEST_SOCKET_FOLDER
        self.folder = Path(tempfile.mkdtemp(prefix="nearsight-", dir=None if short else "/tmp"))
        """A private folder. Whichever of the two processes ends last removes it."""
        self._child.send({"folder": self.folder})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop(grace_seconds=1)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.process.pid, signal.SIGKILL)  # any agents that are left
        self._errors.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def fork(self, **order: str) -> None:
        self._child.send(order)

    def exits(self) -> Iterator[tuple[str, int]]:
        """The incarnation and exit code of each agent that has ended since the last call."""
        try:
            while self._child.ready():
                report = self._child.receive()
                yield report["incarnation"], report["code"]
        except EOFError:
            self._errors.seek(0)
            errors = self._errors.read().decode(errors="replace")
            raise RunFailed(f"The agents' fork server died. {errors}".strip()) from None
