"""Which learner an agent on another host runs: the choice is its user's, never the server's."""

from collections.abc import Callable
from pathlib import Path

from agent.learners import find_learner, make_learner
from nearsight.errors import BadInput
from nearsight.learner import Learner
from nearsight.plugins import canonical
from nearsight.specs import Brief


def learner_maker(named: str | None) -> Callable[[Brief], Learner]:
    if named is None:
        return make_learner
    own = canonical(named, Path())
    find_learner(own)

    def make(brief: Brief) -> Learner:
        if brief.learner.rpartition(":")[2] != own.rpartition(":")[2]:
            raise BadInput(
                f"The run's learner is {brief.learner!r:.200}, but --learner is {named}."
            )
        return make_learner(brief, own)

    return make
