"""Keeps a run's status file and its server's log up to date."""

import contextlib
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

from environment_server.server import Server, events
from environment_server.training.journal import Evaluation, Training
from launcher.clusters.cluster import Watch
from launcher.clusters.completion import Completion, stage_of
from nearsight.errors import Interrupted
from nearsight.run_folder import RunFolder
from nearsight.status import AgentStatus, Status
from nearsight.system.files import open_to_append

WRITE_SECONDS, LATE_SECONDS = 0.5, 1
MOST_REFUSALS_A_MINUTE = 60
STATES = get_args(AgentStatus.model_fields["state"].annotation)


@contextlib.contextmanager
def monitored(run: RunFolder, watch: Watch) -> Iterator[Watch]:
    writer = _StatusWriter(run)

    def watch_and_write(server: Server[Any]) -> None:
        watch(server)
        writer.update(server)

    with _events_logged(run):
        try:
            writer.write()
            yield watch_and_write
        except BaseException as error:
            stopped = isinstance(error, Interrupted | KeyboardInterrupt)
            writer.end("stopped" if stopped else "failed", str(error).partition("\n")[0])
            raise
        writer.end("finished")


class _StatusWriter:
    def __init__(self, run: RunFolder) -> None:
        self._run, self._status, self._completion = run, Status(), Completion()
        self._due = 0.0
        self._first: tuple[float, float] | None = None
        """The time and the share done when work began, from which the time left is judged."""

    def update(self, server: Server[Any]) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due, share, left = now + WRITE_SECONDS, self._completion.update(server), None
        if server.stages.activity != "Starting":
            began, done_then = self._first = self._first or (now, share)
            left = (now - began) * (1 - share) / (share - done_then) if share > done_then else None
        self._status = Status(
            stage=stage_of(server),
            progress=share,
            seconds_left=left,
            steps=server.stages.journal.steps,
            agents=_agents(server),
            **_latest_value(server),
        )
        self.write()

    def end(self, state: str, error: str = "") -> None:
        events.info("The run %s. %s", state, error)
        ending: dict[str, Any] = {"state": state, "error": error, "seconds_left": None}
        if state == "finished":
            ending |= {name: self._run.summary[name] for name in ("value", "steps")}
            ending |= {"stage": "Finished", "progress": 1, "value_is": "evaluated", "agents": []}
        self._status = self._status.model_copy(update=ending)
        self.write()

    def write(self) -> None:
        """With no fsync, as it would slow the run, and the next one soon follows."""
        partial = self._run.status_file.with_suffix(".partial")
        with contextlib.suppress(OSError):  # A full disk should be reported by what needs it.
            partial.unlink(missing_ok=True)
            with partial.open("x", encoding="utf-8") as file:
                file.write(self._status.model_dump_json())
            partial.replace(self._run.status_file)


def _latest_value(server: Server[Any]) -> dict[str, Any]:
    for record in reversed(server.stages.journal.records):
        if isinstance(record, Evaluation) and record.blocks:
            return {"value": record.value}
        if isinstance(record, Training) and record.curve:
            point = record.curve[-1]
            return {"value": point.total_return / point.episodes, "value_is": "with exploration"}
    return {}


def _agents(server: Server[Any]) -> list[AgentStatus]:
    awaited, busy = set(server.awaited), "late" if server.seconds_idle > LATE_SECONDS else "working"
    agents = [
        AgentStatus.model_validate(
            {
                "name": session.name,
                "host": session.host or session.peer,
                "state": "absent" if not session.address else busy if agent in awaited else "ready",
                "reply_seconds": server.reply_seconds.get(agent),
                "restarts": len(session.past_incarnations),
            }
        )
        for agent, session in enumerate(server.sessions)
    ]
    return sorted(agents, key=lambda x: (min(STATES.index(x.state), 2), -(x.reply_seconds or 0)))


@contextlib.contextmanager
def _events_logged(run: RunFolder) -> Iterator[None]:
    refusals = Counter[int]()

    def within_the_limit(record: logging.LogRecord) -> bool:
        """Anyone who can reach the port can be refused, and must not fill the disk."""
        if not record.msg.startswith("Refused"):
            return True
        refusals[minute := int(record.created // 60)] += 1
        return refusals[minute] <= MOST_REFUSALS_A_MINUTE

    with os.fdopen(open_to_append(run.logs_folder / "server.log"), "a", encoding="utf-8") as file:
        handler = logging.StreamHandler(file)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        handler.addFilter(within_the_limit)
        events.setLevel(logging.INFO)
        events.addHandler(handler)
        try:
            yield
        finally:
            events.removeHandler(handler)
