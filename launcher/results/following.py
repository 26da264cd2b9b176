"""Follows a run from its status file, wherever its agents are."""

import datetime
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from launcher.results.printing import text_table
from nearsight.run_folder import RunFolder
from nearsight.status import Status

POLL_SECONDS, LINE_SECONDS = 0.5, 5
AGENTS_SHOWN = 16
AGENT_COLUMNS = "agent", "host", "state", "reply time", "restarts"
SILENT_SECONDS = 10


def status_of(run: RunFolder) -> Status:
    if (status := Status.read(run.status_file)) is None:
        if not run.summary_file.exists():
            return Status(state="running" if _age(run) < SILENT_SECONDS else "stopped")
        return Status(state="finished", stage="Finished", progress=1, value=run.summary["value"])
    if status.state != "running" or (age := _age(run)) <= SILENT_SECONDS:
        return status
    if age > run.settings["cluster"]["timeout"] + SILENT_SECONDS:
        return status.model_copy(update={"state": "stopped", "error": "Its server is gone."})
    return status.model_copy(update={"stage": f"No word from the server for {age:.0f} s"})


def _age(run: RunFolder) -> float:
    newest = run.status_file if run.status_file.exists() else run.manifest_file
    return time.time() - newest.stat().st_mtime


def follow(run: RunFolder) -> Status:
    """Show the run until it ends."""
    console, due = Console(), 0.0
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for status in _statuses(run):
            if console.is_terminal:
                live.update(display(status), refresh=True)
            elif time.monotonic() >= due and status.state == "running":
                console.print(Text(time.strftime("%H:%M:%S")), display(status))
                due = time.monotonic() + LINE_SECONDS
    console.print(display(status))
    return status


def _statuses(run: RunFolder) -> Iterator[Status]:
    while (status := status_of(run)).state == "running":
        yield status
        time.sleep(POLL_SECONDS)
    yield status


def headline(status: Status) -> str:
    parts = [f"{status.stage}: {status.progress:.0%} done", f"{status.steps:,} steps"]
    if status.seconds_left is not None:
        parts.append(f"about {datetime.timedelta(seconds=round(status.seconds_left))} left")
    if status.value is not None:
        parts.append(f"value {status.value:.4f} ({status.value_is})")
    ended = f" The run {status.state}. {status.error}" * (status.state in ("failed", "stopped"))
    return f"{', '.join(parts)}.{ended}"


def agent_rows(status: Status) -> list[tuple[object, ...]]:
    return [
        (each.name, each.host, each.state, _milliseconds(each.reply_seconds), each.restarts)
        for each in status.agents[:AGENTS_SHOWN]
    ]


def display(status: Status) -> RenderableType:
    parts: list[RenderableType] = [Text(headline(status))]
    if status.agents:
        parts.append(text_table(AGENT_COLUMNS, agent_rows(status)))
    if (more := len(status.agents) - AGENTS_SHOWN) > 0:
        parts.append(Text(f"and {more} quicker ones"))
    return Group(*parts)


def _milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{1000 * seconds:.1f} ms"
