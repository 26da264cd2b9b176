"""Who sees what. Every state, action and reward that reaches an agent is selected in this file.

A roster lists the agents in one agent's sight. States and actions are the true ones of those in
the roster, and the reward is the mean over them, unless `view.reward` says otherwise. Mail is the
only other thing that an agent receives, and mail.py keeps it within `mail.distance`. An experiment
can take more away: withholding.py hides single variables, and interventions.py shuffles them.

In the PJA paper, `visibility` is the function neigh, the restrictions of states and actions are f
and g, and `_rewards` is h.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server.gathering import gather
from environment_server.packing import RewardPacker, RowPacker, pack_roster
from environment_server.plan import Plan
from environment_server.scope import Scope
from environment_server.withholding import Shown, Withholding
from nearsight.protocol.messages import PackedView, Tick, WholeReward
from nearsight.specs import EVERYONE, action_rows
from nearsight.view import NOBODY, AnyStates, Ids, Roster
from nearsight.world import Rewards, State


class Visibility(NamedTuple):
    """The true state on one tick, and for each agent whose states, actions and so on it gets."""

    truth: State
    states: Sequence[Roster]
    actions: Sequence[Roster]
    rewards: Sequence[Roster]
    mail: Sequence[Roster]
    shown: Sequence[Shown] | None = None
    """The variables that each gets of those in its roster. None is all."""


class ViewBuilder:
    def __init__(
        self,
        plan: Plan,
        scope: Scope,
        copies: int,
        learning: bool,
        tampering: Mapping[int, Callable[[AnyStates, Visibility], None]] | None = None,
    ) -> None:
        """`tampering` has a function for each agent whose states it changes in place."""
        layout = self._layout = plan.layout
        self._neighbourhood, self._tampering = plan.neighbourhood, tampering or {}
        self._reward_kind = plan.experiment.view.reward if learning else None
        sight, reach = plan.sight(scope), plan.mail_reach(scope)
        # Mail that reaches everyone needs no roster of its own.
        self._distances = *astuple(sight), sight.states if reach == EVERYONE else reach
        self.withholding = Withholding(plan, scope)
        self._narrowed = scope.narrowed is not None
        self._last_sent: dict[int, AnyStates] | None = {} if plan.misses else None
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
        states, actions, rewards, mail = self._rosters
        shown = self.withholding.shown(states, truth.variables, rng)
        return Visibility(truth, states, actions, rewards, mail, shown)

    def views(self, now: Visibility, before: Visibility | None = None) -> Iterator[PackedView]:
        """For each agent: the states of those in its roster, and its own masks."""
        allowed, deciding, actions = now.truth.allowed, now.truth.deciding, self._layout.actions
        visible = self._states(now)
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
        joints = self._actions(as_rows, before)
        parts = zip(self.views(now, before), joints, self._rewards(rewards, before), strict=True)
        for agent, (view, joint, reward) in enumerate(parts):
            actors = None if before.actions is before.states else pack_roster(before.actions[agent])
            ended = None if terminated is None else terminated[agent].tobytes()
            cut_short = None if truncated is None else truncated[agent].tobytes()
            yield Tick(batch, view, joint, actors, reward, ended, over, cut_short)

    def _states(self, now: Visibility) -> Iterator[bytes]:
        everyone, packer = now.truth.variables, self._state_packer
        alike = not (
            self._neighbourhood.moving or packer.periods.any() or self._last_sent is not None
        )
        rows = packer.by_row(everyone) if alike else []  # All readers get the same bytes.
        for agent, roster in enumerate(now.states):
            if rows and agent not in self._tampering:
                yield _joined(
                    rows, roster, everyone.shape[1], now.shown[agent] if now.shown else None
                )
                continue
            states = gather(roster.agents, everyone, packer.periods)
            if now.shown:
                np.copyto(states, (self._last_sent or {}).get(agent, 0), where=~now.shown[agent])
            if self._last_sent is not None:
                self._last_sent[agent] = states.copy()
            if agent in self._tampering:
                self._tampering[agent](states, now)
            yield packer.together(states)

    def _actions(self, everyone: NDArray[Any], then: Visibility) -> Iterator[bytes]:
        """Evaluation hides the actions of those hidden from sight, which could stand in for it."""
        packer = self._action_packer
        if not self._reward_kind and (then.shown or self._narrowed):
            seen = [_actors_in_view(then, agent) for agent in range(len(everyone))]
        elif self._neighbourhood.moving:
            seen = [roster.agents for roster in then.actions]
        else:
            rows = packer.by_row(everyone)
            return (_joined(rows, roster, everyone.shape[1]) for roster in then.actions)
        return (packer.together(gather(each, everyone, packer.periods)) for each in seen)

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


def _joined(rows: list[bytes], roster: Roster, each: int, shown: Shown | None = None) -> bytes:
    """Of everyone's packed rows, those of the agents in a fixed roster, and of no others."""
    own = [rows[seen * each + n] for seen in roster.agents.ravel().tolist() for n in range(each)]
    if shown is not None:
        zeros = bytes(len(rows[0]))
        own = [
            row if sent else zeros for row, sent in zip(own, shown.ravel().tolist(), strict=True)
        ]
    return b"".join(own)


def _actors_in_view(then: Visibility, agent: int) -> Ids:
    actors, roster = then.actions[agent], then.states[agent]
    in_view = (roster.agents != NOBODY) & (then.shown[agent].any(axis=1) if then.shown else True)
    visible = np.zeros((len(actors), in_view.shape[1]), np.bool_)
    visible[: len(roster)] = in_view[: len(actors)]  # Both rosters go by distance.
    return np.where(visible, actors.agents, NOBODY)
