"""The built-in learners. To add one, write its file and name it here."""

from agent.controllers.recording import Recording
from nearsight.errors import BadInput
from nearsight.learner import Learner
from nearsight.plugins import find
from nearsight.settings.validation import validate
from nearsight.specs import Brief

LEARNERS = {
    "pja": "agent.learners.pja:PJA",
    "independent": "agent.learners.independent:Independent",
    "pairwise": "agent.learners.pairwise:Pairwise",
    "dvf": "agent.learners.dvf:DistributedValues",
    "max-plus": "agent.learners.max_plus:MaxPlus",
    "actor-critic": "agent.learners.actor_critic:ActorCritic",
    "poem": "agent.learners.poem:PoEM",
    "controller": "agent.learners.fixed_controller:FixedController",
    "random": "agent.learners.random_actions:RandomActions",
    "rule": "agent.learners.rule:Rule",
}


def find_learner(name: str) -> type[Learner]:
    learner: type[Learner] = find(name, LEARNERS, Learner)
    return learner


def make_learner(brief: Brief, own: str | None = None) -> Learner:
    """Build the learner that this host's user named as `own`, or else a built-in one.

    A name from the server is never imported, so a server cannot run code on an agent's host.
    """
    if brief.learner not in LEARNERS and own is None:
        raise BadInput(
            f"This run uses the learner {brief.learner!r:.200}, which is not built in. "
            "Copy it to this host and name it with --learner FILE.py:CLASS."
        )
    kind = find_learner(own or brief.learner)
    learner = kind(brief, validate(kind.Settings, brief.settings, "learner."))
    return Recording(learner) if brief.record else learner
