"""How evenly training is spread over threads, which bounds what more cores can gain."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measure import NEARSIGHT, sets, table
from nearsight.run_folder import RunFolder

CORES = 16
RUNS = {
    "highway, 8,192 copies": "world.name=highway training.steps=8e6 training.copies=8192",
    "highway, 65,536 copies": "world.name=highway training.steps=2e7 training.copies=65536",
    "ring of 32": "world.agents=32 training.steps=2.5e7 training.copies=131072",
    "platoon, ppo": "world.name=platoon learner.name=ppo training.steps=3e5",
}


def seconds_by_thread(launcher: psutil.Process) -> dict[int, float]:
    found = {}
    with contextlib.suppress(psutil.Error):
        for process in [launcher, *launcher.children(recursive=True)]:
            found |= {each.id: each.user_time + each.system_time for each in process.threads()}
    return found


def shares(settings: str) -> tuple[float, float]:
    """The shares of all CPU time during training: the server's main thread's, and the largest."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*NEARSIGHT, "run", *sets(settings), "--out", "run"]
        run = psutil.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        status, samples = RunFolder(Path(folder) / "run").status_file, []
        while run.poll() is None:
            if status.exists() and '"Training' in status.read_text():
                samples.append(seconds_by_thread(run))
            time.sleep(0.05)
        if run.returncode:
            raise RuntimeError(f"{settings} exited with {run.returncode}")
    # The status lags by up to half a second, so the last samples may be of the evaluation.
    first, last = samples[0], samples[len(samples) * 3 // 4]
    used = {thread: seconds - first.get(thread, 0) for thread, seconds in last.items()}
    return used[run.pid] / sum(used.values()), max(used.values()) / sum(used.values())


def row(name: str, settings: str) -> list[str]:
    alone, _ = shares(f"{settings} cluster.workers=1")
    server, busiest = shares(f"{settings} cluster.workers=8")
    return [
        name,
        f"{alone:.0%}",
        f"{server:.0%}",
        f"{busiest:.0%}",
        f"{min(1 / busiest, CORES):.1f}",
    ]


def main() -> None:
    header = (
        "Server, 1 worker",
        "Server, 8 workers",
        "Busiest thread",
        f"Most gain on {CORES} cores",
    )
    table(["Run", *header], (row(*each) for each in RUNS.items()))
