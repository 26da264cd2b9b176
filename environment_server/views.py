"""Who sees what. Every state, action and reward that reaches an agent is selected in this file.

A roster lists the agents in one agent's sight. States and actions are the true ones of those in
the roster, and the reward is the mean over them, unless `view.reward` says otherwise. Mail is the
only other thing that an agent receives, and mail.py keeps it within `mail.distance`.

In the PJA paper, `visibility` is the function neigh, the restrictions of states and actions are f
and g, and `_rewards` is h.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server.gathering import gather
from environment_server.packing import RewardPacker, RowPacker, pack_roster
from environment_server.plan import Plan
from nearsight.protocol.messages import PackedView, Tick, WholeReward
from nearsight.specs import EVERYONE, Sight, action_rows
from nearsight.view import AnyStates, Roster
from nearsight.world import Rewards, State


class Visibility(NamedTuple):
    """The true state on one tick, and for each agent whose states, actions and so on it gets."""

    truth: State
    states: Sequence[Roster]
    actions: Sequence[Roster]
    rewards: Sequence[Roster]
    mail: Sequence[Roster]


class ViewBuilder:
    def __init__(self, plan: Plan, sight: Sight, copies: int, with_rewards: bool) -> None:
        layout = self._layout = plan.layout
        self._neighbourhood = plan.neighbourhood
        self._reward_kind = plan.experiment.view.reward if with_rewards else None
        reach = plan.experiment.mail.reach(sight)
        # Mail that reaches everyone needs no roster of its own.
        self._distances = *astuple(sight), sight.states if reach == EVERYONE else reach
        self._everyone = np.arange(len(layout.agents), dtype=np.int16)[:, None]
        self._rosters: list[Sequence[Roster]] = []
        action = action_rows(layout.most_actions, layout.action_width)
        self._state_packer = RowPacker("states", layout.variables, copies)
        self._action_packer = RowPacker("actions", action, copies)
        self._reward_packer = RewardPacker(layout.reward_range[1], copies)

    def visibility(self, truth: State, rng: np.random.Generator) -> Visibility:
        if self._neighbourhood.moving or not self._rosters:
            farthest = max(self._distances)
            widest = self._neighbourhood.rosters(truth.variables, farthest, rng)
            nearer = set(self._distances) - {farthest}
            within = {distance: [each.within(distance) for each in widest] for distance in nearer}
            self._rosters = [within.get(distance, widest) for distance in self._distances]
        return Visibility(truth, *self._rosters)

    def views(self, now: Visibility, before: Visibility | None = None) -> Iterator[PackedView]:
        """For each agent: the states of those in its roster, and its own masks."""
        allowed, deciding, actions = now.truth.allowed, now.truth.deciding, self._layout.actions
        visible = self._restricted(now.truth.variables, now.states, self._state_packer)
        same_rosters = before is not None and before.states is now.states
        for agent, (roster, states) in enumerate(zip(now.states, visible, strict=True)):
            yield PackedView(
                states,
                None if same_rosters else pack_roster(roster),
                None if allowed is None else allowed[agent, : len(actions[agent])].tobytes(),
                None if deciding is None else deciding[agent].tobytes(),
            )

    def ticks(
        self,
        batch: int,
        before: Visibility,
        actions: NDArray[Any],
        rewards: Rewards,
        now: Visibility,
        over: bool,
        truncated: NDArray[np.bool_] | None = None,
    ) -> Iterator[Tick]:
        """For each agent: its next view, and what those in sight when it acted did and earned."""
        terminated = now.truth.terminated
        as_rows = actions.reshape(len(actions), -1, actions.shape[-1])
        joints = self._restricted(as_rows, before.actions, self._action_packer)
        parts = zip(self.views(now, before), joints, self._rewards(rewards, before), strict=True)
        for agent, (view, joint, reward) in enumerate(parts):
            actors = None if before.actions is before.states else pack_roster(before.actions[agent])
            ended = None if terminated is None else terminated[agent].tobytes()
            cut_short = None if truncated is None else truncated[agent].tobytes()
            yield Tick(batch, view, joint, actors, reward, ended, over, cut_short)

    def _restricted(
        self, everyone: AnyStates, rosters: Sequence[Roster], packer: RowPacker
    ) -> Iterator[bytes]:
        """For each roster: the values of the agents in it, and of no others."""
        if self._neighbourhood.moving or packer.periods.any():
            return (packer.together(gather(r.agents, everyone, packer.periods)) for r in rosters)
        rows = packer.by_agent(everyone)  # All readers get the same bytes, so pack them once.
        return (b"".join([rows[seen] for seen in r.agents.ravel().tolist()]) for r in rosters)

    def _rewards(self, rewards: Rewards, then: Visibility) -> Iterable[bytes | WholeReward | None]:
        mean = self._reward_packer.mean
        match self._reward_kind:
            case "partial":
                return (mean(rewards, over=roster.agents) for roster in then.rewards)
            case "own":
                return (mean(rewards, over=agent[None]) for agent in self._everyone)
            case "global":
                return [mean(rewards, over=self._everyone)] * len(rewards)
        return [None] * len(rewards)
