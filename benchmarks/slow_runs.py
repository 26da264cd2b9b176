"""The release's slowest runs, timed from the command to the value that the release reaches."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import measure, table
from benchmarks.release import check_out_release

RUNS = {
    "wireless, pairwise": "world.name=wireless learner.name=pairwise",
    "highway, pja": "world.name=highway",
    "highway, pairwise": "world.name=highway learner.name=pairwise view.distance=3",
    "pairwise": "learner.name=pairwise",
    "max-plus": "learner.name=max-plus",
    "actor-critic": "learner.name=actor-critic",
    "256 agents": "world.agents=256 training.steps=2e4",
}
MOST_HALVINGS = 3


def row(settings: str, release: Path) -> list[str]:
    """Ticks are halved for as long as the value stays in or above the release's 95% interval."""
    then, usual = (measure(settings, checkout=each, memory=False) for each in (release, None))
    enough, quickest = then.summary["value_ci95"][0], usual
    training = usual.settings["training"]
    for halvings in range(1, 1 + MOST_HALVINGS):
        sizes = f"training.copies={training['copies']} training.batches={training['batches']}"
        steps = f"training.steps={training['steps'] >> halvings}"
        shorter = measure(f"{settings} {sizes} {steps}", memory=False)
        if shorter.summary["value"] < enough:
            break
        quickest = shorter
    runs = [f"{run.summary['value']:.4g} in {run.seconds:.1f} s" for run in (then, usual, quickest)]
    reached = quickest.summary["value"] >= enough
    return [*runs, f"{then.seconds / quickest.seconds:.2f}" if reached else "lower value"]


def rows(only: tuple[str, ...]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        release = check_out_release(Path(folder))
        for name, settings in RUNS.items():
            if not only or any(word in name for word in only):
                yield [name, *row(settings, release)]


def main(*only: str) -> None:
    table(["Run", "Release", "This version", "With fewer steps", "× as fast"], rows(only))
