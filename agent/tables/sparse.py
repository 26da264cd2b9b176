"""A table that stores only what has been visited, and inherits the rest from a narrower one."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from agent.tables.fingerprints import entry_keys, state_keys
from agent.tables.key_index import ABSENT, BYTES_PER_KEY, KeyIndex
from agent.tables.q_table import QTable, TableOptions
from agent.tables.update_rule import ENTRY, Entries
from nearsight.kernels import Floats, Indices, Integers, kernel, larger, writes
from nearsight.learner import Arrays
from nearsight.limits import MAX_COPIES
from nearsight.specs import Sight
from nearsight.view import Actions, Joint, View

ROW = np.dtype(
    [
        ("newest_entry", np.uint32),
        ("best_entry", np.uint32),
        ("inherited_value", np.float32),
        ("inherited_action", np.uint8),
        # The narrower row's best competes here until an entry has inherited that value itself.
        ("inheriting", np.bool_),
        ("stale", np.bool_),
    ]
)
LINK = np.dtype([("row", np.uint32), ("older_entry", np.uint32), ("own_action", np.uint8)])
ROW_BYTES = BYTES_PER_KEY + ROW.itemsize + 9
ENTRY_BYTES = BYTES_PER_KEY + ENTRY.itemsize + LINK.itemsize

Rows = Annotated[NDArray[np.void], writes(ROW, 1)]
Links = Annotated[NDArray[np.void], writes(LINK, 1)]


class SparseTable(QTable):
    def __init__(self, options: TableOptions, sight: Sight, narrower: Sequence[QTable]) -> None:
        super().__init__(options, sight)
        self._narrower = narrower[-1] if narrower else None
        self._widenings = len(narrower)
        self._relative = options.brief.relative
        self._budget = options.brief.memory_limit - sum(table.memory for table in narrower)
        capacity = min(max(self._budget, 0) // ENTRY_BYTES, 2**30) + MAX_COPIES + 1
        self._row_index, self._entry_index = KeyIndex(capacity), KeyIndex(capacity)
        self._rows = np.zeros(capacity, ROW)
        self.best_values = np.zeros(capacity, np.float32)
        self.best_actions = np.zeros(capacity, np.uint8)
        self._ceilings = np.zeros(capacity, np.float32)
        """For each row, a value that no entry but its best exceeds. It only spares searches."""
        self._links = np.zeros(capacity, LINK)
        self.entries = np.zeros(capacity, ENTRY)

    @staticmethod
    def size(rows: int, width: int) -> int:
        """The bytes that it takes once everything has been visited."""
        return rows * (ROW_BYTES + width * ENTRY_BYTES)

    @property
    def memory(self) -> int:
        return self._row_index.count * ROW_BYTES + self._entry_index.count * ENTRY_BYTES

    def _can_grow(self, copies: int) -> bool:
        self.full = self.full or self.memory + copies * max(ROW_BYTES, ENTRY_BYTES) > self._budget
        return not self.full

    def rows(self, view: View, grow: bool) -> Indices:
        keys, first_new = state_keys(view, self.sight, self._relative), self._row_index.count
        if grow and self._can_grow(view.copies):
            rows = self._row_index.add(keys)
        else:
            rows = self._row_index.find(keys)
            absent = np.flatnonzero(rows == ABSENT)
            rows[absent] = np.arange(first_new, first_new + len(absent))  # until the next call
        if len(new := np.flatnonzero(rows >= first_new)):
            self._inherit_rows(rows[new], view.select(new))
        return rows

    def _inherit_rows(self, rows: Indices, view: View) -> None:
        values, actions = np.zeros(len(rows), np.float32), np.zeros(len(rows), np.uint8)
        if narrower := self._narrower:
            sources = narrower.rows(view, grow=False)
            values, actions = narrower.best_value(sources), narrower.best_action(sources)
        self.best_values[rows] = self._rows["inherited_value"][rows] = values
        self.best_actions[rows] = self._rows["inherited_action"][rows] = actions
        self._rows["inheriting"][rows] = True

    def _visit(self, rows: Indices, view: View, joint: Joint) -> Indices:
        if not self._can_grow(view.copies):
            return rows[:0]
        first_new = self._entry_index.count
        visited = self._entry_index.add(entry_keys(view, joint, self.sight, self._relative))
        if len(new := np.flatnonzero(visited >= first_new)):
            if self._narrower:
                inherited = self._narrower.project(view.select(new), joint.select(new))
                self.options.limit_confidence(inherited, self._widenings)
                self.entries[visited[new]] = inherited
            _link(new, rows, visited, joint.actions[0], self._rows, self._links, self.entries)
        return visited

    @property
    def entries_in_use(self) -> Entries:
        return self.entries[: self._entry_index.count]

    def _refresh_best(self, moved: Indices) -> None:
        bests = self.best_values, self.best_actions, self._ceilings
        _refresh(moved, self._rows, self._links, self.entries, *bests, bool(self._narrower))

    def _tried(self) -> tuple[Indices, Actions, Floats]:
        links = self._links[1 : self._entry_index.count]
        return links["row"], links["own_action"], self.entries_in_use["value"][1:]

    def project(self, view: View, joint: Joint) -> Entries:
        found = self._entry_index.find(entry_keys(view, joint, self.sight, self._relative))
        entries = self.entries[found]
        if self._narrower and len(absent := np.flatnonzero(found == ABSENT)):
            entries[absent] = self._narrower.project(view.select(absent), joint.select(absent))
        return entries

    def value_change(self) -> float | None:
        if not self._narrower:
            return None
        used = slice(1, self._row_index.count)
        change = self.best_values[used] - self._rows["inherited_value"][used]
        return float(np.abs(change).max(initial=0))

    def save(self) -> Arrays:
        rows, entries = slice(self._row_index.count), slice(self._entry_index.count)
        return {
            "sight": np.array(astuple(self.sight)),
            "row_keys": self._row_index.keys,
            "rows": self._rows[rows],
            "best_values": self.best_values[rows],
            "best_actions": self.best_actions[rows],
            "entry_keys": self._entry_index.keys,
            "entries": self.entries[entries],
            "links": self._links[entries],
        }

    @classmethod
    def restored(cls, options: TableOptions, saved: Arrays, narrower: Sequence[QTable]) -> Self:
        table = cls(options, Sight(*saved["sight"].tolist()), narrower)
        table._row_index.add(saved["row_keys"])
        table._entry_index.add(saved["entry_keys"])
        for name, array in table.save().items():
            if name in ("rows", "best_values", "best_actions", "entries", "links"):
                array[:] = saved[name]
        table._ceilings[: table._row_index.count] = np.inf
        return table


@kernel
def _link(
    copies: Integers,
    row_numbers: Indices,
    visited: Indices,
    own_actions: Actions,
    rows: Rows,
    links: Links,
    entries: Entries,
) -> None:
    """Put each new entry at the head of its row's list."""
    for copy in copies:
        row, number = rows[row_numbers[copy]], visited[copy]
        if number > row["newest_entry"]:  # Several copies can bring the same new entry.
            links[number]["row"] = row_numbers[copy]
            links[number]["older_entry"] = row["newest_entry"]
            links[number]["own_action"] = own_actions[copy]
            row["newest_entry"] = number
            if entries[number]["value"] >= row["inherited_value"]:
                row["inheriting"] = False


