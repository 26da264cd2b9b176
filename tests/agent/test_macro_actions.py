"""Decisions that last several ticks are discounted by the clock."""

import zipfile

import pytest

from nearsight.errors import BadInput
from nearsight.protocol.saved_state import unpack_arrays

from support.running import PLUGINS, cli, plan_for, train

ERRANDS = (
    f"world.name={PLUGINS}/errands.py:Errands view.distance=0 training.steps=30000 "
    "training.copies=50 training.episode_ticks=12 evaluation.episodes=4"
)
LEARNERS = {
    "independent": "view.reward=own",
    "independent learner.table=sparse": "view.reward=own",
    "pairwise": "view.reward=own",
    "poem": "training.restarts=1 training.copies=200 learner.layers=1 learner.nodes=1",
}


def long_errands(prize):
    return 0.5 * prize / (1 - 0.5**3)


# Discounting once a decision would make the long errand win at any prize above 2.
@pytest.mark.parametrize(("prize", "best"), [(2.8, 2), (5, long_errands(5))])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_errand_that_is_best_by_the_clock_is_learned(learner, prize, best, tmp_path):
    settings = f"{ERRANDS} world.prize={prize} learner.name={learner} {LEARNERS[learner]}"
    assert train(tmp_path / "r", settings)["value"] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    ("more", "values"),
    [("", [1 + 0.5 * long_errands(5), long_errands(5)]), ("world.horizon=1", [1, 0])],
)
def test_q_values_are_the_semi_markov_ones(more, values, tmp_path):
    """A horizon of 1 tick ends the episode before a long errand pays."""
    learner = "learner.name=independent view.reward=own"
    train(tmp_path / "r", f"{ERRANDS} world.prize=5 {learner} {more}")
    with zipfile.ZipFile(max((tmp_path / "r" / "checkpoints").iterdir())) as archive:
        learned = unpack_arrays(archive.read("agents/0/0"))["0/entries"]["value"]
    # Two entries: nothing is learned for the states in mid-errand.
    assert learned.tolist() == pytest.approx(values, rel=0.02)


@pytest.mark.parametrize("learner", ["pja", "dvf", "max-plus", "actor-critic"])
def test_a_learner_that_cannot_says_so(learner, tmp_path):
    with pytest.raises(BadInput, match=f"macro-actions.*{learner}"):
        plan_for(f"world.name=rescue learner.name={learner}")
    with pytest.raises(BadInput, match=f"macro-actions.*{learner}"):
        train(tmp_path / "r", f"{ERRANDS} learner.name={learner}")


def test_the_command_refuses_before_it_makes_a_folder(tmp_path):
    assert "independent" in cli("run", "--set", "world.name=rescue", "--out", "r", expect=2).stderr
    assert not (tmp_path / "r").exists()
