"""The launcher's end of the fork server, the process that forks local agents.

This file imports nothing heavy, so that the fork server can load while the launcher does.
"""

import contextlib
import functools
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from agent.confinement.access import Access
from agent.confinement.variables import for_agents
from agent.forking.order import ANSWER_FILE, ORDER_FILE, Order
from nearsight.errors import RunFailed
from nearsight.system.json_lines import Child

LONGEST_SOCKET_FOLDER = 60  # A socket's whole path ends at about 100 bytes.
FOR_LIBRARIES = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "NUMPY_MADVISE_HUGEPAGE": "0",  # Or each large array that is barely used would take 2 MB.
}


class Exit(NamedTuple):
    incarnation: str
    code: int
    answer: bytes


def new_incarnation() -> str:
    return secrets.token_hex(8)


class ForkServer:
    """The process starts when it is first needed, or on `start`."""

    def __init__(self) -> None:
        self._resources = contextlib.ExitStack()
        self._first_scratch: dict[str, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def start(self, learner: str = "") -> Self:
        """Given the learner that will be forked, it loads what that needs straight away."""
        self._child.send([learner, []])
        return self

    @functools.cached_property
    def folder(self) -> Path:
        """A private folder. Whichever of the two processes ends last removes it."""
        short = len(tempfile.gettempdir().encode()) < LONGEST_SOCKET_FOLDER
        folder = tempfile.mkdtemp(prefix="nearsight-", dir=None if short else "/tmp")
        self._resources.callback(shutil.rmtree, folder, ignore_errors=True)
        return Path(folder).absolute()

    @functools.cached_property
    def layers(self) -> list[str]:
        """The means of confinement that this system has."""
        return list(self._receive())

    def fork(self, learner: str, orders: Mapping[str, Order]) -> None:
        """Start a process for each order, by the name of its incarnation."""
        _ = self.layers  # They are the first message.
        for incarnation, order in orders.items():
            (scratch := self._scratch(incarnation)).mkdir(parents=True)
            if first := self._first_scratch.get(learner):
                with contextlib.suppress(OSError):  # It only saves time.
                    shutil.copytree(first, scratch, symlinks=True, dirs_exist_ok=True)
            if not order.confined:
                order = order._replace(variables=os.environ | FOR_LIBRARIES)
            (self.folder / incarnation / ORDER_FILE).write_text(json.dumps(order, default=str))
        self._child.send([learner, list(orders)])

    def exits(self, seconds: float = 0, keep_scratch_for: str | None = None) -> Iterator[Exit]:
        """The processes that have ended since the last call, after waiting for the first.

        Later processes of the learner `keep_scratch_for` each start with a copy of what this one
        left in its scratch folder, so that they need not all compile the same kernels.
        """
        while self._child.ready(seconds):
            seconds, (incarnation, code) = 0, self._receive()
            answer = self.folder / incarnation / ANSWER_FILE
            ended = Exit(incarnation, code, answer.read_bytes() if answer.exists() else b"")
            if keep_scratch_for and keep_scratch_for not in self._first_scratch:
                self._first_scratch[keep_scratch_for] = self._scratch(incarnation)
            else:
                shutil.rmtree(self.folder / incarnation, ignore_errors=True)
            yield ended

    def _scratch(self, incarnation: str) -> Path:
        return Access([], self.folder / incarnation).scratch

    @functools.cached_property
    def _child(self) -> Child:
        folder = self.folder
        self._errors = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        variables = for_agents(os.environ) | FOR_LIBRARIES
        child = Child("agent.forking.forkserver", stderr=self._errors, env=variables)
        self._resources.callback(child.stop, grace_seconds=1)
        child.send({"folder": folder})
        return child

    def _receive(self) -> Any:
        try:
            return self._child.receive()
        except EOFError:
            self._errors.seek(0)
            errors = self._errors.read().decode(errors="replace")
            raise RunFailed(f"The agents' fork server died. {errors}".strip()) from None
