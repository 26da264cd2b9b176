"""Q-learning with a factored value, however small the view."""

from agent.exploration import ExploringSettings
from agent.learners.independent import q_learning
from agent.tables.factored import LARGEST_STEP, FactoredValue, Step
from nearsight.learner import OUT_OF_MEMORY, Arrays, Episode, Learner
from nearsight.settings.validation import Probability
from nearsight.specs import Brief


class Pairwise(Learner):
    """Q(view, a) = w(own state, a) + Σ over neighbours of w(own state, neighbour's state, a)."""

    class Settings(ExploringSettings):
        exploration_start: Probability = 0.5
        exploration_end: Probability = 0.01
        step: Step = 0.03
        largest_step: Step = LARGEST_STEP

    settings: Settings
    handles_real_values = False

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        self._q = FactoredValue(brief, settings.step, settings.largest_step)

    async def play(self, episode: Episode) -> None:
        self._q.progress = episode.progress
        await q_learning(episode, self._q, self.settings.exploration(episode))
        self.exhausted = self._q.full and OUT_OF_MEMORY

    def save(self) -> Arrays:
        return self._q.save()

    def restore(self, saved: Arrays) -> None:
        self._q.restore(saved)
