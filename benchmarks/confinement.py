"""What confinement costs. Runs alternate, and each figure is a median."""

from pathlib import Path
from statistics import median

from benchmarks.measure import measure, table

TEAM = "training.steps=3200 training.copies=64 evaluation.episodes=2 world.discount=0.5"
CASES = {
    "The default run": ("", 15),
    "examples/own_learner.py": ("learner.name={own} training.steps=1e5 training.copies=64", 3),
    "256 agents": (f"world.agents=256 {TEAM}", 3),
}


def main() -> None:
    own = f"{Path(__file__).parents[1]}/examples/own_learner.py:LinearSarsa"
    rows = []
    for name, (settings, tries) in CASES.items():
        sides = [f"{settings.format(own=own)} cluster.confine={on}" for on in ("true", "false")]
        pairs = [[measure(side) for side in sides] for _ in range(tries)]
        rows.append([name])
        for figure in ("start_up", "seconds", "peak_mb"):
            medians = (
                median(getattr(each, figure) for each in side) for side in zip(*pairs, strict=True)
            )
            rows[-1].append(" / ".join(f"{each:.2f}" for each in medians))
    table(["Confined / not", "Start-up, s", "In all, s", "Peak MB"], rows)
