"""Which learner an agent runs. The choice is its user's, and never the server's."""

from agent.code_hash import hash_of_package
from agent.controllers.recording import Recording
from agent.learners import LEARNERS, find_learner
from nearsight.errors import BadInput
from nearsight.learner import Learner
from nearsight.plugin_code import code_of
from nearsight.settings.validation import no_files_here, validate
from nearsight.specs import Brief


class LearnerSource:
    """Builds the learner that this host's user named as `own`, or else a built-in one.

    A name from the server is never imported, so a server cannot run code on an agent's host.
    """

    def __init__(self, own: str | None = None) -> None:
        self._own = own
        self._kind = find_learner(own) if own else None
        self.code_hash = learner_hash(own)

    def make(self, brief: Brief) -> Learner:
        if self._own is None and brief.learner not in LEARNERS:
            raise BadInput(
                f"This run uses the learner {brief.learner!r:.200}, which is not built in. "
                "Copy it to this host and name it with --learner FILE.py:CLASS."
            )
        if self._own and brief.learner.rpartition(":")[2] != self._own.rpartition(":")[2]:
            raise BadInput(
                f"The run's learner is {brief.learner!r:.200}, but --learner is {self._own}."
            )
        kind = self._kind or find_learner(brief.learner)
        learner = kind(brief, validate(kind.Settings, brief.settings, "learner.", no_files_here))
        return Recording(learner) if brief.record else learner


def learner_hash(name: str | None) -> str | None:
    """None for a class that has no source file, such as one defined in a notebook."""
    if name is None or name in LEARNERS:
        return hash_of_package()
    return code.digest if (code := code_of(name)) else None
