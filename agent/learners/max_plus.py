"""Sparse Cooperative Q-learning with max-plus (Kok and Vlassis, 2006)."""

import functools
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
from nearsight.kernels import Flags, Indices, kernel, larger, reads
from nearsight.learner import Arrays, Episode, Learner
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Probability
from nearsight.specs import Brief
from nearsight.view import Actions, Letter, Outcome, View

Values = NDArray[np.float32]
ByAction = Annotated[Values, reads(np.float32, 2)]
"""[action, copy]"""
NOTHING_HEARD = np.zeros((0, 0), np.float32)
Pairs = dict[int, Indices]
"""For each link, the number of both ends' states in each copy."""
Ahead = dict[int, Values]
"""For each link, its value in the next state under the greedy joint action."""


async def coordinate(episode: Episode, payoffs: dict[int, Values], rounds: int) -> Actions:
    """This agent's part of the joint action with the best sum over all links.

    `payoffs[neighbour]` is [own action, their action, copy]. Both ends hold it, so a letter need
    only say what the sender's other links make of each of its actions. On a tree the answer is
    exact once `rounds` + 1 reaches the diameter. A letter that is lost or late changes nothing.
    """
    offers = {other: _offer(payoff, NOTHING_HEARD) for other, payoff in payoffs.items()}
    for _ in range(rounds):
        total = functools.reduce(np.add, offers.values())
        elsewhere = {other: _from_other_links(total, offer) for other, offer in offers.items()}
        for letter in await episode.talk(elsewhere, "offer"):
            if not letter.late:
                offer = _offer(payoffs[letter.sender], letter.data)
                if not letter.arrived.all():
                    offer = np.where(letter.arrived, offer, offers[letter.sender])
                offers[letter.sender] = offer
    return _best_rows(functools.reduce(np.add, offers.values()))


class HalfUpdate(NamedTuple):
    """One end's part of the update of a link's term. The other end's part comes by mail."""

    visited: Indices
    target: Values
    deciding: Flags | None


class MaxPlus(Learner):
    """One Q term for each link, over both ends' states and actions. Each end keeps its own copy."""

    class Settings(ExploringSettings, StepSettings):
        rounds: Annotated[int, Field(ge=0, le=1000)] = 2
        step_halves_after: HalvesAfter = 150.0
        exploration_start: Probability = 0.2
        exploration_end: Probability = 0.01

    settings: Settings
    handles_macro_actions = False
    handles_real_values = False
    defaults: ClassVar[dict[str, Any]] = {
        "view.reward": "own",
        "training.steps": 5_000_000,
        "search.narrow": False,
    }

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        self._states = math.prod(variable.size for variable in brief.variables)
        self._shape = len(brief.actions), brief.most_actions, self._states**2
        self._links: dict[int, NDArray[np.void]] = {}

    async def play(self, episode: Episode) -> None:
        slots = {int(agent): slot for slot, agent in enumerate(episode.view.roster.agents[:, 0])}
        if len(slots) > 1:  # An agent with no neighbours is linked to itself.
            del slots[self.brief.id]
        for other in slots:
            self._links.setdefault(other, np.zeros(self._shape, ENTRY))
        awaiting_mail: deque[dict[int, HalfUpdate]] = deque(maxlen=self.brief.mail_delay + 1)
        pairs = self._pairs(episode.view, slots)
        greedy = await self._greedy(episode, pairs)
        while not episode.over:
            view, before = episode.view, pairs
            outcome = await episode.act(episode.explore(greedy, self.settings.exploration(episode)))
            pairs = self._pairs(outcome.view, slots)
            if episode.learning or not episode.over:
                greedy = await self._greedy(episode, pairs)
            if episode.learning:
                ahead = await self._next_values(episode, pairs, greedy)
                awaiting_mail.append(self._halves(view, slots, before, outcome, ahead))
                await self._learn(episode, awaiting_mail)

    async def _greedy(self, episode: Episode, pairs: Pairs) -> Actions:
        payoffs = {other: _payoffs(self._links[other], pair) for other, pair in pairs.items()}
        if self.brief.id not in payoffs:
            return await coordinate(episode, payoffs, self.settings.rounds)
        for _ in range(self.settings.rounds):
            await episode.talk({})
        return _best_rows(payoffs[self.brief.id].diagonal().T.copy())

    async def _next_values(self, episode: Episode, pairs: Pairs, greedy: Actions) -> Ahead:
        """Each link's Q(s', a*). Where a neighbour's a* is not heard, assume the best one."""
        heard = {
            each.sender: each for each in await episode.talk(greedy, "action") if not each.late
        }
        heard[self.brief.id] = Letter(self.brief.id, greedy[None], np.ones(len(greedy), bool), 0)
        values = {}
        for other, pair in pairs.items():
            link, letter = self._links[other], heard.get(other)
            if letter and letter.arrived.all():
                theirs = letter.data[0]
            else:
                best = _best_rows(link["value"][greedy, :, pair].T.copy())
                theirs = np.where(letter.arrived, letter.data[0], best) if letter else best
            theirs = theirs.astype(np.uint8).clip(max=self.brief.most_actions - 1)
            values[other] = link.ravel()["value"].take(self._entries(pair, greedy, theirs))
        return values

    def _halves(
        self, view: View, slots: dict[int, int], pairs: Pairs, outcome: Outcome, ahead: Ahead
    ) -> dict[int, HalfUpdate]:
        """Q / 2 + δ / degree for each link, where δ = r + ½ Σ over links of (γ Q(s', a*) - Q)."""
        actions, half = outcome.joint.actions, np.float32(0.5)
        # A link to oneself is counted from both its ends, so each gets half of the reward.
        error, visited, values = outcome.reward * (half if self.brief.id in slots else 1), {}, {}
        for other, slot in slots.items():
            visited[other] = self._entries(pairs[other], actions[0], actions[slot])
            values[other] = self._links[other].ravel()["value"].take(visited[other])
            error = error + half * (outcome.discount * ahead[other] - values[other])
        share = error / np.float32(len(slots))
        return {
            other: HalfUpdate(visited[other], half * values[other] + share, view.deciding)
            for other in slots
        }

    async def _learn(self, episode: Episode, awaiting_mail: deque[dict[int, HalfUpdate]]) -> None:
        """Q += α (own δ / own degree + their δ / their degree), for each link.

        The target is the sum of both halves. Where lost mail has let the two ends' copies of Q
        drift apart, that also draws them together again.
        """
        own = {other: half.target for other, half in awaiting_mail[-1].items()}
        to_self = own.pop(self.brief.id, None)
        letters = await episode.talk(own, "error")
        if to_self is not None:
            letters = [Letter(self.brief.id, to_self[None], np.ones(len(to_self), np.bool_), 0)]
        for letter in letters:
            visited, target, deciding = awaiting_mail[-1 - letter.late][letter.sender]
            target = target + letter.data[0]
            counts = letter.arrived if deciding is None else letter.arrived & deciding
            if not counts.all():
                visited, target = visited[counts], target[counts]
            q_update(self._links[letter.sender].ravel(), visited, target, *self.settings.rates)

    def _pairs(self, view: View, slots: dict[int, int]) -> Pairs:
        numbers = [state_indices(self.brief.variables, each) for each in view.states]
        own = numbers[0] * np.uint32(self._states)
        return {other: own + numbers[slot] for other, slot in slots.items()}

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
        if view.distance == "auto" and experiment.search.narrow:
            raise BadInput("max-plus must see all whom it mails, so set search.narrow = false.")
        entries = math.prod(self._shape)
        if entries >= 2**32 or in_sight * entries * ENTRY.itemsize > self.brief.memory_limit:
            raise BadInput("max-plus's tables do not fit in cluster.memory_mb. Raise it.")


