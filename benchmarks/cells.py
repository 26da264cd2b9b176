"""Every learner and world, each way of starting a run, and small and large teams.

Each cell runs in this version and then in the release, which is taken from the git history.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import measure, table
from benchmarks.release import ROOT, check_out_release

# Two agents are paid when both name a hidden bit, of which each gets a noisy hint.
HINTS = """agents: 2
discount: 0.9
values: reward
states: 2
start:
uniform
actions:
2
2
observations:
2
2
T: * :
identity
O: * : 0 :
0.64 0.16 0.16 0.04
O: * : 1 :
0.04 0.16 0.16 0.64
R: 0 0 : 0 : * : * : 1
R: 1 1 : 1 : * : * : 1
"""

CELLS = [
    ("default", "", "command"),
    ("default, first run after installing", "", "cold"),
    ("default, from Python", "", "python"),
    ("default, encrypted TCP", "", "tcp"),
    ("8 agents", "world.agents=8", "command"),
    ("32 agents", "world.agents=32", "command"),
    ("256 agents", "world.agents=256 training.steps=12e6", "command"),
    (
        "256 agents, 65,536 copies",
        "world.agents=256 training.steps=12e6 training.copies=65536",
        "command",
    ),
    ("256 agents, 20,000 steps", "world.agents=256 training.steps=2e4", "command"),
    ("one copy", "training.steps=1e4 training.copies=1", "command"),
    ("one copy, 32 agents", "world.agents=32 training.steps=2e3 training.copies=1", "command"),
    ("sparse table", "learner.table=sparse", "command"),
    ("noisy sight", "view.miss=0.2 training.steps=2e7", "command"),
    ("independent", "learner.name=independent", "command"),
    ("pairwise", "learner.name=pairwise", "command"),
    ("dvf", "learner.name=dvf", "command"),
    ("max-plus", "learner.name=max-plus", "command"),
    ("actor-critic", "learner.name=actor-critic", "command"),
    ("random", "learner.name=random training.steps=5e7", "command"),
    ("rule", "learner.name=rule training.steps=5e7", "command"),
    ("lookout", "world.name=lookout", "command"),
    ("highway, pja", "world.name=highway", "command"),
    ("highway, pairwise", "world.name=highway learner.name=pairwise view.distance=3", "command"),
    ("wireless, pairwise", "world.name=wireless learner.name=pairwise", "command"),
    (
        "rescue, poem",
        "world.name=rescue learner.name=poem training.restarts=1 training.steps=1e6",
        "command",
    ),
    (
        "dpomdp, poem",
        "world.name=dpomdp world.file={hints} learner.name=poem training.restarts=1",
        "command",
    ),
    (
        "rescue, controller",
        "world.name=rescue learner.name=controller learner.file={examples}/controllers/rescue.toml "
        "training.steps=1e7",
        "command",
    ),
    (
        "pettingzoo, independent",
        "world.name=pettingzoo world.env=pettingzoo.classic.rps.rps:parallel_env "
        "world.topology=line learner.name=independent",
        "command",
    ),
]


def rows(only: list[str]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        (hints := Path(folder) / "hints.dpomdp").write_text(HINTS)
        release = check_out_release(Path(folder) / "release")
        for name, settings, through in CELLS:
            if not only or any(word in name for word in only):
                settings = settings.format(hints=hints, examples=ROOT / "examples")
                now, then = (measure(settings, through, checkout=each) for each in (None, release))
                yield [
                    name,
                    f"{now.rate / 1e6:.3g}",
                    f"{now.rate / then.rate:.2f}",
                    f"{now.seconds:.1f}",
                    f"{then.seconds / now.seconds:.2f}",
                    f"{now.summary['value']:.4g} / {then.summary['value']:.4g}",
                    f"{now.peak_mb:.0f}",
                ]


def main(*only: str) -> None:
    rate, time = ("M agent-steps a second", "× release"), ("Seconds in all", "× as fast")
    table(["Cell", *rate, *time, "Value / release's", "Peak MB"], rows(list(only)))
