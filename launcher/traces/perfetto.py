"""A span of a trace as a timeline, in the Trace Event Format that Perfetto opens.

All times are the server's. So an agent's slice runs from the request being sent to its reply
being received, and includes the time on the wire.
"""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.system.files import atomically
from nearsight.trace.sql import connect, describe, rows_of, server_name

MOST_MESSAGES = 300_000
SERVER_SLICE = 2.0
"""Microseconds. The trace has only the moment of each message, but an arrow needs a slice."""

Row = dict[str, Any]


class Slice(NamedTuple):
    track: int
    start: float
    length: float


def export(run: RunFolder, file: Path, first: int, until: int) -> dict[str, Any]:
    agents = describe(run.trace_folder)["agents"]
    with connect(run.trace_folder) as database:
        rows = rows_of(
            database,
            """SELECT * FROM messages WHERE round IN (
                SELECT round FROM messages
                WHERE tick >= $first AND tick < $until AND kind <> 'letter'
            ) AND tick >= $first ORDER BY time LIMIT $most""",
            first=first,
            until=until,
            most=MOST_MESSAGES + 1,
        )
    if not rows:
        raise BadInput("The trace has no messages on those ticks.")
    if len(rows) > MOST_MESSAGES:
        raise BadInput(f"Those ticks have over {MOST_MESSAGES:,} messages. Choose fewer --ticks.")
    events = list(_Timeline([server_name(agents), *agents]).events(rows))
    try:
        with atomically(file) as out:
            out.write(json.dumps({"traceEvents": events}, separators=(",", ":")).encode())
    except OSError as error:
        raise BadInput(f"Cannot write {file}: {error.strerror}") from None
    arrows = Counter(event["cat"] for event in events if event["ph"] == "s")
    return {"file": str(file), "messages": arrows["message"], "letters": arrows["letter"]}


class _Timeline:
    def __init__(self, names: list[str]) -> None:
        self._server = names[0]
        self._tracks = {name: track for track, name in enumerate(names, start=1)}
        self._free_from = defaultdict[int, float](float)
        self._arrows = itertools.count(1)

    def events(self, rows: list[Row]) -> Iterator[Row]:
        for name, track in self._tracks.items():
            for key, args in ("name", {"name": name}), ("sort_index", {"sort_index": track}):
                yield {"ph": "M", "name": f"thread_{key}", "pid": 1, "tid": track, "args": args}
        messages = [row for row in rows if row["kind"] != "letter"]
        replies = {(row["round"], row["sender"]): row for row in messages}
        answering: dict[tuple[int, str], Slice] = {}
        for row in messages:
            on_server = self._place(self._server, 1e6 * row["time"], 0)
            sent = row["sender"] == self._server
            agent = row["receiver"] if sent else row["sender"]
            yield _slice(on_server, f"{row['kind']} {'to' if sent else 'from'} {agent}", row)
            if sent:
                reply = replies.get((row["round"], agent), row | {"kind": "no reply"})
                work = answering[row["round"], agent] = self._place(
                    agent, on_server.start, 1e6 * reply["time"]
                )
                yield _slice(work, f"{row['kind']} → {reply['kind']}", row)
                yield from self._arrow("message", on_server, work)
            else:
                yield from self._arrow("message", answering[row["round"], agent], on_server)
        yield from self._letters(rows, answering)

    def _letters(self, rows: list[Row], answering: dict[tuple[int, str], Slice]) -> Iterator[Row]:
        """A letter that is late arrives in the same round of mail, of a later tick."""
        rounds = defaultdict[tuple[int, int], list[int]](list)
        place: dict[int, int] = {}
        for row in rows:
            if row["sender"] == self._server and row["round"] not in place:
                place[row["round"]] = len(of_tick := rounds[row["batch"], row["tick"]])
                of_tick.append(row["round"])
        for row in rows:
            if row["kind"] == "letter" and row["delivered"] + row["late"]:
                posted = rounds[row["batch"], row["tick"]][place[row["round"]] - 1]
                ends = (posted, row["sender"]), (row["round"], row["receiver"])
                yield from self._arrow("letter", *(answering[end] for end in ends))

    def _place(self, name: str, start: float, end: float) -> Slice:
        """Slices on a track may not overlap, and an agent takes its two batches in turn."""
        track = self._tracks[name]
        begins = round(max(start, self._free_from[track]), 3)
        length = round(max(end - begins, SERVER_SLICE), 3)
        self._free_from[track] = begins + length + 0.01
        return Slice(track, begins, length)

    def _arrow(self, kind: str, source: Slice, target: Slice) -> Iterator[Row]:
        """Each end binds to the slice that encloses its time, and the start must come first."""
        shared = {"cat": kind, "name": kind, "id": next(self._arrows), "pid": 1}
        yield shared | {"ph": "s", "tid": source.track, "ts": source.start + 0.1}
        yield shared | {
            "ph": "f",
            "bp": "e",
            "tid": target.track,
            "ts": target.start + target.length - 0.1,
        }


def _slice(where: Slice, name: str, row: Row) -> Row:
    args = {key: row[key] for key in ("tick", "round", "batch", "bytes")}
    times = {"ts": where.start, "dur": where.length}
    return {
        "ph": "X",
        "name": name,
        "cat": row["phase"],
        "pid": 1,
        "tid": where.track,
        "args": args,
    } | times
