"""A table with room for every state and joint action of a small fixed neighbourhood."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agent.indexing import Numbering, mixed_radix
from agent.tables.q_function import backup
from agent.tables.q_table import UNTRIED, QTable, TableOptions
from agent.tables.update_rule import ENTRY, Entries, is_quicker_to_scan, move_noted, note_visit
from nearsight.bitpack import UNPACKED, Bytes, PackedMeans, quotients, rows_and_bits, weighted_sums
from nearsight.kernels import (
    BLOCK,
    Floats,
    Indices,
    ShortestIndices,
    inline,
    kernel,
    larger,
    reads,
    writes,
)
from nearsight.learner import Arrays
from nearsight.specs import Brief, Sight
from nearsight.view import Actions, Joint, Outcome, View

LASTING = ["value", "visits"]  # An entry's other fields are zero between updates.
SAVED_ENTRY = np.dtype([(field, np.float32) for field in LASTING])
NO_REWARDS, NO_SUMS = np.zeros(0, np.float32), np.zeros((0, 0), np.uint8)


class ViewShape(NamedTuple):
    """What a table must tell apart."""

    in_sight: NDArray[np.int16]
    actors: NDArray[np.int16]
    """Those whose actions are seen."""
    shown: NDArray[np.bool_] | None = None
    """[slot, variable]. None is all."""

    def sizes(self, brief: Brief) -> list[list[int]]:
        """[slot, variable]: how many values each can take."""
        sizes = np.tile([variable.size for variable in brief.variables], (len(self.in_sight), 1))
        by_slot: list[list[int]] = np.where(
            True if self.shown is None else self.shown, sizes, 1
        ).tolist()
        return by_slot


class DenseTable(QTable):
    def __init__(
        self, options: TableOptions, sight: Sight, seen: ViewShape, narrower: Sequence[QTable]
    ) -> None:
        super().__init__(options, sight)
        self._seen = seen
        rows, self._width = self.shape(options, seen)
        self.entries = np.zeros(rows * self._width, ENTRY)
        self.best_values = np.zeros(rows, np.float32)
        self.best_actions = np.zeros(rows, np.uint8)

        actors = seen.actors if options.joint_actions else seen.actors[:1]
        choices = np.full((len(actors), 1), options.brief.most_actions)
        index = np.uint16 if len(self.entries) < 2**16 else np.uint32
        self.states = Numbering(seen.in_sight, np.array(seen.sizes(options.brief)), index)
        self.joint_actions = Numbering(actors, choices, index)
        self._own_action = self.joint_actions.values_of(0).astype(np.uint8)
        self._rates = options.steps.rates

    @staticmethod
    def shape(options: TableOptions, seen: ViewShape) -> tuple[int, int]:
        actors = len(seen.actors) if options.joint_actions else 1
        rows = math.prod(map(math.prod, seen.sizes(options.brief)))
        return rows, options.brief.most_actions**actors

    @staticmethod
    def size(rows: int, width: int) -> int:
        return rows * (width * ENTRY.itemsize + 5)

    @property
    def memory(self) -> int:
        return self.size(len(self.best_values), self._width)

    def rows(self, view: View, grow: bool) -> ShortestIndices:
        return mixed_radix(view.state_rows, self.states.strides)

    def _visit(self, rows: ShortestIndices, view: View, joint: Joint) -> ShortestIndices:
        return mixed_radix(joint.action_rows, self.joint_actions.strides, rows, self._width)

    def learn(
        self, rows: ShortestIndices, view: View, outcome: Outcome, next_rows: ShortestIndices
    ) -> None:
        """One pass over the copies, in blocks, keeps all the work in the cache."""
        if view.deciding is not None or not isinstance(outcome.discount, float):
            return super().learn(rows, view, outcome, next_rows)
        actions, bits = rows_and_bits(outcome.joint.action_rows)
        taken = actions, bits, self.joint_actions.strides, rows, self._width
        ahead = outcome.discount, self.best_values, next_rows
        moved = _learn(self.entries, *taken, *_reward(outcome), *ahead, *self._rates)
        return self._refresh_best(moved)

    def _refresh_best(self, moved: Indices) -> None:
        _refresh(moved, self.entries, self._own_action, self.best_values, self.best_actions)

    def _tried(self) -> tuple[NDArray[Any], Actions, Floats]:
        rows, joints = np.divmod(tried := np.flatnonzero(self.entries["visits"]), self._width)
        return rows, self._own_action[joints], self.entries["value"][tried]

    def project(self, view: View, joint: Joint) -> Entries:
        # Slots go by distance, so this table's agents come first. Later slots are ignored.
        return self.entries[self._visit(self.rows(view, grow=False), view, joint)]

    def _first_visits(self) -> NDArray[Any] | int:
        """Those that the entries began with. Only the entries that have more need saving."""
        return 0

    def save(self) -> Arrays:
        tried = self.entries["visits"] > self._first_visits()
        in_sight, actors, shown = self._seen
        return {
            "sight": np.array(astuple(self.sight)),
            "in_sight": in_sight,
            **({} if np.array_equal(actors, in_sight) else {"actors": actors}),
            **({} if shown is None else {"shown": shown}),
            "visited": np.flatnonzero(tried).astype(np.uint32),
            "entries": self.entries[LASTING][tried].astype(SAVED_ENTRY),
        }

    @classmethod
    def restored(cls, options: TableOptions, saved: Arrays, narrower: Sequence[QTable]) -> Self:
        seen = ViewShape(
            saved["in_sight"], saved.get("actors", saved["in_sight"]), saved.get("shown")
        )
        table = cls(options, Sight(*saved["sight"].tolist()), seen, narrower)
        for field in LASTING:
            table.entries[field][saved["visited"]] = saved["entries"][field]
        table._refresh_best(saved["visited"])
        return table


def _reward(outcome: Outcome) -> tuple[Floats, Bytes, int, float]:
    """As `_learn` takes it: either as it is, or as packed sums with their divisor."""
    if isinstance(given := outcome.reward_row, PackedMeans):
        return NO_REWARDS, given.rows, given.bits, given.divisor
    return given, NO_SUMS, UNPACKED, 0.0


_backup = inline(backup)


@kernel
def _learn(
    entries: Entries,
    actions: Bytes,
    action_bits: int,
    strides: ShortestIndices,
    rows: ShortestIndices,
    width: int,
    rewards: Floats,
    sums: Bytes,
    sum_bits: int,
    divisor: float,
    discount: float,
    best_values: Floats,
    next_rows: ShortestIndices,
    first_step: float,
    halves_after: float,
    hysteresis: float,
) -> Indices:
    scan = is_quicker_to_scan(entries, len(rows))
    block = BLOCK if scan else len(rows)
    for start in range(0, len(rows), block):
        stop, ahead = min(start + block, len(rows)), next_rows[start:]
        visited = weighted_sums(actions, action_bits, strides, rows, width, start, stop)
        reward = quotients(sums, sum_bits, divisor, start, stop) if divisor else rewards[start:]
        for copy in range(len(visited)):
            target = _backup(reward[copy], discount, best_values[ahead[copy]])
            note_visit(entries, visited[copy], target, hysteresis)
    return move_noted(entries, visited, scan, first_step, halves_after)


@inline
def _tried_value(entry: Any) -> Any:
    """The entry's value, or UNTRIED if it has no visits. Arithmetic is faster than a branch."""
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
    rows = np.arange(len(best_values), dtype=np.uint32) if every_row else moved // np.uint32(width)
    for row in rows:
        best_values[row] = np.nan  # So that a row with many moved entries is searched only once.
    for row in rows:
        if not np.isnan(best_values[row]):
            continue
        first, best_value = row * width, UNTRIED
        for joint in range(width):
            best_value = larger(_tried_value(entries[first + joint]), best_value)
        best, looking = 0, True
        for joint in range(width):  # This is argmax without a branch.
            looking &= bool(_tried_value(entries[first + joint]) < best_value)
            best += looking
        best_values[row] = 0 if best_value == UNTRIED else best_value
        best_actions[row] = own_action[np.uint64(best)]
