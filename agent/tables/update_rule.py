"""The Q-learning update, for every learner that keeps a table of values."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.lanes import add_pair
from nearsight.kernels import Floats, Indices, ShortestIndices, inline, kernel, larger, writes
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
NEW_ERROR = 2
"""The place of that field, which `new_visits` follows."""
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


@inline
def note_visit(entries: Entries, index: int, target: float, hysteresis: float) -> None:
    error = target - entries[index]["value"]
    add_pair(entries, index, NEW_ERROR, larger(error, hysteresis * error), np.float32(1))


@inline
def _move(entry: Any, first_step: float, halves_after: float) -> None:
    """An entry with no new visits stays as it is."""
    one = np.float32(1)
    alpha = first_step * halves_after / (halves_after + entry["visits"])
    repeats = max(entry["new_visits"], one) - one
    entry["value"] += entry["new_error"] * alpha / (one + repeats * alpha)
    entry["visits"] += entry["new_visits"]
    entry["new_error"] = entry["new_visits"] = 0


@inline
def is_quicker_to_scan(entries: Entries, visits: int) -> bool:
    return len(entries) < SCAN_SPEEDUP * visits


@kernel
def move_noted(
    entries: Entries, visited: ShortestIndices, scan: bool, first_step: float, halves_after: float
) -> Indices:
    """Move the entries with new visits, and return them. A scan needs no list of the visits."""
    moved, count = np.empty(1 + (len(entries) if scan else len(visited)), np.uint32), np.uint32(0)
    if scan:
        for index in range(len(entries)):
            moved[count] = index
            count += np.uint32(entries[index]["new_visits"] > 0)
        for index in range(len(entries)):
            _move(entries[index], first_step, halves_after)
    else:
        for index in visited:
            if entries[index]["new_visits"]:
                _move(entries[index], first_step, halves_after)
                moved[count] = index
                count += np.uint32(1)
    return moved[:count]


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
    for copy in range(len(visited)):
        note_visit(entries, visited[copy], targets[copy], hysteresis)
    scan = is_quicker_to_scan(entries, len(visited))
    return move_noted(entries, visited, scan, first_step, halves_after)
