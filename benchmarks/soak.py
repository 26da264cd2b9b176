"""Long runs with real processes: many kills, a large team, and memory over time."""

import contextlib
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import psutil

from benchmarks.measure import NEARSIGHT, measure, sets, team_memory

SOAK = "view.distance=auto training.steps=3e7 training.copies=2048 evaluation.episodes=4096"


def kills(count: int = 50) -> None:
    """Kill agents, their parent and the server at random, and compare each run's digest."""
    rng, due = random.Random(0), measure(SOAK).summary["digest"]
    killed = {"agent": 0, "parent": 0, "server": 0}
    while sum(killed.values()) < count:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "run"
            command = ["run", *sets(SOAK), "--out", str(folder)]
            while not (folder / "summary.json").exists():
                with subprocess.Popen(
                    [*NEARSIGHT, *command], stderr=DEVNULL, stdout=DEVNULL
                ) as server:
                    victim = "agent"
                    while victim == "agent" and not _ends_within(server, rng.uniform(0.5, 4)):
                        family = psutil.Process(server.pid).children(recursive=True)
                        if sum(killed.values()) < count and len(family) > 1:
                            [victim] = rng.choices(list(killed), [6, 1, 2])
                            targets = {"agent": rng.choice(family[1:]), "parent": family[0]}
                            with contextlib.suppress(psutil.NoSuchProcess):
                                targets.get(victim, server).kill()
                                killed[victim] += 1
                assert victim != "agent" or server.returncode == 0, "the run failed by itself"
                command = ["resume", str(folder)]
            digest = json.loads((folder / "summary.json").read_text())["digest"]
            assert digest == due, "the digest differs from an undisturbed run's"
            print(f"The same digest. Killed so far: {killed}", flush=True)


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def teams() -> None:
    for agents in (256, 1000):
        sizes = "training.steps=3200 training.copies=64 evaluation.episodes=2 world.discount=0.5"
        found = measure(f"world.agents={agents} {sizes}")
        print(
            f"{agents} agents: started in {found.start_up:.1f} s, done in {found.seconds:.1f} s, "
            f"{found.peak_mb / agents:.1f} MB each with the server's share.",
            flush=True,
        )


def memory(minutes: int = 10) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        command = [*NEARSIGHT, "run", *sets("training.steps=1e12 training.copies=1024")]
        with subprocess.Popen(command, cwd=scratch, stderr=DEVNULL) as run:
            try:
                for minute in range(1, minutes + 1):
                    time.sleep(60)
                    assert run.poll() is None, "the run failed"
                    print(f"Minute {minute}: {team_memory([run.pid]) / 2**20:.0f} MB", flush=True)
            finally:
                run.terminate()


def main(*parts: str) -> None:
    for part in (kills, teams, memory):
        if not parts or part.__name__ in parts:
            part()
