"""Outside environments in worker processes, and those written for Gymnasium."""

import importlib.util
import re
import subprocess
from pathlib import Path

import psutil
import pytest

from nearsight.errors import BadInput, RunFailed

from support.processes import alive
from support.running import (
    NEARSIGHT,
    PLUGINS,
    ROOT,
    cli_json,
    in_this_process,
    needs_torch,
    sets,
    train,
    wait_until,
)

SIZES = "training.copies=3 evaluation.episodes=3 evaluation.copies=3"
ONE_PER_PROCESS = (
    f"world.name=pettingzoo world.env={PLUGINS}/reals.py:OnePerProcess {SIZES} "
    f"world.links={PLUGINS}/reals.py:links learner.name=random training.steps=30"
)
ALONE = f"{ONE_PER_PROCESS} world.isolate=true training.copies=2 evaluation.copies=2"


def test_the_number_of_workers_changes_nothing():
    world = f"world.name=pettingzoo world.env={PLUGINS}/faulty_envs.py:GlobalRandom"
    settings = f"{world} world.topology=line {SIZES} training.steps=300"
    one, two = (train(Path(str(n)), f"{settings} cluster.workers={n}") for n in (1, 2))
    assert (one["digest"], one["value"]) == (two["digest"], two["value"])


def test_an_environment_can_have_a_process_to_itself():
    summary = train(Path("run"), f'{ALONE} world.results=["ticks"] world.discount=0.01')
    assert summary["results"] == {"ticks": 5}
    shared = train(Path("shared"), f'{ONE_PER_PROCESS} world.results=["ticks"]')
    assert shared["results"] != summary["results"]
    running = (each.cmdline() for each in psutil.Process().children() if alive(each))
    assert not [command for command in running if command[-1].endswith("petting_zoo.worker")]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("dies", "runs the environment exited with 7"),
        ("raises", "(?s)reals.py.*ZeroDivisionError"),
        ("rewards", "Gymnasium's contract: its rewards have 3 parts for 2 agents"),
    ],
)
def test_a_workers_failure_is_named(fault, cause):
    with pytest.raises(RunFailed, match=cause):
        train(Path("run"), f"{ALONE} world.options.fault={fault}")


def test_a_worker_that_hangs_ends_with_the_run():
    settings = sets(f"{ALONE} world.options.fault=hangs cluster.timeout=8")
    done = subprocess.run([*NEARSIGHT, "run", *settings], capture_output=True, text=True)
    assert done.returncode == 1 and "step did not return" in done.stderr
    workers = [int(pid) for pid in re.findall(r"hanging as\s*(\d+)", done.stderr)]
    assert workers
    wait_until(
        lambda: not any(alive(each) for each in psutil.process_iter() if each.pid in workers), 10
    )


@pytest.mark.parametrize("env", ["lbforaging:Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"])
def test_gymnasium_ids(env):
    settings = f"world.name=pettingzoo world.topology=complete {SIZES} learner.name=random"
    settings += " training.steps=60"
    assert train(Path("run"), f"{settings} world.env={env}")["agents"] == 2
    with pytest.raises(BadInput, match=r"world\.env"):
        train(Path("wrong"), f"{settings} world.env={env.replace('-', 'x-', 1)}")


@pytest.mark.parametrize("example", ["spread_discrete", "spread_real", "foraging"])
def test_the_examples_with_networks_run(example):
    needs_torch()
    file = ROOT / "examples" / "pettingzoo_envs" / f"{example}.toml"
    settings = sets(f"{SIZES} training.steps=150 cluster.workers=1")
    assert in_this_process("run", file, *settings)["steps"] >= 150


@pytest.mark.skipif(not importlib.util.find_spec("libsumo"), reason="needs sumo-rl and libsumo")
@pytest.mark.long
def test_cologne8_has_its_signals_and_the_delay_of_fixed_timing():
    settings = 'learner={name="random"} training.steps=0 world.options.control=fixed'
    file = ROOT / "examples" / "traffic" / "cologne8.toml"
    summary = cli_json("run", file, *sets(f"{settings} evaluation.episodes=2"))
    assert summary["agents"] == 8
    assert 40 < summary["results"]["delay"] < 64  # RESCO, with another SUMO, gives 63.8 s.
