"""Where a learner's hooks are called."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Subject:
    """A learner, and the terms on which its hooks run."""

    learner: str
    confined: bool
    timeout: float
    files: Sequence[Path] = ()
    """The inputs that it may read."""


class Inspector:
    """Calls hooks in this process, as --in-process and the checkers do."""

    def ask(self, subject: Subject, hook: functools.partial[Answer], kind: type[Answer]) -> Answer:
        return hook()


IN_THIS_PROCESS = Inspector()
