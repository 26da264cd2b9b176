"""The examples of release 0.1, kept unchanged in programs/, still work."""

import runpy

import nbclient
import nbformat
import pytest

import nearsight

from support.processes import serve_to_bare_agents
from support.running import ROOT, SMALL, cli_json, in_this_process, sets

PROGRAMS = ROOT / "tests" / "release" / "programs"


@pytest.mark.parametrize("script", ["own_world.py", "own_learner.py"])
def test_the_plug_ins_pass_their_own_checks(script):
    runpy.run_path(str(PROGRAMS / script), run_name="__main__")


def test_the_world_still_needs_one_hop():
    small = sets("training.steps=100000 training.copies=256 evaluation.episodes=512")
    assert in_this_process("run", PROGRAMS / "own_world.toml", *small)["distance"] == 1


def test_the_learner_runs_in_real_processes():
    summary = cli_json("run", PROGRAMS / "own_learner.toml", *sets("training.steps=100000 seed=0"))
    assert summary["share_of_optimum"] > 0.8


def test_the_relay_sees_beyond_its_view():
    settings = f"{SMALL} world.name=lookout world.reach=2 learner.name={PROGRAMS}/relay.py:Relay"
    assert cli_json("run", *sets(settings))["value"] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("name", ["pursuit", "spread"])
def test_the_pettingzoo_experiments_run(name):
    small = sets("training.steps=100 training.copies=2 evaluation.episodes=2")
    summary = in_this_process("run", PROGRAMS / "pettingzoo_envs" / f"{name}.toml", *small)
    assert summary["steps"] >= 100


def test_the_bare_agent_still_speaks_the_protocol():
    settings = f"{SMALL} world.name=lookout world.agents=2 view.reward=own"
    keys = cli_json("keys", *sets(settings))["agents"]
    summary = serve_to_bare_agents(PROGRAMS / "bare_agent.py", keys, *sets(settings))
    assert summary["value"] == pytest.approx(2, abs=1e-3)


def test_the_notebook_runs():
    notebook = nbformat.read(PROGRAMS / "study_a_trace.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert len(both) > 1000 and agreement == 1"))
    nbclient.execute(notebook, cwd=".", timeout=200)


def test_every_python_name_of_the_release_exists():
    names = (
        "NOBODY BadInput Brief Episode InputFile Layout Learner Outcome Run RunFailed Section "
        "State Variable View World check_learner check_world open_run parallel_env run"
    )
    assert set(names.split()) <= set(nearsight.__all__)
