"""Reads the logs that a server appends, in blocks of bounded size.

After a recovery the server logs a rewind, which undoes every earlier entry from that round on.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearsight.trace import format as tf

NEVER = 2**62
BLOCK_ROWS = 2**16
BLOCK_BYTES = 2**22

Logs = Mapping[int, Path]
"""By the start of the server that wrote each, oldest first."""
Block = dict[str, NDArray[Any]]


class Rewinds:
    def __init__(self, rounds: list[int]) -> None:
        self._limits = np.minimum.accumulate([NEVER, *reversed(rounds)])[::-1]
        self.earliest = int(self._limits[0])

    def limit(self, rewinds_passed: Any) -> Any:
        """An entry stands if its round is below this."""
        return self._limits[rewinds_passed]


def find_logs(folder: Path, suffix: str) -> Logs:
    return {int(path.stem): path for path in sorted(folder.glob(f"[0-9]*[0-9]{suffix}"))}


def message_blocks(logs: Logs) -> tuple[Rewinds, Iterator[Block]]:
    rewind = tf.KINDS.index("rewind")
    rounds = (rows["round"][rows["kind"] == rewind].tolist() for _, rows in _rows(logs))
    rewinds = Rewinds([each for part in rounds for each in part])

    def blocks() -> Iterator[Block]:
        passed = 0
        for start, rows in _rows(logs):
            is_rewind = rows["kind"] == rewind
            kept = ~is_rewind & (rows["round"] < rewinds.limit(passed + np.cumsum(is_rewind)))
            passed += int(is_rewind.sum())
            columns = {name: rows[name][kept] for name in tf.ROW.names or ()}
            yield columns | {"start": np.full(np.count_nonzero(kept), start, np.int32)}

    return rewinds, blocks()


def _rows(logs: Logs) -> Iterator[tuple[int, NDArray[np.void]]]:
    for start, path in logs.items():
        count = path.stat().st_size // tf.ROW.itemsize  # A crash can leave part of a row.
        for first in range(0, max(count, 1), BLOCK_ROWS):
            size = min(BLOCK_ROWS, count - first)
            yield start, np.fromfile(path, tf.ROW, size, offset=first * tf.ROW.itemsize)


class _Record(NamedTuple):
    round: int
    tick: int
    record: bytes
    start: int


def content_blocks(logs: Logs) -> tuple[Rewinds, Iterator[Block]]:
    rewinds = Rewinds([each.round for each in _records(logs) if each.tick == tf.REWIND])

    def blocks() -> Iterator[Block]:
        passed, size, records = 0, 0, []
        for each in _records(logs):
            if each.tick == tf.REWIND:
                passed += 1
            elif each.round < rewinds.limit(passed):
                records.append(each)
                if (size := size + len(each.record)) > BLOCK_BYTES:
                    yield _as_block(records)
                    size, records = 0, []
        yield _as_block(records)

    return rewinds, blocks()


def _records(logs: Logs) -> Iterator[_Record]:
    for start, path in logs.items():
        left = path.stat().st_size
        with path.open("rb") as file:
            while (left := left - tf.RECORD.size) >= 0:
                number, tick, length = tf.RECORD.unpack(file.read(tf.RECORD.size))
                # A crash can leave part of a record at the end, and a power cut zeros.
                if tick != tf.REWIND and not 0 < length <= left:
                    break
                yield _Record(number, tick, file.read(length), start)
                left -= length


def _as_block(records: list[_Record]) -> Block:
    kinds = {"round": np.int64, "tick": np.int64, "record": object, "start": np.int32}
    return {name: np.array([getattr(r, name) for r in records], kinds[name]) for name in kinds}