@kernel
def _payoffs(link: Annotated[NDArray[np.void], reads(ENTRY, 3)], pairs: Indices) -> Values:
    payoffs = np.empty((*link.shape[:2], len(pairs)), np.float32)
    for own, theirs in np.ndindex(link.shape[:2]):
        by_pair, by_copy = link[own, theirs], payoffs[own, theirs]
        for copy in range(len(pairs)):
            by_copy[copy] = by_pair[pairs[copy]]["value"]
    return payoffs


@kernel
def _offer(payoff: Annotated[Values, reads(np.float32, 3)], heard: ByAction) -> ByAction:
    """For each own action: the most that this link and all beyond it can add."""
    if len(heard) >= max(payoff.shape[1], 2):
        raise ValueError("a letter names more actions than any agent has")
    offer = np.empty((len(payoff), payoff.shape[2]), np.float32)
    nothing = np.zeros(0 if len(heard) else payoff.shape[2], np.float32)
    their_actions = min(1 + len(heard), payoff.shape[1]) if len(heard) else payoff.shape[1]
    for own in range(len(payoff)):
        best, link = offer[own], payoff[own, 0]
        for copy in range(len(best)):
            best[copy] = link[copy]
        for theirs in range(1, their_actions):
            link, beyond = payoff[own, theirs], heard[theirs - 1] if len(heard) else nothing
            for copy in range(len(best)):
                best[copy] = larger(best[copy], link[copy] + beyond[copy])
    return offer


def _from_other_links(total: ByAction, offer: ByAction) -> ByAction:
    """What each later action is worth there beyond the first, since only differences matter.

    That saves a row, and keeps the sums from growing round a loop.
    """
    sums = total - offer
    return sums[1:] - sums[0] if len(sums) > 1 else np.full_like(sums, -np.inf)


@kernel
def _best_rows(values: ByAction) -> Actions:
    """argmax(axis=0), which numpy does one column at a time."""
    rows, best = np.zeros(values.shape[1], np.uint8), values[0].copy()
    for number in range(1, len(values)):
        row = values[number]
        for copy in range(len(rows)):
            old, new, old_row = best[copy], row[copy], rows[copy]
            rows[copy] = np.uint8(number) if new > old else old_row
            best[copy] = larger(old, new)
    return rows
