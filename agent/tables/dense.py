"""A table with room for every state and joint action of a small fixed neighbourhood."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from agent.tables.table import ENTRY, Entries, Table, TableOptions
from nearsight.description import Sight
from nearsight.kernels import Indices, kernel, reads, writes
from nearsight.learner import Arrays
from nearsight.view import Joint, View

Digits = Annotated[NDArray[np.unsignedinteger[Any]], reads(np.uint8, 2), reads(np.uint16, 2)]


class DenseTable(Table):
    def __init__(self, options: TableOptions, sight: Sight, in_sight: NDArray[np.int16]) -> None:
        super().__init__(options, sight)
        self._in_sight = in_sight
        rows, self._width = self.shape(options, len(in_sight))
        self.entries = np.zeros(rows * self._width, ENTRY)
        self.best_values = np.zeros(rows, np.float32)
        self.best_actions = np.zeros(rows, np.uint8)
        self._stale = np.zeros(rows, np.bool_)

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
        return rows * (width * ENTRY.itemsize + 6)

    @property
    def memory(self) -> int:
        return self.size(len(self.best_values), self._width)

    def rows(self, view: View, grow: bool) -> Indices:
        return _number(view.states.reshape(-1, view.copies), self._state_strides)

    def _visit(self, rows: Indices, view: View, joint: Joint) -> Indices:
        return _append_digits(rows, self._width, joint.actions, self._action_strides)

    def _refresh_best(self, rows: Indices, visited: Indices) -> None:
        tables = self.entries, self._own_action, self.best_values, self.best_actions
        _refresh(rows, self._stale, *tables)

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
        table._refresh_best(saved["visited"] // np.uint32(table._width), saved["visited"])
        return table


def _place_values(agents: NDArray[np.int16], base: int) -> Indices:
    later_agents = (agents[:, None] < agents).sum(axis=1)
    place_values: Indices = (base**later_agents).astype(np.uint32)
    return place_values


@kernel
def _number(digits: Digits, strides: Indices) -> Indices:
    numbers = np.zeros(digits.shape[1], np.uint32)
    for place in range(len(strides)):
        digit, stride = digits[place], strides[place]
        for copy in range(len(numbers)):
            numbers[copy] += stride * digit[copy]
    return numbers


@kernel
def _append_digits(
    rows: Indices,
    width: int,
    actions: Annotated[NDArray[np.uint8], reads(np.uint8, 2)],
    strides: Indices,
) -> Indices:
    numbers = _number(actions, strides)
    for copy in range(len(numbers)):
        numbers[copy] += rows[copy] * np.uint32(width)
    return numbers


@kernel
def _refresh(
    rows: Indices,
    stale: Annotated[NDArray[np.bool_], writes(np.bool_, 1)],
    entries: Entries,
    own_action: Annotated[NDArray[np.uint8], reads(np.uint8, 1)],
    best_values: Annotated[NDArray[np.float32], writes(np.float32, 1)],
    best_actions: Annotated[NDArray[np.uint8], writes(np.uint8, 1)],
) -> None:
    """Find the best entry of each touched row, once however many copies touched it."""
    width = np.uint64(len(own_action))
    for row in rows:
        stale[row] = True
    for row in rows if len(rows) < len(stale) else np.arange(len(stale)).astype(np.uint32):
        if stale[row]:
            stale[row] = False
            best_value, best = np.float32(-np.inf), np.uint64(0)
            for joint in range(width):
                entry = entries[row * width + joint]
                value = entry["value"] if entry["visits"] else np.float32(-np.inf)
                best = np.uint64(joint) if value > best_value else best
                best_value = max(value, best_value)
            best_values[row], best_actions[row] = best_value, own_action[best]
