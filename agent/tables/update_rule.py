"""The Q-learning update, for every learner that keeps a table of values."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nearsight.kernels import Floats, Indices, kernel, writes
from nearsight.settings.validation import Probability, Section

ENTRY = np.dtype(
    [
        ("value", np.float32),
        ("visits", np.float32),
        ("new_error", np.float32),  # This and the next are zero between updates.
        ("new_visits", np.float32),
    ],
    align=True,
)
Entries = Annotated[NDArray[np.void], writes(ENTRY, 1)]
HalvesAfter = Annotated[float, Field(gt=0, le=10**9)]

SCAN_SPEEDUP = 4
"""Scanning a whole table is about this much faster, per entry, than jumping to chosen entries."""


class StepSettings(Section):
    first_step: Annotated[float, Field(gt=0, le=1)] = 0.5
    step_halves_after: HalvesAfter = 15.0
    hysteresis: Probability = 1.0

    @property
    def rates(self) -> tuple[float, float, float]:
        return self.first_step, self.step_halves_after, self.hysteresis


@kernel
def q_update(
    entries: Entries,
    visited: Indices,
    targets: Floats,
    first_step: float,
    halves_after: float,
    hysteresis: float,
) -> Indices:
    """Q += α (target - Q), where α = first_step / (1 + visits / halves_after).

    Copy c visited entry `visited[c]` and found `targets[c]`. An entry that k copies visited moves
    once, by kα / (1 + (k - 1)α) of their mean error. That is about as far as k updates in a row
    would take it, and never past their mean. Return the entries that moved.
    """
    one = np.float32(1)

    def move(index: int) -> None:
        entry = entries[index]
        alpha = first_step * halves_after / (halves_after + entry["visits"])
        repeats = max(entry["new_visits"], one) - one
        entry["value"] += entry["new_error"] * alpha / (one + repeats * alpha)
        entry["visits"] += entry["new_visits"]
        entry["new_error"] = entry["new_visits"] = 0

    for copy in range(len(visited)):
        entry = entries[visited[copy]]
        error = targets[copy] - entry["value"]
        entry["new_error"] += error if hysteresis == 1 else max(error, hysteresis * error)
        entry["new_visits"] += one

    moved, count = np.empty(len(visited) + 1, np.uint32), np.uint32(0)
    if len(entries) < SCAN_SPEEDUP * len(visited):
        for index in range(len(entries)):
            moved[count] = index
            count += np.uint32(entries[index]["new_visits"] > 0)
        for index in range(len(entries)):
            move(index)  # An entry with no new visits stays as it is.
    else:
        for index in visited:
            if entries[index]["new_visits"]:
                move(index)
                moved[count] = index
                count += np.uint32(1)
    return moved[:count]
