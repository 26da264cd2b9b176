"""Checks the actions that a learner gives, and puts them in the rows that travel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearsight.bitpack import all_below
from nearsight.protocol.rows import Ranges
from nearsight.specs import Brief


class ActionChecker:
    def __init__(self, brief: Brief, copies: int) -> None:
        self._brief, self._copies = brief, copies
        self._counts = np.array([len(brief.actions)])
        self._ranges = Ranges(brief.real_actions) if brief.real_actions else None

    def rows(self, actions: ArrayLike) -> NDArray[Any]:
        given = np.asarray(actions)
        own = self._real(given, self._ranges) if self._ranges else self._choices(given)
        if not self._brief.action_width:
            return own
        padded = np.zeros((self._brief.action_width, self._copies), np.float32)
        padded[: len(own)] = own
        return padded

    def _choices(self, given: NDArray[Any]) -> NDArray[Any]:
        if given.shape != (self._copies,) or given.dtype.kind not in "iub":
            raise ValueError(
                f"act() takes one integer for each of {self._copies} copies, "
                f"not {given.dtype} with shape {given.shape}"
            )
        row = np.ascontiguousarray(given, np.uint8)[None]
        survived_cast = given.dtype.char == "B" or np.array_equal(row[0], given)
        if not (survived_cast and all_below(row, self._counts)):
            raise ValueError(f"act() takes actions from 0 to {self._counts[0] - 1}")
        return row

    def _real(self, given: NDArray[Any], ranges: Ranges) -> NDArray[Any]:
        if given.shape != (shape := (len(self._brief.real_actions), self._copies)):
            raise ValueError(f"act() takes real numbers with shape {shape}, not {given.shape}")
        if fault := ranges.fault(rows := given.astype(np.float32)):
            raise ValueError(f"act() was given {fault}")
        return rows
