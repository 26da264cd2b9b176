"""PPO learns known answers, and repeats to the bit."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import nearsight
from agent.neural.returns import lambda_returns
from launcher.experiments.given import parse_overrides

from support.running import (
    PLUGINS,
    ROOT,
    cli_json,
    in_this_process,
    needs_torch,
    resume,
    sets,
    train,
)

needs_torch()

PPO = "learner.name=ppo learner.minibatches=4 evaluation.episodes=256"
AIM = f"world.name={PLUGINS}/reals.py:Aim {PPO} training.copies=128 training.steps=25000"


def test_returns_by_hand():
    """The copies: ordinary, terminated, truncated, a macro-action, and one that is cut off."""
    deciding = np.array([[1, 1, 1, 1, 1], [1, 0, 0, 0, 1], [1, 0, 0, 1, 0]], bool)
    views = [SimpleNamespace(deciding=row) for row in deciding]
    shared = {"reward": np.ones(5), "discount": np.array([0.5, 0, 0.5, 0.5, 0.5])}
    outcomes = [
        SimpleNamespace(view=views[1], truncated=np.arange(5) == 2, **shared),
        SimpleNamespace(view=views[2], truncated=None, **shared),
    ]
    values = np.repeat([[0], [4], [10]], 5, axis=1).astype(np.float32)
    returns, usable = lambda_returns(views, outcomes, values, trace=0.5)
    assert returns[0].tolist() == [1 + (4 + 6) / 2 / 2, 1, 1 + 4 / 2, 1 + 6 / 2, 1 + 4 / 2]
    assert usable.astype(int).tolist() == [[1, 1, 1, 1, 1], [1, 0, 0, 0, 0]]


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_real_states_and_actions_at_any_scale(scale):
    summary = train(Path("run"), f"{AIM} world.scale={scale} learner.learning_rate=0.01")
    assert 0.85 < summary["value"] / scale <= 1  # Blind agents can earn 1/6.


def test_an_extension_goes_on_learning():
    short = train(Path("run"), f"{AIM} training.steps=3000")
    assert resume(Path("run"), training__steps=40000)["value"] > short["value_ci95"][1]


def test_a_copy_of_its_file_runs_confined_and_replays():
    shutil.copy(ROOT / "agent/learners/ppo.py", "my_ppo.py")
    settings = f"{AIM} training.steps=2000 trace.payloads=all seed=0"
    copied = cli_json("run", *sets(f"{settings} learner.name=my_ppo.py:PPO"), "--out", "copied")
    assert copied["digest"] == train(Path("run"), settings)["digest"]
    assert in_this_process("trace", "replay", "run", "--agent", "right")["passed"]
    assert set(nearsight.open_run("run").logged["name"]) == {"entropy", "value loss"}


def test_a_restored_search_goes_on_from_the_same_bits_and_finds_the_reach():
    world = "world.name=lookout world.agents=4 world.reach=1 view.reward=own"
    sizes = "training.steps=8000 training.copies=64 training.episode_ticks=10"
    summary = train(Path("run"), f"{world} {PPO} {sizes} view.distance=auto")
    assert (summary["distance"], summary["value"]) == (1, pytest.approx(2, abs=0.01))
    assert resume(Path("run"))["digest"] == summary["digest"]


def test_widening_leaves_the_policy_unchanged():
    still = "learner.learning_rate=1e-30 learner.greedy=false view.distance=auto"
    summary = train(Path("run"), f"{PPO} {still} training.steps=200 training.copies=20")
    assert len({each["value"] for each in summary["distances"]}) == 1 < len(summary["distances"])


@pytest.mark.parametrize(
    "world",
    [
        "world.name=highway view.distance=3",
        "world.name=rescue",
        "world.topology=star world.agents=5 view.miss=0.3",
        f"world.name={PLUGINS}/reals.py:Aim",
    ],
)
def test_it_keeps_the_learners_contract(world):
    nearsight.check_learner("ppo", parse_overrides([*world.split(), "learner.minibatches=2"]))


def test_masks_and_every_way_to_end():
    world = f"world.name=pettingzoo world.env={PLUGINS}/corridor.py:Corridor world.topology=line"
    sizes = "training.steps=2000 evaluation.episodes=4 view.distance=0 world.discount=0.5"
    summary = train(Path("run"), f"{world} {PPO} {sizes}")
    assert summary["value"] == pytest.approx((3 + 3 + 1.75) / 3)


def test_agents_learn_messages_by_mail():
    speaker = f"learner.name={ROOT}/examples/learned_messages.py:Speaker"
    settings = f"world.name=lookout world.agents=3 {speaker} training.steps=20000"
    settings += " evaluation.episodes=1024"
    assert train(Path("run"), settings)["value"] == pytest.approx(2, abs=0.01)
    assert train(Path("mute"), f"{settings} mail.budget=0")["value"] < 1.05


def test_remembered_choices_are_those_of_the_network(monkeypatch):
    settings = f"{PPO} world.topology=star world.agents=6 training.steps=20000 training.copies=50"
    monkeypatch.setattr("agent.neural.memo.MOST_VIEWS", 300)  # Leaves have fewer, and the hub more.
    remembered = train(Path("one"), settings)["value"]
    monkeypatch.setattr("agent.learners.ppo.memoised", lambda policy, brief: policy)
    assert train(Path("other"), settings)["value"] == remembered
