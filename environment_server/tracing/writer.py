"""The files that a trace is appended to. Past their limit they shed contents, and then rows."""

import json
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, NamedTuple

from environment_server.plan import Plan
from nearsight.protocol.wire import plain
from nearsight.system.files import atomically, open_to_append
from nearsight.trace import format as tf

FLUSH_SECONDS = 0.25
KIND_CODES = {kind: code for code, kind in enumerate(tf.KINDS)}

Copies = tuple[int, int, int, int]
"""How many of a message's copies were delivered, lost, late and refused."""


class Delivery(NamedTuple):
    """What became of a letter."""

    tick: int
    sender: int
    receiver: int
    bytes: int
    """As delivered."""
    copies: Copies


class TraceWriter:
    def __init__(self, folder: Path, start: int, plan: Plan) -> None:
        """`start` counts the servers that have run. Each has its own files."""
        folder.mkdir(exist_ok=True)
        self._description_file = folder / tf.DESCRIPTION
        if not self._description_file.exists():
            self._describe(_description(plan))
        self._description = json.loads(self._description_file.read_bytes())
        self._began: float = self._description["began"]
        self._limit = plan.experiment.trace.limit_mb * 2**20
        self._size = sum(path.stat().st_size for path in folder.iterdir())
        self._rows = _open_log(folder / f"{start:04}{tf.ROWS_LOG}")
        self._contents = _open_log(folder / f"{start:04}{tf.CONTENTS_LOG}")
        self._totals: dict[tuple[int, int, int, int], list[int]] = {}
        self._flush_due = 0.0

    @property
    def keeps_contents(self) -> bool:
        return self._description["contents_dropped_from_round"] is None

    @property
    def losses(self) -> dict[str, int | None]:
        return tf.losses(self._description)

    def row(
        self, context: bytes, kind: str, sender: int, receiver: int, size: int, copies: Copies
    ) -> None:
        code = KIND_CODES[kind]
        if self._description["totals_from_round"] is None or kind == "rewind":
            now = time.time() - self._began
            row = context + tf.MESSAGE.pack(code, sender, receiver, now, size, 1, *copies)
            self._size += self._rows.write(row)
        else:
            totals = self._totals.setdefault((context[-1], code, sender, receiver), [0] * 6)
            totals[:] = map(sum, zip(totals, (size, 1, *copies), strict=True))

    def contents(self, number: int, tick: int, record: bytes) -> None:
        self._size += self._contents.write(tf.RECORD.pack(number, tick, len(record)))
        self._size += self._contents.write(record)

    def begin_round(self, number: int) -> None:
        for loss, share in (("contents_dropped_from_round", 0.5), ("totals_from_round", 1)):
            if self._size > share * self._limit and self._description[loss] is None:
                self._description[loss] = number
                self._describe(self._description)
        if time.monotonic() >= self._flush_due:
            self._rows.flush()
            self._contents.flush()
            self._flush_due = time.monotonic() + FLUSH_SECONDS

    def forget_totals(self) -> None:
        self._totals.clear()

    def commit(self, last_round: int) -> None:
        """Make all so far survive a power cut."""
        for (phase, *link), totals in self._totals.items():
            self._rows.write(tf.CONTEXT.pack(last_round, tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, phase))
            self._rows.write(tf.MESSAGE.pack(*link, time.time() - self._began, *totals))
        self._totals.clear()
        for file in (self._rows, self._contents):
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        self._rows.close()
        self._contents.close()

    def _describe(self, description: dict[str, Any]) -> None:
        with atomically(self._description_file) as file:
            file.write(json.dumps(description, default=plain).encode())


def _open_log(path: Path) -> IO[bytes]:
    return os.fdopen(open_to_append(path), "ab", 2**18)


def _description(plan: Plan) -> dict[str, Any]:
    """Enough to read and audit the trace without the world's code."""
    layout = plan.layout
    return {
        "format": tf.FORMAT,
        "began": time.time(),
        "agents": list(layout.agents),
        "variables": [asdict(variable) for variable in layout.variables],
        "actions": layout.action_names,
        "real_actions": [list(map(asdict, own)) for own in layout.real_actions],
        "links": None
        if layout.graph is None
        else [list(map(int, e)) for e in layout.graph.edges()],
        "moving": plan.neighbourhood.moving,
        "contents_dropped_from_round": None,
        "totals_from_round": None,
    }
