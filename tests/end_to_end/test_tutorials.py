"""The tutorials' examples do what their pages say. test_pettingzoo.py runs that page's."""

import runpy
from pathlib import Path

import nbclient
import nbformat
import pytest

from launcher.clusters.in_process import InProcess
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from launcher.runs import lifecycle

from support.running import ROOT

EXAMPLES = ROOT / "examples"


def run_example(name, settings):
    plan = make_plan(GivenSettings.read(EXAMPLES / name, {"seed": 0, **settings}))
    return lifecycle.start(plan, Path("run"), InProcess(), lambda server: None)


@pytest.mark.parametrize("script", ["own_world.py", "own_learner.py"])
def test_the_examples_pass_their_own_checks(script):
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")


def test_villages_need_to_see_one_hop():
    small = {"training.steps": 200_000, "training.copies": 512, "evaluation.episodes": 1024}
    summary = run_example("own_world.toml", small)
    blind, one_hop, *_ = summary["distances"]
    assert summary["distance"] == 1
    assert one_hop["value"] > 2 * blind["value"]


def test_the_learner_comes_near_the_exact_optimum():
    assert run_example("own_learner.toml", {})["share_of_optimum"] > 0.9


def test_the_notebook_runs_and_finds_what_it_says():
    notebook = nbformat.read(EXAMPLES / "study_a_trace.ipynb", as_version=4)
    findings = """
assert len(both) > 1000 and agreement == 1
assert sightings.loc["0", "2"] == 0 < sightings.loc["0", "1"]
assert reboots.loc["dead", "idle"] > reboots.loc["good", "loaded"]
"""
    notebook.cells.append(nbformat.v4.new_code_cell(findings))
    nbclient.execute(notebook, cwd=".", timeout=200)
