"""Joins the agents' actions for the world, and blames any agent whose action is not valid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.rounds import AgentFault
from nearsight.bitpack import BitPacker, OutOfRange
from nearsight.protocol.messages import Act
from nearsight.protocol.rows import Ranges, RealPacker
from nearsight.specs import action_variables
from nearsight.world import Layout, State


class ActionJoiner:
    def __init__(self, layout: Layout, copies: int) -> None:
        self._width, self._rows = layout.action_width, layout.action_width or 1
        self._shape = len(layout.agents), *([self._width] if self._width else []), copies
        self._packer: BitPacker | RealPacker
        if self._width:
            self._packer = RealPacker("actions", copies)
            self._ranges = [Ranges(action_variables(own)) for own in layout.actions]
            self._used = [len(action_variables(own)) for own in layout.actions]
        else:
            self._packer = BitPacker("actions", list(map(len, layout.actions)), copies)
        self._chooses = np.array([[not own] for own in layout.real_actions])

    def join(self, acts: list[Act], state: State) -> NDArray[Any]:
        """The actions of those who are not deciding become zero."""
        actions = self._unpacked(acts)
        if state.allowed is not None:
            choices = (actions[:, 0] * self._chooses).astype(np.uint8) if self._width else actions
            allowed = np.take_along_axis(state.allowed, choices[:, None], axis=1)[:, 0]
            bound = self._chooses if state.deciding is None else self._chooses & state.deciding
            for agent in np.flatnonzero((bound & ~allowed).any(axis=1)).tolist():
                raise AgentFault(agent, "it chose an action that was not allowed")
        if state.deciding is not None:
            actions *= state.deciding[:, None] if self._width else state.deciding
        return actions

    def _unpacked(self, acts: list[Act]) -> NDArray[Any]:
        size = self._rows * self._packer.row_bytes
        for agent, act in enumerate(acts):
            if len(act.actions) != size:
                raise AgentFault(agent, f"its actions take {len(act.actions)} bytes, not {size}")
        joined = b"".join([act.actions for act in acts])
        try:
            rows = self._packer.read(joined, len(acts) * self._rows, self._shape).unpacked()
        except OutOfRange as error:
            agent = error.row // self._rows
            raise AgentFault(agent, "it chose an action that it does not have") from None
        return self._within_ranges(rows) if self._width else rows

    def _within_ranges(self, actions: NDArray[Any]) -> NDArray[Any]:
        for agent, (ranges, used) in enumerate(zip(self._ranges, self._used, strict=True)):
            if fault := ranges.fault(actions[agent, :used]):
                raise AgentFault(agent, f"it chose {fault}")
            actions[agent, used:] = 0  # Or the spare numbers could carry a message.
        return actions
