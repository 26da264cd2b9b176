"""Unpacks what the server sends, and checks it before any compiled loop indexes with it."""

import numpy as np

from nearsight.description import Brief, state_dtype
from nearsight.errors import ProtocolError
from nearsight.kernels import Flags, Floats
from nearsight.messages import PackedRoster, PackedView, Tick
from nearsight.ranges import all_finite, bytes_fit, states_fit
from nearsight.view import NOBODY, Joint, Outcome, Roster, View
from nearsight.wire import unpack


class Perception:
    def __init__(self, brief: Brief, copies: int) -> None:
        self._brief = brief
        self._copies = copies
        self._sizes = np.array([variable.size for variable in brief.variables])
        self._dtype = state_dtype(brief.variables)
        self._no_reward = np.zeros(copies, np.float32)

    def view(self, packed: PackedView, last: Roster | None) -> View:
        roster = self._roster(packed.roster, last)
        shape = len(roster), len(self._sizes), self._copies
        states = unpack("states", packed.states, self._dtype, *shape)
        if not states_fit(states, self._sizes):
            raise ProtocolError("a state is outside its variable's range")
        allowed = self._flags("allowed", packed.allowed, len(self._brief.actions))
        return View(roster, states, allowed, self._flags("deciding", packed.deciding))

    def outcome(self, tick: Tick, acted_on: View) -> Outcome:
        actors = self._roster(tick.actors, acted_on.roster)
        actions = unpack("actions", tick.actions, np.uint8, len(actors), self._copies)
        if not (
            bytes_fit(actions, self._brief.most_actions)
            and bytes_fit(actions[:1], len(self._brief.actions))
        ):
            raise ProtocolError("an action is out of range")
        discount: Floats | float = self._brief.discount
        if (terminated := self._flags("terminated", tick.terminated)) is not None:
            discount = np.float32(self._brief.discount) * ~terminated
        view = self.view(tick.view, acted_on.roster)
        return Outcome(Joint(actors, actions), self._reward(tick.reward), discount, view)

    def _reward(self, packed: bytes | None) -> Floats:
        if packed is None:
            return self._no_reward
        reward = unpack("reward", packed, np.float32, self._copies)
        if not all_finite(reward):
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
