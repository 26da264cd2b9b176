"""Shows on standard error how a job is going."""

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from environment_server.server import Server
from launcher.clusters.cluster import Watch
from launcher.clusters.completion import Completion, stage_of
from launcher.clusters.stopping import stoppable

log = logging.getLogger(__name__)

LINE_EVERY = 10.0
SHOW_CURSOR = "\x1b[?25h"


@contextlib.contextmanager
def watching(timed: bool = True) -> Iterator[Watch]:
    """`timed` is whether a world that takes longer than `cluster.timeout` ends the process."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Starting", total=1.001)
    last_line, line_due, completion = "", 0.0, Completion()

    def watch(server: Server[Any]) -> None:
        nonlocal last_line, line_due
        stop_if_asked()
        doing, share = stage_of(server), completion.update(server)
        bar.update(task, description=doing, completed=share)
        if bar.disable and (doing != last_line or time.monotonic() > line_due):
            log.info("%s [%3.0f%%] %s", time.strftime("%H:%M:%S"), 100 * share, doing)
            last_line, line_due = doing, time.monotonic() + LINE_EVERY

    restore = f"\n{SHOW_CURSOR}" if console.is_terminal else ""
    with stoppable(timed, 2, lambda text: f"{restore}nearsight: {text}\n") as stop_if_asked, bar:
        yield watch
