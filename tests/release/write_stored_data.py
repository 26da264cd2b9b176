"""Writes stored_data.tar.xz. Run it with a Python that has release 0.1 (commit 0bb2e81) installed.

    python write_stored_data.py /tmp/release

The folder must be new. Run folders record the full path of a plug-in, so the tests replace it.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SMALL = (
    "training.steps=320 training.copies=16 training.episode_ticks=10 "
    "evaluation.episodes=8 trace.payloads=all"
)
RING = f"{SMALL} world.agents=3 world.discount=0.5"
RELAY = f"{SMALL} world.name=dpomdp world.file=programs/controllers/relay.dpomdp world.horizon=4"
BY_HAND = "learner.file=programs/controllers/relay.toml"
BIG_WORLD = "training.steps=80 training.copies=4 evaluation.episodes=4"
RUNS = {
    **{
        name: f"{RING} learner.name={name}"
        for name in ("pja", "independent", "pairwise", "dvf", "max-plus", "actor-critic", "rule")
    },
    "random": f"{RING} learner.name=random",
    "sparse": f"{RING} learner.table=sparse view.miss=0.2",
    "search": f"{SMALL} world.name=lookout world.agents=4 view.distance=auto",
    "poem": f"{RELAY} learner.name=poem training.restarts=2",
    "controller": f"{RELAY} learner.name=controller {BY_HAND} learner.noise=0.2 "
    "training.record=true training.steps=1600 training.copies=200",
    "offline": f"{RELAY} learner.name=poem learner.logs=logs.npz {BY_HAND} training.steps=0",
    "graph": f"{SMALL} world.graph=links.csv world.discount=0.5 learner.name=dvf mail.loss=0.3",
    "highway": f"{BIG_WORLD} world.name=highway world.agents=3 learner.name=pairwise",
    "wireless": f"{BIG_WORLD} world.name=wireless learner.name=pairwise",
    "rescue": f"{BIG_WORLD} world.name=rescue learner.name=independent",
    "plug-ins": f"{BIG_WORLD} world.name=programs/own_world.py:Epidemic world.villages=3 "
    "learner.name=programs/own_learner.py:LinearSarsa trace.payloads=all",
}
SWEEP = f"{SMALL} world.name=lookout world.agents=2 trace.payloads=one"


def nearsight(*arguments, settings=""):
    options = [f"--set={setting}" for setting in settings.split()]
    subprocess.run([sys.executable, "-m", "launcher.cli", *arguments, *options], check=True)


def write_unfinished_run():
    """The `pja` run again, stopped after its first checkpoint with its trace still in logs."""
    from launcher.experiment_file import Request

    from environment_server import steps
    from launcher import in_process, planning, runs
    from nearsight.errors import Interrupted

    def stop_after_a_checkpoint(server):
        if server.steps.checkpoint and server.steps.journal.steps:
            raise Interrupted

    steps.FIRST_CHECKPOINT_SECONDS = in_process.WATCH_SECONDS = 0
    plan = planning.make_plan(Request.read(Path("pja/experiment.toml"), {}))
    with contextlib.suppress(Interrupted):
        runs.start(plan, Path("unfinished"), in_process.InProcess(), stop_after_a_checkpoint)


def main(folder):
    shutil.copytree(HERE / "programs", folder / "programs")
    os.chdir(folder)
    Path("links.csv").write_text("source,target\nZürich,Bern\nBern,Genève\n", encoding="utf-8")
    for name, settings in RUNS.items():
        nearsight("run", "--out", name, settings=settings)
        if name == "controller":
            nearsight("logs", name, "--out", "logs.npz")
    nearsight("sweep", "--out=sweep", "--vary=view.distance=0,1", "--seeds=2", settings=SWEEP)
    write_unfinished_run()
    Path("written.json").write_text(json.dumps({"in": str(folder), "sweep": SWEEP}))
    shutil.rmtree("programs")
    with tarfile.open(HERE / "stored_data.tar.xz", "w:xz") as archive:
        archive.add(".")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
