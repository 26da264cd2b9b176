"""The contents that a trace keeps: a round's messages and the truth behind them.

Keeping one copy means cutting each message down to what it would have been with only that copy.
The cut is made from the bytes that were sent, so an audit sees what the agent saw.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server.plan import Plan
from environment_server.scope import Scope
from environment_server.views import Visibility
from nearsight.bitpack import BitPacker
from nearsight.protocol import messages as m
from nearsight.protocol.letters import ITEM_BYTES
from nearsight.protocol.rows import packer_for
from nearsight.protocol.wire import KINDS
from nearsight.specs import action_rows
from nearsight.world import Rewards


class Truth(NamedTuple):
    now: Visibility
    before: Visibility | None = None
    actions: NDArray[Any] | None = None
    rewards: Rewards | None = None
    scope: Scope | None = None
    """At the start of an episode."""


class Sampler:
    def __init__(self, plan: Plan) -> None:
        self._payloads = plan.experiment.trace.payloads
        self._moving = plan.neighbourhood.moving
        self._first_copy = functools.cache(functools.partial(_FirstCopy, plan))

    def wants(self, batch: int) -> bool:
        return self._payloads == "all" or (self._payloads == "one" and batch == 0)

    def sample(
        self,
        copies: int,
        truth: Truth | None,
        requests: Sequence[m.Message],
        replies: Sequence[m.Message],
    ) -> dict[str, Any]:
        # What agents save is in the checkpoints already.
        replies = [m.Chunk(b"", r.last) if isinstance(r, m.Chunk) else r for r in replies]
        if self._payloads == "one" and copies > 1:
            cut = self._first_copy(copies).of
            requests, replies, copies = list(map(cut, requests)), list(map(cut, replies)), 1
        return {
            "copies": copies,
            "requests": [(KINDS[type(message)], message) for message in requests],
            "replies": [(KINDS[type(message)], message) for message in replies],
            "truth": truth and self._truth(truth, slice(copies)),
        }

    def _truth(self, truth: Truth, kept: slice) -> dict[str, Any]:
        facts: dict[str, Any] = {"states": truth.now.truth.variables[..., kept].tobytes()}
        if truth.scope:
            facts["scope"] = truth.scope
        if truth.before and truth.actions is not None and truth.rewards is not None:
            facts["actions"] = truth.actions[..., kept].tobytes()
            facts["rewards"] = truth.rewards[:, kept].astype(np.float32).tobytes()
            if self._moving and truth.before.rewards is not truth.before.states:
                # No message shows these rosters, and random misses may have shaped them.
                facts["rewarded"] = [
                    each.agents[:, kept].tobytes() for each in truth.before.rewards
                ]
        return facts


class _FirstCopy:
    def __init__(self, plan: Plan, copies: int) -> None:
        self._copies, self._roster_width = copies, copies if plan.neighbourhood.moving else 1
        self._states = packer_for("states", plan.layout.variables, copies)
        rows = action_rows(plan.layout.most_actions, plan.layout.action_width)
        self._actions = packer_for("actions", rows, copies)
        self._sums = functools.cache(lambda size: BitPacker("reward", [size], copies))

    def of(self, message: m.Message) -> m.Message:
        match message:
            case m.Act():
                return m.Act(self._actions.first_copy(message.actions))
            case m.Tick():
                return m.Tick(
                    message.batch,
                    self._view(message.view),
                    self._actions.first_copy(message.actions),
                    message.actors and self._roster(message.actors),
                    self._reward(message.reward),
                    message.terminated and message.terminated[:1],
                    message.over,
                    message.truncated and message.truncated[:1],
                )
            case m.Begin():
                actors = message.actors and self._roster(message.actors)
                return replace(message, copies=1, view=self._view(message.view), actors=actors)
            case m.Post():
                return m.Post(_first_of_letters(message.letters), message.label)
            case m.Inbox():
                return m.Inbox(message.batch, _first_of_letters(message.letters))
        return message

    def _view(self, view: m.PackedView) -> m.PackedView:
        return m.PackedView(
            self._states.first_copy(view.states),
            view.roster and self._roster(view.roster),
            view.allowed and view.allowed[:: self._copies],
            view.deciding and view.deciding[:1],
        )

    def _roster(self, roster: m.PackedRoster) -> m.PackedRoster:
        agents, distances = (
            memoryview(each).cast("H")[:: self._roster_width].tobytes()
            for each in (roster.agents, roster.distances)
        )
        return m.PackedRoster(roster.slots, agents, distances)

    def _reward(self, reward: m.WholeReward | bytes | None) -> m.WholeReward | bytes | None:
        if isinstance(reward, m.WholeReward):
            sums = self._sums(reward.size).first_copy(reward.sums)
            return m.WholeReward(sums, reward.size, reward.divisor)
        return reward and reward[:4]


def _first_of_letters(letters: list[m.PackedLetter]) -> list[m.PackedLetter]:
    return [
        m.PackedLetter(each.agent, each.dtype, each.numbers, _first_column(each), None, each.late)
        for each in letters
        if not each.arrived or each.arrived[0]
    ]


def _first_column(letter: m.PackedLetter) -> bytes:
    size, data = ITEM_BYTES[letter.dtype], letter.data
    row = max(len(data) // letter.numbers, 1)
    return b"".join([data[start : start + size] for start in range(0, len(data), row)])
