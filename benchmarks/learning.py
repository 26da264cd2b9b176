"""What is learned under default settings, over many seeds. These take about 12 minutes."""

import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from environment_server.worlds.solver import Solver
from launcher.clusters.in_process import InProcess
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.experiments.planning import make_plan, make_world
from launcher.runs import lifecycle

AUTO = "view.distance=auto"
WIDENING = f"{AUTO} learner.table=sparse search.narrow=false"
TO_THREE = f"{WIDENING} search.patience=3 search.max_distance=3"


def request(settings: str) -> GivenSettings:
    return GivenSettings().with_overrides(
        parse_overrides(f"trace.enabled=false {settings}".split())
    )


def run(settings: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return lifecycle.start(
            make_plan(request(settings)), Path(folder), InProcess(), lambda _: None
        )


def default() -> None:
    shares = [run(f"seed={seed}")["share_of_optimum"] for seed in range(5)]
    print(f"Default run, 5 seeds: median {statistics.median(shares):.2%}, least {min(shares):.2%}")


def copies() -> None:
    for name, setting in (("default copies", ""), ("one copy", "training.copies=1")):
        share = run(f"training.steps=1e6 {setting}")["share_of_optimum"]
        print(f"A million steps, {name}: {share:.2%}")


def reach() -> None:
    worlds = [f"world.name=lookout world.reach={n} search.patience={max(n, 2)}" for n in range(4)]
    for world in [*worlds, "world.preset=ai-toolbox"]:
        found = Counter(run(f"{AUTO} {world} seed={seed}")["distance"] for seed in range(10))
        print(f"{world}: distances found on 10 seeds: {dict(found)}", flush=True)


def rings() -> None:
    for agents in range(4, 8):
        began = time.process_time()
        optimum = Solver(make_world(request(f"world.agents={agents}"))[0]).optimum()
        print(
            f"Ring of {agents}: optimum {optimum:.6f} in {time.process_time() - began:.1f} s of CPU"
        )
        _widening(run(f"{TO_THREE} world.agents={agents}"), optimum)


def roads() -> None:
    for lanes, length, cars in ((3, 7, 3), (5, 20, 5), (5, 20, 3), (6, 28, 4)):
        print(f"Highway {lanes} × {length}, {cars} cars")
        road = f"world.name=highway world.lanes={lanes} world.length={length} world.agents={cars}"
        _widening(run(f"{WIDENING} {road} search.patience=4 search.max_distance=4"))


def _widening(found: dict[str, Any], optimum: float | None = None) -> None:
    share = f", {found['value'] / optimum:.2%} of the optimum" if optimum else ""
    print(f"  chose {found['distance']}{share}; at 0: {found['distances'][0]['value']:.4f}")
    for tried in found["distances"][1:]:
        low, high = (gain / (tried["value"] - tried["gain"]) for gain in tried["gain_ci95"])
        print(
            f"  at {tried['distance']}: {tried['value']:.4f}, gain {low:+.2%} to {high:+.2%}",
            flush=True,
        )


def needs() -> None:
    lookout = "world.name=lookout world.reach=2 view.distance=2 view.prune=true"
    true = [[str(reader), str((reader + 2) % 8), "bit"] for reader in range(8)]
    exact = sum(run(f"{lookout} seed={seed}")["needs"] == true for seed in range(10))
    print(f"Pruning on lookout keeps exactly the true flows on {exact} of 10 seeds")


def main(*parts: str) -> None:
    for part in (default, copies, reach, rings, roads, needs):
        if not parts or part.__name__ in parts:
            part()
