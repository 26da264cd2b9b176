"""The Python API."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nearsight

from support.running import ROOT, train

LOOKOUT = (
    "world.name=lookout world.agents=4 "
    "training.steps=30000 training.copies=50 evaluation.episodes=16"
)


@pytest.fixture(scope="module")
def lookout(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("lookout"), LOOKOUT)
    return nearsight.open_run(folder)


def test_importing_loads_nothing_and_every_name_exists():
    script = (
        "import nearsight, sys; nearsight.run; assert not {'numpy', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert all(getattr(nearsight, name) is not None for name in nearsight.__all__)
    assert not hasattr(nearsight, "Path")


def test_run_gives_what_the_command_line_does(lookout):
    settings = {
        "world": {"name": "lookout", "agents": np.int64(4)},
        "training.steps": 3e4,
        "training.copies": 50,
        "evaluation.episodes": 16,
        "trace.enabled": True,
        "cluster.workers": 1,
        "view.variables": (),
    }
    run = nearsight.run(settings=settings, out=Path("-é = 1"))
    assert run.folder == Path("-é = 1").absolute()
    assert run.summary["digest"] == lookout.summary["digest"]
    assert run.settings == lookout.settings


def test_errors_become_exceptions():
    with pytest.raises(nearsight.BadInput, match=r"^view.distnce: unknown key"):
        nearsight.run(settings={"view.distnce": 1})
    with pytest.raises(nearsight.BadInput, match="cannot be None"):
        nearsight.run(settings={"seed": None})
    unreachable = runpy.run_path(str(ROOT / "examples/own_world.py"))["Epidemic"]
    with pytest.raises(nearsight.BadInput, match=r"top level of a \.py file"):
        nearsight.run(settings={"world.name": unreachable})


def test_a_script_that_is_its_own_plugin_does_not_run_for_ever():
    call = '\nimport nearsight\nnearsight.run(settings={"world.name": Epidemic})\n'
    Path("script.py").write_text((ROOT / "examples/own_world.py").read_text() + call)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "BadInput" in done.stderr and 'if __name__ == "__main__"' in done.stderr


def test_curve_and_trace_are_data_frames(lookout):
    assert lookout.curve["steps"].iloc[-1] == 30000
    actions = lookout.trace().query("kind == 'act' and phase == 'training'")
    assert actions["count"].sum() == 4 * 30000 // 50
    assert set(lookout.trace("views").query("agent == '0'")["seen"]) == {"0", "1", "3"}
    with pytest.raises(nearsight.BadInput, match="Did you mean views"):
        lookout.trace("view")


def test_a_policy_is_the_known_optimum(lookout):
    table = lookout.policy("3").table()
    assert list(table) == ["3.bit", "0.bit", "2.bit", "action"]
    assert len(table.drop_duplicates()) == 8
    assert (table["action"] == "say " + table["0.bit"]).all()
    with pytest.raises(nearsight.BadInput, match="no agent 4"):
        lookout.policy(4)


def test_policies_play_in_the_runs_parallel_env(lookout):
    env = nearsight.parallel_env(lookout.settings_file)
    policies = {name: lookout.policy(name) for name in env.possible_agents}
    seen, _ = env.reset(seed=0)
    while env.agents:
        seen, rewards, *_ = env.step({name: policies[name](seen[name]) for name in env.agents})
        assert set(rewards.values()) == {1}
    for wrong in (seen["1"], seen["0"] | {"states": seen["0"]["states"] + 2}):
        with pytest.raises(nearsight.BadInput, match="not an observation of agent 0"):
            policies["0"](wrong)


def test_a_policy_with_moving_neighbours_has_no_table_but_acts():
    train(Path("run"), "world.name=highway learner.name=rule view.distance=4 evaluation.episodes=2")
    policy = nearsight.open_run("run").policy(0)
    with pytest.raises(nearsight.BadInput, match="Neighbourhoods move"):
        policy.table()
    close_behind = {
        "agents": np.array([0, 1, -1]),
        "distances": np.array([0, 1, 0]),
        "states": np.array([[2, 0, 3], [2, 1, 0], [0, 0, 0]]),
        "action_mask": np.ones(5, np.int8),
    }
    assert policy.learner.brief.actions[policy(close_behind)] == "slower"
