"""Real states and actions, and agents that differ, through every part that carries them."""

from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import nearsight
from nearsight.errors import BadInput

from support.running import PLUGINS, cli, cli_json, in_this_process, plan_for, sets, train

AIM = f"{PLUGINS}/reals.py:Aim"
RANDOM = f"world.name={AIM} learner.name=random training.steps=64 training.copies=8"


def test_the_trace_holds_what_each_agent_saw_and_did():
    settings = sets(f"{RANDOM} evaluation.episodes=4096 trace.payloads=all")
    summary = cli_json("run", *settings, "--out", "run")
    # A uniform shot on [-2, 6] misses a uniform target on [0, 4] by 13/6 on average.
    assert summary["value"] == pytest.approx((2 * (1 - 13 / 6) + 0.5) / 3, abs=0.04)
    assert summary["bits_per_decision"]["sight"] == pytest.approx((32 + 2 + 32) / 3)
    assert in_this_process("trace", "audit", "run")["passed"]
    assert in_this_process("trace", "replay", "run", "--agent", "left")["passed"]
    run = nearsight.open_run("run")
    truth, views = (
        run.trace("truth").query("agent == 'middle'"),
        run.trace("views").query("seen == 'middle'"),
    )
    both = views.merge(truth, on=["tick", "copy"])
    assert len(both) == 3 * len(truth) and (both["target_x"] == both["target_y"]).all()
    assert (
        run.trace("truth").query("agent == 'left'")["last_action_0"].dropna().between(-2, 6).all()
    )
    assert "target" in cli("trace", "show", "run", "--ticks", "1").stdout
    in_this_process("report", "run")
    assert "target" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    "learner", ["pja", "independent", "pairwise", "dvf", "max-plus", "actor-critic", "poem"]
)
@pytest.mark.parametrize("world", [AIM, "platoon"])
def test_tabular_learners_name_ppo(learner, world):
    with pytest.raises(BadInput, match='"ppo"'):
        plan_for(f"world.name={world} learner.name={learner}")


def test_the_checker_and_parallel_env():
    nearsight.check_world(AIM)
    env = nearsight.parallel_env(settings={"world.name": AIM})
    parallel_api_test(env, num_cycles=4)
    seen, _ = env.reset(seed=0)
    shot = (seen["left"]["states"][1, 0] - 1000) / 50
    actions = {"left": [shot], "middle": int(seen["middle"]["states"][1, 1]), "right": [shot, 0]}
    rewards = env.step({name: np.array(each) for name, each in actions.items()})[1]
    assert rewards == pytest.approx({"left": 1, "middle": 1, "right": 1}, abs=1e-4)


@pytest.mark.parametrize(
    ("scenario", "action", "score", "crashes"),
    [
        ("catch-up", 0, -419.67, 0),
        ("catch-up", 3, -78.24, 0),
        ("slow-down", 0, -2636.50, 1),
        ("slow-down", 3, -478.12, 0),
    ],
)
def test_platoons_constant_actions(scenario, action, score, crashes):
    world = f"world.name=platoon world.scenario={scenario} trace.enabled=false"
    summary = train(Path("run"), f"{world} learner.name=constant learner.action={action}")
    assert summary["results"] == pytest.approx({"score": score, "crashes": crashes}, abs=0.005)
