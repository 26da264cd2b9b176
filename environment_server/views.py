"""Who sees what. Every state, action and reward that reaches an agent is selected in this file.

A roster lists the agents in one agent's sight. States and actions are the true ones of those in
the roster, and the reward is the mean over them, unless `view.reward` says otherwise. Mail is the
only other thing that an agent receives, and mail.py keeps it within `mail.distance`. An experiment
can take more away: withholding.py hides single variables, and interventions.py shuffles them.

In the PJA paper, `visibility` is the function neigh, the restrictions of states and actions are f
and g, and `_rewards` is h.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple, TypeVar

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

Part = TypeVar("Part")
ByAgent = Callable[[int], Part]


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
        varies = self._neighbourhood.moving or self._state_packer.periods.any() or plan.misses
        self._alike_for_all_readers, self._workers = not varies, plan.world.workers
        # Tampering draws from one generator, so it must not be shared among threads.
        self._nanoseconds = 0 if tampering else copies * (10 if varies else 0.4)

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

    def views(self, now: Visibility) -> Iterator[PackedView]:
        return self._for_each_agent(self._views(now, None))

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
        view, reward = self._views(now, before), self._rewards(rewards, before)
        joint = self._actions(actions.reshape(len(actions), -1, actions.shape[-1]), before)

        def tick(agent: int) -> Tick:
            actors = None if before.actions is before.states else pack_roster(before.actions[agent])
            ended = None if terminated is None else terminated[agent].tobytes()
            cut_short = None if truncated is None else truncated[agent].tobytes()
            return Tick(
                batch, view(agent), joint(agent), actors, reward(agent), ended, over, cut_short
            )

        return self._for_each_agent(tick)

    def _for_each_agent(self, build: ByAgent[Part]) -> Iterator[Part]:
        return self._workers.map(build, len(self._everyone), self._nanoseconds)

    def _views(self, now: Visibility, before: Visibility | None) -> ByAgent[PackedView]:
        """The states of those in its roster, and its own masks."""
        allowed, deciding, actions = now.truth.allowed, now.truth.deciding, self._layout.actions
        states, same_rosters = self._states(now), before is not None and before.states is now.states
        return lambda agent: PackedView(
            states(agent),
            None if same_rosters else pack_roster(now.states[agent]),
            None if allowed is None else allowed[agent, : len(actions[agent])].tobytes(),
            None if deciding is None else deciding[agent].tobytes(),
        )

    def _states(self, now: Visibility) -> ByAgent[bytes]:
        everyone, packer = now.truth.variables, self._state_packer
        rows = packer.by_agent(everyone) if self._alike_for_all_readers else []

        def seen_by(agent: int) -> bytes:
            roster, shown = now.states[agent], now.shown[agent] if now.shown else None
            if rows and agent not in self._tampering:
                return _joined(rows, roster, shown)
            states = gather(roster.agents, everyone, packer.periods)
            if shown is not None:
                np.copyto(states, (self._last_sent or {}).get(agent, 0), where=~shown)
            if self._last_sent is not None:
                self._last_sent[agent] = states.copy()
            if agent in self._tampering:
                self._tampering[agent](states, now)
            return packer.together(states)

        return seen_by

    def _actions(self, everyone: NDArray[Any], then: Visibility) -> ByAgent[bytes]:
        """Evaluation hides the actions of those hidden from sight, which could stand in for it."""
        packer = self._action_packer
        if not self._reward_kind and (then.shown or self._narrowed):
            seen = [_actors_in_view(then, agent) for agent in range(len(everyone))]
        elif self._neighbourhood.moving:
            seen = [roster.agents for roster in then.actions]
        else:
            rows = packer.by_agent(everyone)
            return lambda agent: _joined(rows, then.actions[agent])
        return lambda agent: packer.together(gather(seen[agent], everyone, packer.periods))

    def _rewards(self, rewards: Rewards, then: Visibility) -> ByAgent[bytes | WholeReward | None]:
        mean_over = self._reward_packer.means(rewards)
        match self._reward_kind:
            case "partial":
                return lambda agent: mean_over(then.rewards[agent].agents)
            case "own":
                return lambda agent: mean_over(self._everyone[agent, None])
        of_the_team = mean_over(self._everyone) if self._reward_kind else None
        return lambda agent: of_the_team


def _joined(everyone: list[memoryview], roster: Roster, shown: Shown | None = None) -> bytes:
    """Of everyone's packed rows, those of the agents in a fixed roster, and of no others."""
    seen = b"".join([everyone[agent] for agent in roster.agents.ravel().tolist()])
    if shown is None:
        return seen
    return (np.frombuffer(seen, np.uint8).reshape(shown.size, -1) * shown.reshape(-1, 1)).tobytes()


def _actors_in_view(then: Visibility, agent: int) -> Ids:
    actors, roster = then.actions[agent], then.states[agent]
    in_view = (roster.agents != NOBODY) & (then.shown[agent].any(axis=1) if then.shown else True)
    visible = np.zeros((len(actors), in_view.shape[1]), np.bool_)
    visible[: len(roster)] = in_view[: len(actors)]  # Both rosters go by distance.
    return np.where(visible, actors.agents, NOBODY)
