"""Sparse Cooperative Q-learning with max-plus (Kok and Vlassis, 2006)."""

import math
from collections import deque
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.exploration import ExploringSettings
from agent.indexing import mixed_radix, place_values, state_indices
from agent.tables.update_rule import ENTRY, HalvesAfter, StepSettings, q_update
from nearsight.errors import BadInput
from nearsight.kernels import Indices, kernel, reads
from nearsight.learner import Arrays, Episode, Learner
from nearsight.settings.experiment import Experiment
from nearsight.specs import Brief
from nearsight.view import Actions, Letter, Outcome, View

Values = NDArray[np.float32]
Pairs = dict[int, Indices]
"""For each link, the number of both ends' states in each copy."""


async def coordinate(episode: Episode, payoffs: dict[int, Values], rounds: int) -> Actions:
    """This agent's part of the joint action with the best sum over all links.

    `payoffs[neighbour]` is [own action, their action, copy]. Both ends hold it, so a letter need
    only say what the sender's other links make of each of its actions. On a tree the answer is
    exact once `rounds` + 1 reaches the diameter. A letter that is lost or late changes nothing.
    """
    offers = {other: payoff.max(axis=1) for other, payoff in payoffs.items()}
    for _ in range(rounds):
        total = sum(offers.values())
        elsewhere = {other: total - offer for other, offer in offers.items()}
        # Only differences matter, and round a loop the sums would grow without end.
        for letter in await episode.talk({to: s - s.max(axis=0) for to, s in elsewhere.items()}):
            if not letter.late:
                offer = (payoffs[letter.sender][:, : len(letter.data)] + letter.data).max(axis=1)
                offers[letter.sender] = np.where(letter.arrived, offer, offers[letter.sender])
    return _best_rows(np.add.reduce(list(offers.values())))


class Step(NamedTuple):
    """A transition, kept until the neighbours' accounts of it arrive."""

    view: View
    pairs: Pairs
    outcome: Outcome
    next_pairs: Pairs
    greedy: Actions


class MaxPlus(Learner):
    """One Q term for each link, over both ends' states and actions. Each end keeps its own copy."""

    class Settings(ExploringSettings, StepSettings):
        rounds: Annotated[int, Field(ge=0, le=1000)] = 2
        step_halves_after: HalvesAfter = 150.0

    settings: Settings
    handles_macro_actions = False
    defaults: ClassVar[dict[str, Any]] = {"view.reward": "own", "training.steps": 5_000_000}

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        states = math.prod(variable.size for variable in brief.variables)
        self._shape = len(brief.actions), brief.most_actions, states**2
        self._links: dict[int, NDArray[np.void]] = {}

    async def play(self, episode: Episode) -> None:
        slots = {int(agent): slot for slot, agent in enumerate(episode.view.roster.agents[:, 0])}
        if len(slots) > 1:  # An agent with no neighbours is linked to itself.
            del slots[self.brief.id]
        for other in slots:
            self._links.setdefault(other, np.zeros(self._shape, ENTRY))
        steps: deque[Step] = deque(maxlen=self.brief.mail_delay + 1)
        pairs = self._pairs(episode.view, slots)
        greedy = await self._greedy(episode, pairs)
        while not episode.over:
            view, before = episode.view, pairs
            outcome = await episode.act(episode.explore(greedy, self.settings.exploration(episode)))
            pairs = self._pairs(outcome.view, slots)
            if episode.learning or not episode.over:
                greedy = await self._greedy(episode, pairs)
            if episode.learning:
                steps.append(Step(view, before, outcome, pairs, greedy))
                await self._learn(episode, slots, steps)

    async def _greedy(self, episode: Episode, pairs: Pairs) -> Actions:
        payoffs = {
            other: self._links[other]["value"].take(pair, axis=2) for other, pair in pairs.items()
        }
        if self.brief.id not in payoffs:
            return await coordinate(episode, payoffs, self.settings.rounds)
        for _ in range(self.settings.rounds):
            await episode.talk({})
        return _best_rows(payoffs[self.brief.id].diagonal().T.copy())

    async def _learn(self, episode: Episode, slots: dict[int, int], steps: deque[Step]) -> None:
        """Q += α (each end's reward over its degree + γ Q(s', greedy actions) - Q)"""
        account = np.stack([steps[-1].outcome.reward / len(slots), steps[-1].greedy])
        letters = await episode.talk(account)
        if self.brief.id in slots:
            own = account * np.array([[0], [1]], np.float32)
            letters = [Letter(self.brief.id, own, np.ones(episode.view.copies, np.bool_), 0)]
        for letter in letters:
            if letter.sender not in slots:
                continue
            other = letter.sender
            view, pairs, outcome, next_pairs, greedy = steps[-1 - letter.late]
            link, share = self._links[other].ravel(), letter.data[0]
            their_greedy = letter.data[1].astype(np.uint8).clip(max=self.brief.most_actions - 1)
            ahead = link["value"].take(self._entries(next_pairs[other], greedy, their_greedy))
            target = outcome.reward / len(slots) + share + outcome.discount * ahead
            visited = self._entries(pairs[other], *outcome.joint.actions[[0, slots[other]]])
            counts = letter.arrived if view.deciding is None else letter.arrived & view.deciding
            if not counts.all():
                visited, target = visited[counts], target[counts]
            q_update(link, visited, target, *self.settings.rates)

    def _pairs(self, view: View, slots: dict[int, int]) -> Pairs:
        both = self.brief.variables * 2
        return {
            other: state_indices(both, np.concatenate([view.states[0], view.states[slot]]))
            for other, slot in slots.items()
        }

    def _entries(self, pair: Indices, own: Actions, theirs: Actions) -> Indices:
        return mixed_radix(np.stack([own, theirs]), place_values(*self._shape)[:2], pair, 1)

    def save(self) -> Arrays:
        return {str(other): link for other, link in self._links.items()}

    def restore(self, saved: Arrays) -> None:
        # An .npy file forgets that its records were aligned, and kernels insist on that.
        self._links = {int(other): link.astype(ENTRY) for other, link in saved.items()}

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        view, mail = experiment.view, experiment.mail
        if in_sight is None or view.action_distance is not None or mail.distance is not None:
            raise BadInput(
                "max-plus needs a fixed neighbourhood, in which actions are seen and mail goes as "
                "far as states are seen."
            )
        entries = math.prod(self._shape)
        if entries >= 2**32 or in_sight * entries * ENTRY.itemsize > self.brief.memory_limit:
            raise BadInput("max-plus's tables do not fit in cluster.memory_mb. Raise it.")


@kernel
def _best_rows(values: Annotated[Values, reads(np.float32, 2)]) -> Actions:
    """argmax(axis=0), which numpy does one column at a time."""
    rows, best = np.zeros(values.shape[1], np.uint8), values[0].copy()
    for row in range(1, len(values)):
        for copy in range(len(rows)):
            rows[copy] = row if values[row, copy] > best[copy] else rows[copy]
            best[copy] = max(best[copy], values[row, copy])
    return rows
