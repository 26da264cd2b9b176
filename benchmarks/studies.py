"""What a sweep adds to each cell, and how long a report on a very long trace takes."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from launcher.clusters.in_process import InProcess
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.experiments.planning import make_plan
from launcher.runs import lifecycle
from nearsight.run_folder import RunFolder
from nearsight.trace.sql import connect

CELLS = 100
MESSAGES = 10_000_000
TINY = ["training.steps=1000", "training.copies=100", "evaluation.episodes=16"]
CHATTY = [
    *("world.agents=64", "learner.name=random", "evaluation.episodes=2"),
    *("training.steps=600", "training.copies=1"),
]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def command(*arguments: object) -> Cost:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, before = time.perf_counter(), used()
    line = [sys.executable, "-P", "-m", "launcher.cli", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)
    return Cost(time.perf_counter() - began, used() - before)


def sweep_overhead(folder: Path) -> None:
    sets = [part for setting in TINY for part in ("--set", setting)]
    alone = command("run", "--out", folder / "alone", *sets)
    swept = command("sweep", "--out", folder / "sweep", "--seeds", CELLS, "--workers", 1, *sets)
    print(
        f"A sweep of {CELLS} tiny cells, one at a time: {swept.seconds / CELLS:.2f} s a cell "
        f"({swept.cpu_seconds / CELLS:.2f} s of CPU), run included. That is "
        f"{swept.cpu_seconds / CELLS / alone.cpu_seconds:.2f} of the CPU of one nearsight run."
    )


def lengthen(trace: Path) -> int:
    """Repeat a real trace end to end, which is far quicker than running for as long."""
    with connect(trace) as database:
        totals = "SELECT sum(count), max(tick) + 1, max(round) + 1 FROM messages"
        [(count, ticks, rounds)] = database.sql(totals).fetchall()
        repeats = MESSAGES // count + 1
        for table in ("messages", "contents"):
            shifted = f"tick + {ticks} * {{0}} AS tick, round + {rounds} * {{0}} AS round"
            parts = (f"SELECT * REPLACE ({shifted.format(n)}) FROM {table}" for n in range(repeats))
            longer = database.sql(" UNION ALL ".join(parts))
            longer.write_parquet(str(trace / "longer"), compression="zstd")
            (trace / "longer").replace(trace / f"{table}.parquet")
    return int(count * repeats)


def long_report(folder: Path) -> None:
    run, plan = (
        RunFolder(folder / "chatty"),
        make_plan(GivenSettings.read(None, parse_overrides(CHATTY))),
    )
    lifecycle.start(plan, run.folder, InProcess(), lambda server: None)
    messages = lengthen(run.trace_folder)
    cost = command("report", run.folder)
    print(
        f"A report on {messages:,} messages: {cost.seconds:.1f} s ({cost.cpu_seconds:.1f} s of "
        f"CPU), {(run.folder / 'report.html').stat().st_size / 1e6:.1f} MB."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sweep_overhead(Path(folder))
        long_report(Path(folder))


if __name__ == "__main__":
    main()
