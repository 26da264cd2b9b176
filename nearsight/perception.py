"""Unpacks what the server sends, and checks it before any compiled loop indexes with it."""

import functools

import numpy as np

from nearsight.description import Brief
from nearsight.digits import DigitCodec
from nearsight.errors import ProtocolError
from nearsight.kernels import Flags, Floats, kernel
from nearsight.messages import PackedRoster, PackedView, Tick, WholeReward
from nearsight.view import NOBODY, Actions, Joint, Outcome, Roster, View
from nearsight.wire import unpack


class Perception:
    def __init__(self, brief: Brief, copies: int) -> None:
        self._brief = brief
        self._copies = copies
        self._states = DigitCodec("states", [each.size for each in brief.variables], copies)
        self._sums = functools.cache(lambda size: DigitCodec("reward", [size], copies))
        self._no_reward = np.zeros(copies, np.float32)
        self.actions = DigitCodec("actions", [brief.most_actions], copies)

    def view(self, packed: PackedView, last: Roster | None) -> View:
        roster = self._roster(packed.roster, last)
        rows = self._states.unpack(packed.states, len(roster) * len(self._brief.variables))
        states = rows.reshape(len(roster), -1, self._copies)
        allowed = self._flags("allowed", packed.allowed, len(self._brief.actions))
        return View(roster, states, allowed, self._flags("deciding", packed.deciding))

    def outcome(self, tick: Tick, acted_on: View) -> Outcome:
        actors = self._roster(tick.actors, acted_on.roster)
        joint = Joint(actors, self.actions.unpack(tick.actions, len(actors)))
        own_actions = len(self._brief.actions)
        if own_actions < self._brief.most_actions and joint.actions[0].max() >= own_actions:
            raise ProtocolError("this agent's own action is out of range")
        discount: Floats | float = float(self._brief.discount)
        if (terminated := self._flags("terminated", tick.terminated)) is not None:
            discount = np.float32(self._brief.discount) * ~terminated
        view = self.view(tick.view, acted_on.roster)
        return Outcome(joint, self._reward(tick.reward), discount, view)

    def _reward(self, packed: bytes | WholeReward | None) -> Floats:
        if packed is None:
            return self._no_reward
        if isinstance(packed, WholeReward):
            return _divided(self._sums(packed.size).unpack(packed.sums, 1)[0], packed.divisor)
        reward = unpack("reward", packed, np.float32, self._copies)
        if not _all_finite(reward):
            raise ProtocolError("a reward is not a finite number")
        return reward

    def _roster(self, packed: PackedRoster | None, last: Roster | None) -> Roster:
        if packed is None:
            if last is None:
                raise ProtocolError("an episode's first view has no roster")
            return last
        shape = packed.slots, self._copies if self._brief.moving else 1
        agents = unpack("agents", packed.agents, np.int16, *shape)
        if agents.min() < NOBODY or (agents[0] != self._brief.id).any():
            raise ProtocolError("a roster must start with the agent itself, and hold ids or -1")
        return Roster(agents, unpack("distances", packed.distances, np.uint16, *shape))

    def _flags(self, name: str, packed: bytes | None, *rows: int) -> Flags | None:
        if packed is None:
            return None
        flags: Flags = unpack(name, packed, np.uint8, *rows, self._copies) != 0
        return flags


@kernel
def _divided(sums: Actions, divisor: float) -> Floats:
    means = np.empty(len(sums), np.float32)
    for copy in range(len(sums)):
        means[copy] = np.float32(sums[copy]) / divisor
    return means


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for place in range(len(values)):
        finite &= abs(values[place]) < np.float32(np.inf)
    return finite