@kernel
def _refresh(
    moved: Indices,
    rows: Rows,
    links: Links,
    entries: Entries,
    best_values: Annotated[NDArray[np.float32], writes(np.float32, 1)],
    best_actions: Annotated[NDArray[np.uint8], writes(np.uint8, 1)],
    ceilings: Annotated[NDArray[np.float32], writes(np.float32, 1)],
    widened: bool,
) -> None:
    """Search a row's list only if its best may have changed, and only once.

    Ties go to the oldest entry. But until it learns better, a widened table acts as it did before.
    """
    for entry in moved:
        number, value = links[entry]["row"], entries[entry]["value"]
        best = rows[number]["best_entry"]
        if entry == best and (value >= best_values[number] or value > ceilings[number]):
            best_values[number] = value
        elif entry == best or best == ABSENT:
            rows[number]["stale"] = True
        else:
            ceilings[number] = larger(ceilings[number], value)
    for entry in moved:  # Only now is each row's best value final.
        number = links[entry]["row"]
        if entries[entry]["value"] >= best_values[number] and entry != rows[number]["best_entry"]:
            rows[number]["stale"] = True
    for changed in moved:
        number = links[changed]["row"]
        row = rows[number]
        if not row["stale"]:
            continue
        best_value = row["inherited_value"] if row["inheriting"] else np.float32(-np.inf)
        best, entry, as_before = np.uint32(ABSENT), row["newest_entry"], False
        second = np.float32(-np.inf)
        while entry != ABSENT:
            value = entries[entry]["value"]
            second = larger(second, min(value, best_value))
            if value > best_value or (value == best_value and not as_before):
                best, best_value = entry, value
                same_action = links[entry]["own_action"] == row["inherited_action"]
                as_before = widened and same_action and value == row["inherited_value"]
            entry = links[entry]["older_entry"]
        row["best_entry"], row["stale"] = best, False
        best_values[number], ceilings[number] = best_value, second
        best_actions[number] = links[best]["own_action"] if best else row["inherited_action"]
