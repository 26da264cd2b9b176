"""What is learned under default settings, over many seeds. These take about 6 minutes."""

import statistics
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.rivals import OPTIMUM
from launcher.clusters.in_process import InProcess
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.experiments.planning import make_plan, make_world
from launcher.runs import lifecycle

AUTO = "view.distance=auto"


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
    """Searches stop at distance 1, which is the one that longer searches choose."""
    for agents in (5, 6, 7):
        search = f"{AUTO} search.max_distance=1 world.agents={agents}"
        found = [run(f"{search} seed={seed}") for seed in range(5)]
        kept = statistics.median(each["value"] for each in found)
        widened = statistics.median(each["distances"][1]["value"] for each in found)
        shares = (
            f"{kept / OPTIMUM:.2%} of the optimum, and {widened / OPTIMUM:.2%} by widening alone"
        )
        print(f"Ring of {agents}, median of 5 seeds: {shares}", flush=True)


def blind() -> None:
    """Search the rules that read a machine's own state alone, for one machine at a time."""
    world = make_world(request(""))[0]

    def values(teams: np.ndarray, episodes: int) -> np.ndarray:
        """`teams` is [machine, team]. Bit s of a rule says whether to reboot in state s."""
        by_copy, rng = teams.repeat(episodes, axis=1), np.random.default_rng(episodes)
        state, returns = world.reset(by_copy.shape[1], rng), 0.0
        for tick in range(world.layout.ticks_until(1e-3 if teams.shape[1] > 1 else 1e-5)):
            reboots = by_copy >> (3 * state.variables[:, 0] + state.variables[:, 1]) & 1
            state, rewards = world.step(state, reboots.astype(np.uint8), rng)
            returns += world.layout.discount**tick * rewards.mean(axis=0, dtype=np.float32)
        return returns.reshape(-1, episodes).mean(axis=1)

    team = np.array([[511], [0], [511], [0]], np.uint16)  # Every other machine always reboots.
    for machine in [1, 3, 0, 2] * 2:
        teams = team.repeat(512, axis=1)
        teams[machine] = np.arange(512)
        finalists = teams[:, np.argsort(values(teams, 64))[-24:]]
        team = finalists[:, [values(finalists, 2048).argmax()]]
    print(f"Blind rules {team.ravel()} earn {values(team, 2**18)[0]:.3f} on the ring of 4")


def needs() -> None:
    lookout = "world.name=lookout world.reach=2 view.distance=2 view.prune=true"
    true = [[str(reader), str((reader + 2) % 8), "bit"] for reader in range(8)]
    exact = sum(run(f"{lookout} seed={seed}")["needs"] == true for seed in range(10))
    print(f"Pruning on lookout keeps exactly the true flows on {exact} of 10 seeds")


def main(*parts: str) -> None:
    for part in (default, copies, reach, rings, blind, needs):
        if not parts or part.__name__ in parts:
            part()
