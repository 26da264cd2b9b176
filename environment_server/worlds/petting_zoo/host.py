"""The environments that live in one process."""

import contextlib
import logging
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server import watchdog
from environment_server.worlds.petting_zoo.environment import Environment
from environment_server.worlds.petting_zoo.making import make_environment
from environment_server.worlds.petting_zoo.settings import EnvironmentSettings
from environment_server.worlds.petting_zoo.translation import Translation
from nearsight.errors import BadInput

log = logging.getLogger(__name__)


class Task(NamedTuple):
    """A reset or a step of one environment."""

    environment: int
    seed: int
    actions: list[Any] | None
    """By agent. None is a reset."""


class Host:
    def __init__(self, settings: EnvironmentSettings) -> None:
        self._settings = settings
        self._built: dict[int, Any] = {}
        self._running: dict[int, Environment] = {}
        self._translation: Translation | None = None

    def environment(self, number: int) -> Any:
        if number not in self._built:
            with _globals_kept():
                _seed_globals(number)
                env = make_environment(self._settings)
            if any(env is each for each in self._built.values()):
                raise BadInput(
                    "world.env gave the same environment twice. Each call must build one."
                )
            self._built[number] = env
        return self._built[number]

    def translation(self, number: int) -> Translation:
        """All environments are alike, so any one's will do."""
        self._translation = self._translation or Translation(
            self.environment(number), self._settings
        )
        return self._translation

    def carry_out(self, tasks: Sequence[Task]) -> NDArray[np.void]:
        translation = self.translation(tasks[0].environment)
        reports = []
        with _globals_kept():
            for number, seed, actions in tasks:
                watchdog.mark(watchdog.RESET if actions is None else watchdog.STEP)
                env = self.environment(number)
                _seed_globals(seed + 1)  # Not `seed`, from which the environment draws too.
                if actions is None:
                    self._running[number] = Environment(env, translation, seed)
                else:
                    self._running[number].step(actions)
                reports.append(self._running[number].report.tobytes())
        return np.frombuffer(b"".join(reports), translation.report)

    def close(self) -> None:
        while self._built:
            try:
                getattr(self._built.popitem()[1], "close", lambda: None)()
            except Exception as error:  # The run's result does not depend on it.
                log.warning("Closing an environment failed: %r", error)


def _seed_globals(seed: int) -> None:
    """Many environments draw from numpy's or Python's global generator.

    Seeding them for each task makes the draws the same however environments share processes.
    """
    np.random.seed(seed)
    random.seed(seed)


@contextlib.contextmanager
def _globals_kept() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
