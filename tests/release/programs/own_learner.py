"""SARSA with a value that is a sum: one weight for each variable of each agent in sight."""

import numpy as np
from pydantic import Field

from nearsight import Learner, Section, check_learner


class LinearSarsa(Learner):
    class Settings(Section):
        step: float = Field(0.2, gt=0, le=1)
        exploration: float = Field(0.1, ge=0, le=1)
        slots: int = Field(5, ge=1)  # only this many of the nearest agents count

    def __init__(self, brief, settings):
        super().__init__(brief, settings)
        values = max(variable.size for variable in brief.variables)
        self.weights = np.zeros((settings.slots, len(brief.variables), values, len(brief.actions)))

    async def play(self, episode):
        view = episode.view
        action = self.choose(episode)
        while not episode.over:
            outcome = await episode.act(action)
            next_action = self.choose(episode)
            if episode.learning:
                ahead = self.weights[*self.features(outcome.view), next_action].sum(axis=(0, 1))
                self.learn(view, action, outcome.reward + outcome.discount * ahead)
            view, action = outcome.view, next_action

    def features(self, view):
        """Indices into the weights, which broadcast to [slot, variable, copy]."""
        states = view.states[: self.settings.slots]
        slot, variable, _ = np.indices(states.shape, sparse=True)
        return slot, variable, states

    def choose(self, episode):
        values = self.weights[self.features(episode.view)].sum(axis=(0, 1)).T  # [action, copy]
        if episode.view.allowed is not None:
            values = np.where(episode.view.allowed, values, -np.inf)
        chance = self.settings.exploration if episode.learning else 0
        return episode.explore(values.argmax(axis=0).astype(np.uint8), chance)

    def learn(self, view, action, target):
        used = (*self.features(view), action)
        terms = self.weights[used]
        error = (target - terms.sum(axis=(0, 1))) * (1 if view.deciding is None else view.deciding)
        np.add.at(self.weights, used, self.settings.step * error / terms.size)  # a mean over copies

    def save(self):
        return {"weights": self.weights}

    def restore(self, saved):
        self.weights = saved["weights"]


if __name__ == "__main__":
    check_learner(LinearSarsa)
