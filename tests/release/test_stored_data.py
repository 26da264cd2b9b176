"""Run folders, a sweep and a log that release 0.1 wrote still open, with every command."""

import json
import os
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import nearsight
from nearsight.trace.rounds import recorded_rounds

from support.running import ROOT, cli, cli_json, in_this_process, sets

RELEASE = ROOT / "tests" / "release"
LEARNERS = ["pja", "independent", "pairwise", "dvf", "max-plus", "actor-critic", "poem"]
LEARNERS += ["controller", "rule", "random"]
WITH_EVERY_COPY = [*LEARNERS, "sparse", "search", "offline", "graph", "plug-ins"]
RUNS = [*WITH_EVERY_COPY, "highway", "wireless", "rescue"]
# These draw no random numbers of their own, or draw them as the release did.
SAME_CHOICES = ["controller", "rule"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(RELEASE / "stored_data.tar.xz") as packed:
        packed.extractall(folder, filter="data")
    written_in = json.loads((folder / "written.json").read_text())["in"]
    settings = folder / "plug-ins" / "experiment.toml"
    settings.write_text(settings.read_text().replace(written_in, str(RELEASE)))
    return folder


@pytest.fixture
def stored(archive):
    return lambda name: nearsight.open_run(shutil.copytree(archive / name, name), trust_code=True)


def test_its_plug_ins_need_trust_once(archive):
    shutil.copytree(archive / "plug-ins", "run")
    with mock.patch.dict(os.environ, XDG_DATA_HOME=str(Path("data").absolute())):
        assert "--trust-code" in cli("evaluate", "run", "--in-process", expect=2).stderr
        assert cli_json("evaluate", "run", "--trust-code")["confined"]
        assert not cli_json("resume", "run")["confined"]


@pytest.mark.parametrize("name", RUNS)
def test_its_policies_earn_the_same_and_can_train_on(name, stored):
    before = (stored_run := stored(name)).summary
    # The worlds' random numbers have changed since, so two estimates of one value are compared.
    now = in_this_process("evaluate", name, *sets("evaluation.episodes=512"))
    episodes_then = stored_run.settings["evaluation"]["episodes"]
    error_then = np.diff(now["value_ci95"])[0] / 4 * np.sqrt(512 / episodes_then)
    assert now["value"] == pytest.approx(before["value"], abs=3.5 * error_then + 1e-6)
    assert in_this_process("resume", name)["digest"] == before["digest"]
    longer = in_this_process("resume", name, *sets(f"training.steps={before['steps'] + 160}"))
    assert longer["steps"] > before["steps"] == longer["resumed_from_step"]
    assert in_this_process("trace", "audit", name)["passed"]


@pytest.mark.parametrize("name", ["pja", "independent", "pairwise", "dvf", "sparse", "graph"])
def test_its_policies_still_choose_the_actions_that_its_trace_holds(name, stored):
    run = stored(name)
    rounds = [each for each in recorded_rounds(run.trace_folder) if each.phase == "evaluation"]
    policy, acted = run.policy(0), [each for each in rounds if 0 in each.chosen]
    assert len(acted) >= 15
    for each in acted:
        assert (policy._actions(each.views[0]) == each.chosen[0]).all()


@pytest.mark.parametrize("name", RUNS)
def test_its_experiment_file_runs(name, stored):
    run = stored(name)
    again = in_this_process(
        "run", run.settings_file, *sets("trace.enabled=false search.narrow=false")
    )
    assert again["agents"] == run.summary["agents"]
    assert again["steps"] == run.summary["steps"] or name == "search"


@pytest.mark.parametrize("name", RUNS)
def test_its_trace_and_policies_can_be_read(name, stored):
    run = stored(name)
    messages = in_this_process("trace", "summary", name)["messages"]
    assert messages == len(run.trace()) > 0
    assert in_this_process("trace", "show", name, "--ticks", "0:")["lines"]
    assert run.policy(0).learner.brief.id == 0


@pytest.mark.parametrize("name", SAME_CHOICES)
def test_it_replays(name, stored):
    agent = stored(name).trace("truth")["agent"][0]
    assert in_this_process("trace", "replay", name, "--agent", agent)["passed"]


@pytest.mark.parametrize("name", ["pja", "pairwise", "max-plus"])
def test_the_replay_of_a_changed_learner_says_so(name, stored):
    stored(name)
    with pytest.raises(nearsight.RunFailed, match="Another build made this run"):
        in_this_process("trace", "replay", name, "--agent", "0")


@pytest.mark.parametrize("name", ["search", "graph", "highway", "offline"])
def test_it_has_a_report(name, stored):
    value = stored(name).summary["value"]
    assert f"{value:.4g}" in in_this_process("report", name)["answer"]


def test_an_unfinished_run_is_read_and_then_finished(stored):
    whole, _ = stored("pja"), stored("unfinished")
    query = "SELECT count(*) AS seen FROM views"
    assert in_this_process("trace", "sql", "unfinished", query)["rows"][0]["seen"] > 0
    finished = in_this_process("resume", "unfinished")
    assert 0 < finished["resumed_from_step"] < finished["steps"]
    assert finished["steps"] == whole.summary["steps"]
    assert in_this_process("trace", "audit", "unfinished")["passed"]


def test_controllers_and_logs_come_out_and_go_in(stored, archive):
    stored("controller"), stored("poem")
    in_this_process("logs", "controller", "--out", "logs.npz")
    with np.load("logs.npz") as ours, np.load(archive / "logs.npz") as theirs:
        assert sorted(ours) == sorted(theirs)
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    by_hand = (0.8 + 0.8**3) * (0.64 * 10 - 0.36 * 4)
    assert in_this_process("controllers", "value", "controller")["value"] == pytest.approx(by_hand)
    in_this_process("controllers", "export", "poem", "--out", "poem.toml")
    in_this_process("controllers", "draw", "poem", "--out", "poem.dot")
    assert "[[controller]]" in Path("poem.toml").read_text()
    offline = stored("offline")
    again = in_this_process("run", offline.settings_file)
    assert again["value"] == pytest.approx(offline.summary["value"])


def test_a_sweep_is_reported_and_running_it_again_keeps_the_old_cells(archive):
    shutil.copytree(archive / "sweep", "sweep")
    assert "Distance 1 suffices" in in_this_process("report", "sweep")["answer"]
    settings = sets(json.loads((archive / "written.json").read_text())["sweep"])
    again = in_this_process(
        "sweep", "--out=sweep", "--vary=view.distance=0,1", "--seeds=2", *settings
    )
    assert (again["cells"], again["ran"]) == (4, 4), "a cell belongs to one version"
    assert len(list(Path("sweep/cells").glob("*/summary.json"))) == 8
