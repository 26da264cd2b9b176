"""Worlds and learners from users' files and packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nearsight
from nearsight.errors import BadInput, RunFailed

from support.running import ROOT, SMALL, cli, cli_json, plan_for, sets, train

WORLD = (ROOT / "examples/own_world.py").read_text()
LEARNER = (ROOT / "examples/own_learner.py").read_text()
COMPILED = """
import numba, numpy
from nearsight import Learner

@numba.njit(cache=True)
def zeros(count):
    return numpy.zeros(count, numpy.uint8)

class Idle(Learner):
    async def play(self, episode):
        while not episode.over:
            await episode.act(zeros(episode.view.copies))
"""


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_plugins_get_settings_traces_and_checkpoints_in_real_processes():
    write("my work/agent.py", "import sibling_of_agent\nprint('loaded')\n" + LEARNER)
    write("my work/sibling_of_agent.py", "")
    write("site/village_package/__init__.py", "")
    write("site/village_package/worlds.py", WORLD)
    write(
        "my work/e.toml",
        '[world]\nname = "village_package.worlds:Epidemic"\nvillages = 3\n'
        '[learner]\nname = "agent.py:LinearSarsa"\nstep = 0.3',
    )
    installed = {"env": os.environ | {"PYTHONPATH": str(Path("site").resolve())}}
    summary = cli_json("run", "my work/e.toml", *sets(SMALL), "--out", "run", **installed)
    assert summary["agents"] == 3
    assert len(nearsight.open_run("run").trace("views")) > 100
    again = cli_json("evaluate", "../run", "--in-process", cwd="site", **installed)
    assert again["value"] == summary["value"]


def test_a_learners_exception_shows_its_traceback_and_names_the_agent():
    fault = "        assert self.brief.id != 2, 'out of ideas'\n"
    write(
        "faulty.py",
        LEARNER.replace("        view = episode.view\n", fault + "        view = episode.view\n"),
    )
    errors = cli("run", *sets(f"{SMALL} learner.name=faulty.py:LinearSarsa"), expect=1).stderr
    last_words = errors.rpartition("nearsight: ")[2]
    assert last_words.startswith("Agent 2 ")
    assert 'faulty.py", line' in last_words
    assert "AssertionError: out of ideas" in last_words


def test_a_worlds_exception_shows_its_own_traceback():
    write(
        "leaky.py", WORLD.replace("        exposed =", "        open('absent')\n        exposed =")
    )
    with pytest.raises(RunFailed, match="On tick 0, the world Epidemic failed") as failure:
        train(Path("run"), f"{SMALL} world.name=leaky.py:Epidemic")
    assert str(failure.value).count('File "') == 1
    assert "open('absent')" in str(failure.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import os\n1 / 0", r'(?s)broken.py", line 2.*ZeroDivisionError'),
        ("def f(:", r'(?s)broken.py", line 1.*SyntaxError'),
        ("import not_installed_here", "No module named 'not_installed_here'"),
        ("raise SystemExit(0)", "SystemExit"),
        ("from agent import helper", "Another module is also called agent"),
    ],
)
def test_a_file_that_fails_to_load_fails_each_time(text, cause):
    write("broken.py", text)
    write("agent.py", "helper = 1")
    for _ in range(2):
        with pytest.raises(RunFailed, match=cause) as failure:
            plan_for("world.name=broken.py:World")
        assert "importlib" not in str(failure.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("world.name=absent.py:Epidemic", "There is no file .*absent.py"),
        ("world.name=mine.py", 'as in "mine.py:Name"'),
        ("world.name=mine.py:epidemic", r"Did you mean Epidemic\?"),
        ("learner.name=mine.py:Epidemic", "no subclass of Learner"),
        ("world.name=mine.py:Unfinished", "must define __init__, reset, step"),
        ("world.name=absent.worlds:Epidemic", "Cannot import absent.worlds.*Install it"),
        ("world.name=mine.py:Epidemic world.vilages=3", r"Did you mean world.villages\?"),
        ("world.name=mine.py:Epidemic world.spread=2", "world.spread = 2: should be less"),
    ],
)
def test_wrong_names_and_settings_are_explained(settings, cause):
    write("mine.py", WORLD + "\nclass Unfinished(World): ...")
    with pytest.raises(BadInput, match=cause):
        plan_for(settings)


def test_files_with_the_same_name_stay_apart():
    write("one/twin.py", WORLD)
    write("two/twin.py", WORLD.replace("Field(6", "Field(4"))
    plans = [plan_for(f"world.name={folder}/twin.py:Epidemic") for folder in ("one", "two", "one")]
    assert [len(plan.layout.agents) for plan in plans] == [6, 4, 6]


def test_a_numba_cache_serves_the_users_own_scripts_and_survives_a_move():
    write("here/quick.py", COMPILED)
    train(Path("run"), "learner.name=here/quick.py:Idle training.steps=0 evaluation.episodes=2")
    shutil.move("here", "there")
    script = "import quick; quick.zeros(2); assert quick.zeros.stats.cache_hits"
    subprocess.run([sys.executable, "-c", script], cwd="there", check=True)


NUMPY_EVERYWHERE = """
import networkx as nx
import numpy as np
from nearsight import Layout, Learner, State, Variable, World
from nearsight.learner import Measures

class Still(World):
    def __init__(self, settings):
        names, flag = np.array(["a", "b"]), Variable("flag", np.int64(2), wraps=1)
        bounds, graph = (False, np.float32(1)), nx.path_graph(2)
        self.layout = Layout(
            list(names), (flag,), [tuple(names)] * 2, np.float64(0.5), bounds, graph, np.int64(60)
        )

    def reset(self, copies, rng):
        return State(np.zeros((2, 1, copies), np.uint8))

    def step(self, state, actions, rng):
        return state, actions

class Keen(Learner):
    async def play(self, episode):
        while not episode.over:
            await episode.act(np.ones(episode.view.copies, int))

    def measure(self):
        return Measures(np.int64(8), np.float64(0.25))
"""


def test_plug_ins_may_hand_over_numpys_numbers_and_strings():
    Path("loose.py").write_text(NUMPY_EVERYWHERE)
    names = "world.name=loose.py:Still learner.name=loose.py:Keen"
    summary = train(Path("run"), f"{names} training.steps=100 evaluation.episodes=2")
    assert summary["value"] == pytest.approx(2, abs=1e-3) and summary["memory_bytes"] == 16
