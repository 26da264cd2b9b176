"""Runs the product as users do, and measures it from outside."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from launcher.experiments.given import parse_overrides
from nearsight.run_folder import RunFolder
from nearsight.trace.sql import connect, describe

NEARSIGHT = [sys.executable, "-P", "-m", "launcher.cli"]
SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Measured:
    summary: dict[str, Any]
    settings: dict[str, Any]
    seconds: float
    """From the command to its exit."""
    start_up: float | None
    """From the command to the first view."""
    peak_mb: float
    """Proportional set size, over all processes."""
    checkpoint_share: float | None

    @property
    def rate(self) -> float:
        return float(self.summary["agent_steps_per_second"])


def sets(settings: str) -> list[str]:
    return [part for setting in settings.split() for part in ("--set", setting)]


def measure(
    settings: str,
    through: str = "command",
    delay: float = 0,
    file: Path | None = None,
    checkout: Path | None = None,
    memory: bool = True,
) -> Measured:
    """`through` is "command", "cold", "python" or "tcp". `delay` is each way, over TCP.

    `checkout` holds another version of the product, to run in place of this one. Watching `memory`
    takes about 5% of the machine, so leave it out beside a peer that is not watched.
    """
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder, environment = Path(scratch), dict(os.environ)
        environment |= {"PYTHONPATH": str(checkout)} if checkout else {}
        command = [
            *NEARSIGHT,
            "run",
            *([str(file)] if file else []),
            *sets(settings),
            "--out",
            "run",
        ]
        agents: list[subprocess.Popen[bytes]] = []
        if through == "cold":
            environment["NUMBA_CACHE_DIR"] = str(folder / "empty")
        elif through == "python":
            call = f"nearsight.run(settings={parse_overrides(settings.split())!r}, out='run')"
            command = [sys.executable, "-c", f"import nearsight; {call}"]
        elif through == "tcp":
            from benchmarks.slow_link import free_port, slow_link

            port = free_port()
            command = [*NEARSIGHT, "serve", *command[len(NEARSIGHT) + 1 :]]
            command += ["--listen", f"127.0.0.1:{port}"]
            port = stack.enter_context(slow_link(port, delay)) if delay else port
            agents = stack.enter_context(_tcp_agents(folder, settings, port, environment))

        began, peak = time.time(), 0
        with (folder / "output").open("w") as output:
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output
            )
        while memory and process.poll() is None:
            peak = max(peak, team_memory([process.pid, *(agent.pid for agent in agents)]))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        code, seconds = process.wait(), time.time() - began
        if code:
            raise RuntimeError((folder / "output").read_text())
        summary = json.loads((folder / "run" / "summary.json").read_text())
        start_up = share = None
        if (trace := folder / "run" / "trace").exists():
            first_view, saving = _timings(trace)
            start_up = describe(trace)["began"] + first_view - began
            share = saving / max(summary["training_seconds"], 1e-9)
        filled = RunFolder(folder / "run").settings
        return Measured(summary, filled, seconds, start_up, peak / 2**20, share)


def team_memory(pids: Sequence[int]) -> int:
    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
                total += process.memory_full_info().pss
    return total


def _timings(trace: Path) -> tuple[float, float]:
    """When the first view went out, and how long training stood still for checkpoints."""
    with connect(trace) as database:
        [(first_view, saving)] = database.sql(
            """WITH rounds AS (
                SELECT round, min(time) AS opened, max(time) AS closed FROM messages
                WHERE phase = 'training' GROUP BY round
            ), gaps AS (
                SELECT opened, opened - lag(closed) OVER turn AS gap,
                    round - lag(round) OVER turn AS skip
                FROM rounds WINDOW turn AS (ORDER BY round)
            )
            SELECT min(opened), coalesce(sum(gap) FILTER (skip > 1), 0) FROM gaps"""
        ).fetchall()
    return first_view or 0.0, saving


@contextlib.contextmanager
def _tcp_agents(
    folder: Path, settings: str, port: int, environment: dict[str, str]
) -> Iterator[list[subprocess.Popen[bytes]]]:
    subprocess.run(
        [*NEARSIGHT, "keys", *sets(settings)],
        cwd=folder,
        env=environment,
        check=True,
        capture_output=True,
    )
    agents = [
        subprocess.Popen(
            [*NEARSIGHT, "agent", str(key), "--server", f"127.0.0.1:{port}"],
            env=environment,
            stderr=subprocess.DEVNULL,
        )
        for key in folder.glob("keys/agent-*.key")
    ]
    try:
        yield agents
        if codes := [code for agent in agents if (code := agent.wait(30))]:
            raise RuntimeError(f"Agents exited with {codes}")
    finally:
        for agent in agents:
            agent.kill()


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time, as each can take a while."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
