"""Times what the release did not have, from the command, each on a small and a large input.

Further arguments, such as `--host ada`, add runs on other hosts.
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator

from benchmarks.measure import NEARSIGHT, sets, table

PLATOON = "world.name=platoon learner.name=random training.steps=3e6 world.agents"
LOOKOUT = "world.name=lookout world.reach=2 view.distance=2 view.prune=true seed=0 world.agents"


def commands(hosts: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    for agents in (4, 16):
        ring, folder = sets(f"world.agents={agents}"), f"ring-{agents}"
        yield f"A ring of {agents}", ["run", *ring, "--out", folder]
        yield "`explain` on it", ["explain", folder]
        if hosts:
            yield "The same run through ssh", ["run", *ring, *hosts]
            yield "The same with `--tunnel`", ["run", *ring, *hosts, "--tunnel"]
    for cars in (8, 32):
        yield f"Real values: `random` on a platoon of {cars}", ["run", *sets(f"{PLATOON}={cars}")]
    for agents in (6, 16):
        yield f"Pruning on `lookout` with {agents} agents", ["run", *sets(f"{LOOKOUT}={agents}")]


def rows(hosts: tuple[str, ...]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in commands(hosts):
            began = time.perf_counter()
            subprocess.run([*NEARSIGHT, *arguments], cwd=folder, check=True, capture_output=True)
            yield [name, f"{time.perf_counter() - began:.1f}"]


def main(*hosts: str) -> None:
    table(["Command", "Seconds"], rows(hosts))
