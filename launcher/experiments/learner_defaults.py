"""Limits what a learner's `defaults` may do to an experiment."""

from collections.abc import Mapping
from typing import Any

from nearsight.errors import BadInput
from nearsight.settings.dotted import leaves
from nearsight.settings.experiment import Experiment
from nearsight.specs import EVERYONE

USERS_ALONE = "seed", "world", "cluster"
NAMES_A_FILE = "view.only"
FEWEST_EPISODES = 64
"""With fewer, a learner could be lucky, and a foreseen seed could pass for luck."""
REWARDS = "own", "partial", "global"


def permitted(learner: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults for the experiment's other tables than [learner]."""
    for key in (key for key in defaults if key.partition(".")[0] in USERS_ALONE):
        raise BadInput(
            f"The defaults of {learner} set {key}. A learner may not choose the seed, the world "
            f"or the cluster: take that out, and give it with --set {key}=..."
        )
    if any(NAMES_A_FILE in dict(leaves({key: each})) for key, each in defaults.items()):
        raise BadInput(f"The defaults of {learner} set {NAMES_A_FILE}. Only the user names files.")
    others = {key: each for key, each in defaults.items() if not key.startswith("learner.")}
    if isinstance(episodes := others.get("evaluation.episodes"), int | float):
        others["evaluation.episodes"] = max(episodes, FEWEST_EPISODES)
    return others


def widening(without: Experiment, within: Experiment) -> dict[str, Any]:
    """The settings in which an experiment with the learner's defaults may tell agents more."""
    before, after = _reach(without), _reach(within)
    changed = {
        f"{section}.{name}": value
        for section in ("view", "mail")
        for name, value in getattr(within, section).model_dump().items()
        if value != getattr(without, section).model_dump()[name]
    }
    return {key: each for key, each in changed.items() if after.get(key, 1) > before.get(key, 0)}


def _reach(experiment: Experiment) -> dict[str, float]:
    """For each setting that has an order, a number that grows with what agents are told."""
    view, mail = experiment.view, experiment.mail
    sight = view.sight(EVERYONE if view.distance == "auto" else view.first_distance)
    return {
        "view.distance": sight.states,
        "view.action_distance": sight.actions,
        "view.reward_distance": sight.rewards,
        "view.reward": REWARDS.index(view.reward),
        "mail.distance": mail.reach(sight.states),
        "mail.loss": -mail.loss,
        "mail.delay": -mail.delay,
        "mail.budget": float("inf") if mail.budget is None else mail.budget,
    }
