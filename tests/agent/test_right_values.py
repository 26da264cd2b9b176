"""Small cases with known answers, in which learning or its report once went quietly wrong."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nearsight
from environment_server.worlds.solver import Solver
from launcher.api.learner_check import _ReversedRewards
from launcher.clusters.in_process import InProcess
from launcher.runs import lifecycle
from nearsight import Learner

from support.running import PLUGINS, SMALL, cli, cli_json, plan_for, resume, sets, train

FAULTS = PLUGINS / "faults.py"
LINE = f"world.name={FAULTS}:Line"


@pytest.mark.parametrize("world", ["PaysLast", "PaysLastAndStopsDeciding"])
@pytest.mark.parametrize("learner", ["pja", "independent", "pairwise", "dvf", "max-plus", "poem"])
def test_the_step_before_a_truncation_is_learned_from(learner, world):
    settings = f"{SMALL} world.name={FAULTS}:{world} learner.name={learner} training.restarts=1"
    assert train(Path("run"), settings)["value"] == pytest.approx(0.81)


def test_actor_critic_looks_ahead_through_a_truncation():
    train(Path("run"), f"{SMALL} world.name={FAULTS}:PaysLast learner.name=actor-critic")
    assert nearsight.open_run("run").policy(0).saved["critic"].max() > 1, "one step pays only 1"


@pytest.mark.parametrize("update", ["centred", "plain"])
def test_poem_learns_from_both_batches(update):
    plan = plan_for(
        f"{SMALL} learner.name=poem learner.update={update} training.restarts=1 training.batches=2 "
        "training.copies=65 training.steps=1 training.episode_ticks=10 trace.enabled=false"
    )

    def digest(size):
        changed = replace(plan, world=_ReversedRewards(plan.world, size))
        return lifecycle.start(changed, Path(str(size)), InProcess(), lambda _: None)["digest"]

    assert len({digest(0), digest(32), digest(33)}) == 3


class Overwrites(Learner):
    total = np.zeros(1)

    async def play(self, episode):
        total = self.total
        while not episode.over:
            total = total + (await episode.act(np.zeros(episode.view.copies, int))).reward.sum()
        self.total = total

    def save(self):
        return {"total": self.total}

    def restore(self, saved):
        self.total = saved["total"]


def test_check_learner_catches_a_batch_that_overwrites_the_other():
    with pytest.raises(AssertionError, match="rewards of one make no difference"):
        nearsight.check_learner(Overwrites)


@pytest.mark.parametrize(
    ("discount", "horizon", "optimum"),
    [(0.5, 1, 1), (0.5, 3, 1.75), (1, 1, 1), (1, 1000, 1000), (0, None, 1)],
)
def test_solve_heeds_the_horizon(discount, horizon, optimum):
    world = plan_for("world.name=lookout world.agents=3").world
    world.layout = replace(world.layout, discount=discount, horizon=horizon)
    assert Solver(world).optimum() == pytest.approx(optimum)


def test_a_finite_horizon_matches_backward_induction_by_hand():
    world = plan_for("world.agents=1").world
    world.layout, [model] = replace(world.layout, discount=1, horizon=7), world.model()
    values = np.zeros(9)
    for _ in range(7):
        outcomes = [[model.rule(state, action, ()) for action in (0, 1)] for state in range(9)]
        values = np.array([max(p @ values + r for p, r in each) for each in outcomes])
    assert Solver(world).optimum() == pytest.approx(values[0])


@pytest.mark.parametrize("links", ["", "mail.delay=5", "mail.delay=5 mail.loss=1"])
def test_dvf_updates_each_step_once(links):
    sizes = "training.steps=2000 training.copies=4 evaluation.episodes=2"
    train(Path("run"), f"learner.name=dvf learner.table=dense {links} {sizes}")
    assert nearsight.open_run("run").policy(0).saved["0/entries"]["visits"].sum() == 2000


def test_max_plus_nears_the_optimum_of_the_default_ring():
    summary = train(Path("run"), "learner.name=max-plus trace.enabled=false")
    assert summary["share_of_optimum"] >= 0.96


@pytest.mark.parametrize("learner", ["dvf", "max-plus", "actor-critic"])
def test_talking_learners_give_only_if_their_mail_arrives(learner):
    """Always giving is worth 0.8, random play 0.4, and never giving 0."""
    settings = f"{SMALL} world.name={FAULTS}:Gifts learner.name={learner} training.steps=100000"
    assert train(Path("heard"), settings)["value"] > 0.5
    assert train(Path("lost"), f"{settings} mail.loss=1")["value"] < 0.25


def test_the_interval_allows_for_the_tail_that_evaluation_leaves_out():
    Path("on.toml").write_text('[[controller]]\nstart = "on"\nnode.on.do = "on"')
    summary = train(Path("run"), f"{LINE} learner.name=controller learner.file=on.toml")
    low, high = summary["value_ci95"]
    assert low <= 0.125 / 0.3 <= high < low + 1e-3


@pytest.mark.parametrize(
    ("learner", "reason"),
    [("Converged", "set `exhausted`"), ("GivesAReason", "its loss stopped falling")],
)
def test_the_true_reason_for_stopping_is_given(learner, reason):
    stopped = train(Path("run"), f"{SMALL} learner.name={FAULTS}:{learner}")["stopped"]
    assert reason in stopped and "memory" not in stopped


@pytest.mark.parametrize(("learner", "agent"), [("FirstIsSilent", 0), ("LastIsChatty", 3)])
def test_the_agent_that_talks_out_of_step_is_blamed_without_many_restarts(learner, agent):
    stderr = cli("run", *sets(f"{SMALL} learner.name={FAULTS}:{learner}"), expect=1).stderr
    assert f"nearsight: Agent {agent} failed twice" in stderr and "talk() equally often" in stderr
    assert stderr.count("is gone") == 2


@pytest.mark.parametrize(
    ("learner", "files"), [("NeedsFile", "w.npy"), ("NeedsSeveralFiles", '["w.npy","w.npy"]')]
)
def test_a_learner_that_needs_files_runs_and_resumes(learner, files):
    Path("w.npy").write_text("weights")
    settings = f"{SMALL} learner.name={FAULTS}:{learner} learner.weights={files}"
    assert cli_json("run", *sets(settings), "--out", "run")["steps"] == 20000
    Path("w.npy").unlink()
    assert resume(Path("run"), training__steps=21000)["steps"] == 21000


def test_offline_rounds_with_nothing_to_learn_from_are_refused():
    with pytest.raises(nearsight.BadInput, match="nothing to learn from"):
        train(Path("run"), f"{SMALL} training.offline_rounds=1")
