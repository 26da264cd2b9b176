"""A table with room for every state and joint action of a small fixed neighbourhood."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from agent.tables.table import ENTRY, Entries, Table, TableOptions, move_towards
from nearsight.description import Sight
from nearsight.digits import Digits
from nearsight.errors import ProtocolError
from nearsight.kernels import BLOCK, Floats, Indices, inline, kernel, reads, writes
from nearsight.learner import Arrays
from nearsight.view import Joint, View

UNTRIED = np.float32(-np.inf)
_NO_ROWS = np.zeros(0, np.uint32)


class DenseTable(Table):
    def __init__(self, options: TableOptions, sight: Sight, in_sight: NDArray[np.int16]) -> None:
        super().__init__(options, sight)
        self._in_sight = in_sight
        rows, self._width = self.shape(options, len(in_sight))
        self.entries = np.zeros(rows * self._width, ENTRY)
        self.best_values = np.zeros(rows, np.float32)
        self.best_actions = np.zeros(rows, np.uint8)

        # Digits go in order of id, so agents that see the same break ties the same way.
        sizes = [variable.size for variable in options.brief.variables]
        within_agent = np.cumprod([1, *sizes[:0:-1]])[::-1]
        by_agent = _place_values(in_sight, math.prod(sizes))
        self._state_strides = np.outer(by_agent, within_agent).ravel().astype(np.uint32)
        actors = in_sight if options.joint_actions else in_sight[:1]
        self._action_strides = _place_values(actors, options.brief.most_actions)
        own_part = np.arange(self._width) // self._action_strides[0] % options.brief.most_actions
        self._own_action = own_part.astype(np.uint8)

    @staticmethod
    def shape(options: TableOptions, in_sight: int) -> tuple[int, int]:
        states = math.prod(variable.size for variable in options.brief.variables)
        actors = in_sight if options.joint_actions else 1
        return states**in_sight, options.brief.most_actions**actors

    @staticmethod
    def size(rows: int, width: int) -> int:
        return rows * (width * ENTRY.itemsize + 5)

    @property
    def memory(self) -> int:
        return self.size(len(self.best_values), self._width)

    def rows(self, view: View, grow: bool) -> Indices:
        return _number(view.states.reshape(-1, view.copies), self._state_strides, _NO_ROWS, 0)

    def _visit(self, rows: Indices, view: View, joint: Joint) -> Indices:
        return _number(joint.actions, self._action_strides, rows, self._width)

    def move(self, visited: Indices, targets: Floats) -> None:
        move_towards(self.entries, visited, targets, self.options.steps)
        self._refresh_best(visited)

    def _refresh_best(self, moved: Indices) -> None:
        _refresh(moved, self.entries, self._own_action, self.best_values, self.best_actions)

    def project(self, view: View, joint: Joint) -> Entries:
        # Slots go by distance, so this table's agents come first and the strides end with them.
        return self.entries[self._visit(self.rows(view, grow=False), view, joint)]

    def save(self) -> Arrays:
        visited = np.flatnonzero(self.entries["visits"]).astype(np.uint32)
        return {
            "sight": np.array(astuple(self.sight)),
            "in_sight": self._in_sight,
            "visited": visited,
            "entries": self.entries[visited],
        }

    @classmethod
    def restored(cls, options: TableOptions, saved: Arrays, narrower: Sequence[Table]) -> Self:
        table = cls(options, Sight(*saved["sight"].tolist()), saved["in_sight"])
        table.entries[saved["visited"]] = saved["entries"]
        table._refresh_best(saved["visited"])
        return table


def _place_values(agents: NDArray[np.int16], base: int) -> Indices:
    later_agents = (agents[:, None] < agents).sum(axis=1)
    place_values: Indices = (base**later_agents).astype(np.uint32)
    return place_values


@kernel
def _number(digits: Digits, strides: Indices, rows: Indices, width: int) -> Indices:
    """rows × width + Σ digit × stride. Three digits to a pass saves most of the memory traffic."""
    if len(digits) < len(strides):
        raise ProtocolError("a view has fewer agents than the table was made for")
    everything, last = np.empty(digits.shape[1], np.uint32), len(strides) - 1
    for start in range(0, len(everything), BLOCK):
        numbers, base = everything[start : start + BLOCK], rows[start:]
        for first in range(0, len(strides), 3):
            a, b = digits[first, start:], digits[min(first + 1, last), start:]
            c, x = digits[min(first + 2, last), start:], strides[first]
            y = strides[first + 1] if first + 1 <= last else np.uint32(0)
            z = strides[first + 2] if first + 2 <= last else np.uint32(0)
            for copy in range(len(numbers)):
                so_far = numbers[copy] if first else base[copy] * np.uint32(width) if width else 0
                numbers[copy] = np.uint32(so_far) + x * a[copy] + y * b[copy] + z * c[copy]
    return everything


@inline
def _tried_value(entry: Any) -> Any:
    return min(entry["value"], (entry["visits"] - np.float32(0.5)) * -UNTRIED)


@kernel
def _refresh(
    moved: Indices,
    entries: Entries,
    own_action: Annotated[NDArray[np.uint8], reads(np.uint8, 1)],
    best_values: Annotated[NDArray[np.float32], writes(np.float32, 1)],
    best_actions: Annotated[NDArray[np.uint8], writes(np.uint8, 1)],
) -> None:
    width = np.uint64(len(own_action))
    every_row = len(best_values) <= len(moved)
    for place in range(len(best_values) if every_row else len(moved)):
        row = np.uint64(place) if every_row else moved[place] // width
        first, best_value = row * width, UNTRIED
        for joint in range(width):
            best_value = max(_tried_value(entries[first + joint]), best_value)
        best, looking = 0, True
        for joint in range(width):  # Counted, since a branch here could not be predicted.
            looking &= bool(_tried_value(entries[first + joint]) < best_value)
            best += looking
        best_values[row] = 0 if best_value == UNTRIED else best_value
        best_actions[row] = own_action[np.uint64(best)]
