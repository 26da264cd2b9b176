"""Hubs, real numbers and outside environments, with default settings. It takes about 30 minutes."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import networkx as nx

from benchmarks.measure import measure, table
from benchmarks.rivals import OPTIMUM, peer

EXAMPLES = Path(__file__).parents[1] / "examples"
UNTRAINED = 'learner={name="random"} training.steps=0'


def _over_seeds(settings: str, figure: str = "value") -> list[str]:
    runs = [measure(f"{settings} seed={seed}") for seed in range(5)]
    values = sorted(run.summary[figure] for run in runs)
    seconds, memory = max(run.seconds for run in runs), max(run.peak_mb for run in runs)
    return [
        f"{values[2]:.4f} ({values[0]:.4f} to {values[-1]:.4f})",
        f"{seconds:.0f}",
        f"{memory:.0f}",
    ]


def hubs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        nx.write_edgelist(nx.karate_club_graph(), file := f"{folder}/karate.txt", data=False)
        rows = (
            [name, *_over_seeds(f"learner.name={name} world.graph={file}")]
            for name in ("pja", "ppo")
        )
        table(["On karate", "Median value (range)", "Most seconds", "Most MB"], rows)


def ring() -> None:
    row = ["ppo", *_over_seeds("learner.name=ppo", "share_of_optimum")]
    table(["On the ring of 4", "Median share (range)", "Most seconds", "Most MB"], [row])


def speed() -> None:
    few, many = (measure(f"learner.name=ppo world.agents={agents}") for agents in (8, 16))
    print(f"Ring of 8: {few.rate / 1e6:.2f} M agent-steps a second")
    print(f"Each further agent: {(many.peak_mb - few.peak_mb) / 8:.0f} MB\n")


def beside_jax() -> None:
    """Double the steps until 3 seeds reach 98%. Both take 28 episodes, and evaluate on 16,384."""

    def ours(steps: int, copies: int, seed: int) -> tuple[float, float, float]:
        sizes = f"training.steps={steps} training.copies={copies} evaluation.episodes=16384"
        found = measure(f"learner.name=ppo world.agents=8 {sizes} seed={seed}", memory=False)
        return found.rate, found.summary["value"], found.seconds

    def rows() -> Iterator[list[str]]:
        for name, trial in ("Nearsight", ours), ("JAX", lambda *run: peer("jax_ppo", [], *run)):
            for copies in (256 << doublings for doublings in range(5)):
                found = []
                for seed in range(3):
                    if (result := trial(1400 * copies, copies, seed))[1] < 0.98 * OPTIMUM:
                        break
                    found.append(result)
                else:
                    rate, _, seconds = map(statistics.median, zip(*found, strict=True))
                    yield [name, f"{1400 * copies:,}", f"{rate / 1e6:.2f}", f"{seconds:.1f}"]
                    break

    table(["", "Steps to 98%", "M agent-steps a second", "Seconds from the command"], rows())


def platoon() -> None:
    def rows() -> Iterator[list[str]]:
        for scenario in ("catch-up", "slow-down"):
            for learner in ("constant", "ppo"):
                run = measure(
                    f"world.name=platoon world.scenario={scenario} learner.name={learner}"
                )
                score, crashes = run.summary["results"].values()
                yield [scenario, learner, f"{score:.2f}", f"{crashes:.0%}", f"{run.seconds:.0f}"]

    table(["Scenario", "Learner", "Score", "Crashes", "Seconds"], rows())


def traffic() -> None:
    controls = {name: f"{UNTRAINED} world.options.control={name}" for name in ("fixed", "greedy")}
    rows = []
    for name, settings in (controls | {"ppo": ""}).items():
        run = measure(settings, file=EXAMPLES / "traffic" / "cologne8.toml")
        low, high = run.summary["results_ci95"]["delay"]
        delay = f"{run.summary['results']['delay']:.1f} ({low:.1f} to {high:.1f})"
        rows.append([name, delay, f"{run.seconds:.0f}"])
    table(["Control", "Delay of a trip, s", "Seconds"], rows)


def workers() -> None:
    """Pursuit at its published size."""
    size = "world.options={max_cycles=25} world.grid=[16,16]"
    settings = f"{size} training.steps=12000 evaluation.episodes=2 cluster.workers="
    file = EXAMPLES / "pettingzoo_envs" / "pursuit.toml"
    pairs = [[measure(f"{settings}{count}", file=file) for count in (1, 2)] for _ in range(3)]
    print(f"Two workers / one: {statistics.median(two.rate / one.rate for one, two in pairs):.2f}")


def main(*parts: str) -> None:
    for part in (hubs, ring, speed, beside_jax, platoon, traffic, workers):
        if not parts or part.__name__ in parts:
            part()
