"""Unpacks what the server sends, and checks it before any compiled loop indexes with it."""

import functools

import numpy as np
from numpy.typing import NDArray

from nearsight.bitpack import BitPacker, PackedMeans, PackedRows
from nearsight.errors import ProtocolError
from nearsight.kernels import Flags, Floats, kernel
from nearsight.protocol.messages import PackedRoster, PackedView, Tick, WholeReward
from nearsight.protocol.rows import packer_for
from nearsight.protocol.wire import unpack
from nearsight.specs import Brief, action_rows
from nearsight.view import NOBODY, Joint, Outcome, Roster, View


class ViewDecoder:
    def __init__(self, brief: Brief, copies: int) -> None:
        self._brief = brief
        self._copies = copies
        self._states = packer_for("states", brief.variables, copies)
        self._sums = functools.cache(lambda size: BitPacker("reward", [size], copies))
        self._no_reward = np.zeros(copies, np.float32)
        self._discount = float(brief.discount)
        self._own_actions = len(brief.actions)
        self._has_fewer_choices = len(brief.actions) < brief.most_actions and not brief.real_actions
        self._action_shape = (brief.action_width, copies) if brief.action_width else (copies,)
        rows = action_rows(brief.most_actions, brief.action_width)
        self._action_rows, self.action_packer = len(rows), packer_for("actions", rows, copies)

    def actions(self, packed: bytes, agents: int) -> PackedRows:
        shape = agents, *self._action_shape
        return self.action_packer.read(packed, agents * self._action_rows, shape)

    def view(self, packed: PackedView, last: Roster | None) -> View:
        roster = self.roster(packed.roster) if packed.roster else last
        if roster is None:
            raise ProtocolError("an episode's first view has no roster")
        slots, variables = len(roster.agents), len(self._brief.variables)
        allowed, deciding = packed.allowed, packed.deciding
        return View(
            roster,
            self._states.read(packed.states, slots * variables, (slots, variables, self._copies)),
            None if allowed is None else self._flags("allowed", allowed, self._own_actions),
            None if deciding is None else self._flags("deciding", deciding),
        )

    def outcome(self, tick: Tick, acted_on: View) -> Outcome:
        actors = self.roster(tick.actors) if tick.actors else acted_on.roster
        joint = Joint(actors, self.actions(tick.actions, len(actors.agents)))
        if self._has_fewer_choices and joint.actions[0].max() >= self._own_actions:
            raise ProtocolError("this agent's own action is out of range")
        discount: Floats | float = self._discount
        if tick.terminated is not None:
            discount = np.float32(discount) * ~self._flags("terminated", tick.terminated)
        view = self.view(tick.view, acted_on.roster)
        truncated = None if tick.truncated is None else self._flags("truncated", tick.truncated)
        return Outcome(joint, self._reward(tick.reward), discount, view, truncated)

    def _reward(self, packed: bytes | WholeReward | None) -> Floats | PackedMeans:
        if packed is None:
            return self._no_reward
        if isinstance(packed, WholeReward):
            sums = self._sums(packed.size).read(packed.sums, 1, (self._copies,))
            return PackedMeans(sums, float(packed.divisor))
        reward = unpack("reward", packed, np.float32, self._copies)
        if not _all_finite(reward):
            raise ProtocolError("a reward is not a finite number")
        return reward

    def roster(self, packed: PackedRoster) -> Roster:
        shape = packed.slots, self._copies if self._brief.moving else 1
        agents = unpack("agents", packed.agents, np.int16, *shape)
        if agents.min() < NOBODY or (agents[0] != self._brief.id).any():
            raise ProtocolError("a roster must start with the agent itself, and hold ids or -1")
        return Roster(agents, unpack("distances", packed.distances, np.uint16, *shape))

    def shown(self, packed: bytes | None, roster: Roster) -> NDArray[np.bool_] | None:
        shape = len(roster), len(self._brief.variables)
        return None if packed is None else unpack("shown", packed, np.uint8, *shape) != 0

    def _flags(self, name: str, packed: bytes, *rows: int) -> Flags:
        flags: Flags = unpack(name, packed, np.uint8, *rows, self._copies) != 0
        return flags


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for place in range(len(values)):
        finite &= abs(values[place]) < np.float32(np.inf)
    return finite
