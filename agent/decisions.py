"""Macro-actions: a decision earns every reward until the agent next decides."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import Floats
from nearsight.view import Outcome, View


class Finished(NamedTuple):
    """The decisions that have just run their course."""

    copies: NDArray[np.intp]
    keys: NDArray[Any]
    """The table keys that were noted for each when it was made."""
    reward: Floats
    """Σ γ^k r over the ticks that it lasted."""
    discount: Floats
    """γ to the power of those ticks, or zero if the episode terminated."""


class Decisions:
    """The decision that is under way in each copy. A macro-action that is cut off is dropped."""

    def __init__(self, copies: int) -> None:
        self._open = np.zeros(copies, np.bool_)
        self._reward, self._discount = np.zeros((2, copies), np.float32)
        self._keys = np.zeros((0, copies), np.uint32)

    def begin(self, copies: NDArray[np.intp], keys: NDArray[Any]) -> None:
        """Note what these copies decided, as [number, copy]. Missing numbers are zero."""
        if (more := len(keys) - len(self._keys)) > 0:
            self._keys = np.pad(self._keys, [(0, more), (0, 0)])
        self._keys[:, copies] = 0
        self._keys[: len(keys), copies] = keys
        self._open[copies], self._reward[copies], self._discount[copies] = True, 0, 1

    def advance(self, outcome: Outcome) -> Finished:
        self._reward += self._discount * outcome.reward
        self._discount *= outcome.discount
        again = True if outcome.view.deciding is None else outcome.view.deciding
        again = again if outcome.truncated is None else again | outcome.truncated
        ended = np.flatnonzero(self._open & (again | (self._discount == 0)))
        self._open[ended] = False
        keys = self._keys.take(ended, axis=1)
        return Finished(ended, keys, self._reward[ended], self._discount[ended])


def deciders(view: View) -> NDArray[np.intp]:
    return np.arange(view.copies) if view.deciding is None else np.flatnonzero(view.deciding)


def all_last_one_tick(view: View, outcome: Outcome) -> bool:
    """Whether every copy chose and now chooses again, so that there is nothing to keep."""
    return view.deciding is None and outcome.view.deciding is None
