"""The PettingZoo adapter gives the right value or a refusal, whatever the environment does."""

from pathlib import Path

import pytest

import nearsight
from nearsight.errors import BadInput, RunFailed

from support.running import PLUGINS, cli, in_this_process, sets, train

FIVE_TICKS = 4.0951


def on(env):
    return (
        f"world.name=pettingzoo world.env={PLUGINS}/faulty_envs.py:{env} world.topology=line "
        "view.distance=0 view.reward=own training.steps=1000 training.copies=4 "
        "training.episode_ticks=10 evaluation.episodes=8 evaluation.copies=4 cluster.workers=1"
    )


@pytest.mark.parametrize("env", ["Plain", "ShiftsAction", "NestedMask", "ArrayReward"])
def test_it_earns_a_reward_on_each_tick(env):
    assert train(Path("run"), on(env))["value"] == pytest.approx(FIVE_TICKS)


@pytest.mark.parametrize(
    "learner", ["pja", "independent", "pairwise", "dvf", "max-plus", "actor-critic", "random"]
)
def test_an_empty_mask_is_a_wait_for_every_learner(learner):
    summary = train(Path("run"), f"{on('Waits')} learner.name={learner}")
    assert summary["value"] == pytest.approx(FIVE_TICKS)


@pytest.mark.parametrize("learner", ["pja", "independent", "pairwise"])
def test_the_action_before_a_truncation_is_learned(learner):
    summary = train(Path("run"), f"{on('PaysOnTheLastTick')} learner.name={learner}")
    assert summary["value"] == pytest.approx(0.9**4)


def test_each_environment_gets_its_own_options():
    summary = train(Path("run"), f"{on('PopsConfig')} world.options.config.pay=3")
    assert nearsight.open_run("run").settings["world"]["options"] == {"config": {"pay": 3}}
    assert summary["value"] == in_this_process("evaluate", "run")["value"]
    assert summary["value"] == pytest.approx(3 * FIVE_TICKS)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("EndsWithAll", "'__all__', which is not one of its possible_agents"),
        ("BoardMask", "looks like a board"),
        ("LogitMask", "other than 0 and 1"),
        ("OldReset", r"reset must return \(observations, infos\)"),
        ("OldStep", "step must return"),
        ("Vanishes", "b left env.agents"),
        ("VectorReward", "not one number"),
        ("NanReward", "not one number"),
        ("ShortObservation", "not in MultiDiscrete"),
        ("Unobserved", "has no observation"),
        ("shared", "the same environment twice"),
    ],
)
def test_what_breaks_the_contract_is_refused_in_words(env, cause):
    with pytest.raises((RunFailed, BadInput), match=cause) as refusal:
        train(Path("run"), on(env))
    assert "Traceback" not in str(refusal.value)


def test_every_environment_is_closed_once_and_before_the_answer():
    done = cli("run", *sets(on("NeedsClose")), "--json", "--in-process")
    assert done.stderr.count("closed") == 4
    assert "closed" not in done.stdout


def test_global_generators_follow_the_seed():
    first, again, other = (
        train(Path(name), f"{on('GlobalRandom')} seed={seed}")
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    assert (first["digest"], first["value"]) == (again["digest"], again["value"])
    assert first["value"] != other["value"]
    assert first["value_ci95"][0] < first["value"], "the copies must not share their draws"
