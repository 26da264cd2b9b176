"""Calls a plug-in's hooks in a confined process of their own, and believes none of its answer."""

import functools
import sys
import time
from typing import Any

import msgpack
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from agent.forking.order import Order
from agent.learner_source import learner_hash
from agent.learners import QUICK_TO_LOAD
from launcher.clusters.failures import with_hint_of_confinement
from launcher.clusters.forkserver_client import Exit, ForkServer, new_incarnation
from launcher.experiments.inspector import Answer, Inspector, Subject
from nearsight.errors import BadInput, RunFailed
from nearsight.system.process import describe_exit


class ForkedInspector(Inspector):
    def __init__(self, fork_server: ForkServer) -> None:
        self._fork_server = fork_server
        self._answers: dict[str, bytes] = {}

    def ask(self, subject: Subject, hook: functools.partial[Answer], kind: type[Answer]) -> Answer:
        if subject.learner in QUICK_TO_LOAD:  # They are our own code.
            return hook()
        # A sweep asks the same for every seed.
        call = to_jsonable_python([hook.func.__name__, *hook.args])
        question = repr((subject, call, learner_hash(subject.learner)))
        if subject.files or question not in self._answers:
            self._answers[question] = self._call(subject, call)
        try:
            outcome, content = msgpack.unpackb(self._answers[question])
            if outcome == "result":
                return TypeAdapter(kind).validate_python(content)
        except (ValueError, TypeError):
            raise RunFailed(f"{subject.learner} spoiled the answer of its own hooks.") from None
        raise (BadInput if outcome == "BadInput" else RunFailed)(_explained(subject, str(content)))

    def _call(self, subject: Subject, call: list[Any]) -> bytes:
        incarnation = new_incarnation()
        log = self._fork_server.folder / f"{incarnation}.log"
        order = Order("hook", call, log, subject.confined, subject.files)
        self._fork_server.fork(subject.learner, {incarnation: order})
        ended = self._wait(subject, incarnation, shares_scratch=call[0] == "describe")
        printed = log.read_text(errors="replace") if log.exists() else ""
        if ended.code:
            cause = f"{subject.learner} {describe_exit(ended.code)} as it started.\n{printed}"
            raise RunFailed(_explained(subject, cause.strip()))
        sys.stderr.write(printed)
        return ended.answer

    def _wait(self, subject: Subject, incarnation: str, shares_scratch: bool) -> Exit:
        """Only `describe` shares its scratch folder, as `check` reads every agent's inputs."""
        deadline = time.monotonic() + subject.timeout
        while (left := deadline - time.monotonic()) > 0:
            keep_for = subject.learner if shares_scratch and subject.confined else None
            for ended in self._fork_server.exits(min(left, 1), keep_for):
                if ended.incarnation == incarnation:
                    return ended
        raise RunFailed(
            f"{subject.learner} did not load in {subject.timeout:g} s (cluster.timeout)."
        )


def _explained(subject: Subject, error: str) -> str:
    return with_hint_of_confinement(error) if subject.confined else error
