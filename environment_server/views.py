"""The one door: every state, action and reward that reaches an agent is cut out here.

In the paper's terms, `look` is neigh, `Cutter.cut` is f and g, and `_reward` is h. Mail, the only
other thing that agents receive, is held to these rosters in post_office.py.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from environment_server.gathering import gather, mean_over, sum_over
from environment_server.plan import Plan
from nearsight.description import EVERYONE, Sight, Variable
from nearsight.digits import DigitCodec
from nearsight.messages import PackedRoster, PackedView, Tick, WholeReward
from nearsight.view import Ids, JointActions, Roster, States
from nearsight.world import Rewards, State


class Scene(NamedTuple):
    """The true state on one tick, and each agent's roster for each thing that it can sense."""

    state: State
    states: Sequence[Roster]
    actions: Sequence[Roster]
    rewards: Sequence[Roster]
    mail: Sequence[Roster]


class Cutter:
    """Restricts an array of [agent, variable, copy] to each agent's roster, and packs it."""

    def __init__(self, name: str, variables: Sequence[Variable], copies: int, moving: bool) -> None:
        self.codec = DigitCodec(name, [each.size for each in variables], copies)
        self._periods = np.array([each.size if each.relative else 0 for each in variables])
        self._same_for_all = not moving and not self._periods.any()

    def cut(self, everything: States, rosters: Sequence[Roster]) -> Iterator[bytes]:
        agents, _, copies = everything.shape
        if self._same_for_all:  # Then each agent's rows need packing only once.
            packed = self.codec.pack(everything.reshape(-1, copies)).reshape(agents, -1)
            rows = [each.tobytes() for each in packed]
            return (
                b"".join([rows[seen] for seen in each.agents.ravel().tolist()]) for each in rosters
            )
        views = (gather(roster.agents, everything, self._periods) for roster in rosters)
        return (self.codec.pack(view.reshape(-1, copies)).tobytes() for view in views)


class Door:
    def __init__(self, plan: Plan, sight: Sight, copies: int, with_rewards: bool) -> None:
        layout, neighbourhood = self._layout, self._neighbourhood = plan.layout, plan.neighbourhood
        self._reward_kind = plan.experiment.view.reward if with_rewards else None
        reach = plan.experiment.mail.reach(sight)
        # Mail that reaches everyone needs no roster.
        self._distances = *astuple(sight), sight.states if reach == EVERYONE else reach
        action = Variable("action", layout.most_actions)
        self._states = Cutter("states", layout.variables, copies, neighbourhood.moving)
        self._actions = Cutter("actions", [action], copies, neighbourhood.moving)
        self._sums = functools.cache(lambda size: DigitCodec("reward", [size], copies))
        self._most_reward = int(layout.reward_range[1])
        self._everyone = np.arange(len(layout.agents), dtype=np.int16)[:, None]
        self._scene: Scene | None = None

    def look(self, state: State, rng: np.random.Generator) -> Scene:
        if self._scene is None or self._neighbourhood.moving:
            farthest = max(self._distances)
            rosters = self._neighbourhood.rosters(state.variables, farthest, rng)
            nearer = set(self._distances) - {farthest}
            cut = {distance: [each.within(distance) for each in rosters] for distance in nearer}
            self._scene = Scene(state, *(cut.get(each, rosters) for each in self._distances))
        return Scene(state, *self._scene[1:])

    def views(self, now: Scene, before: Scene | None = None) -> Iterator[PackedView]:
        allowed, deciding, actions = now.state.allowed, now.state.deciding, self._layout.actions
        unchanged = before is not None and before.states is now.states
        for agent, states in enumerate(self._states.cut(now.state.variables, now.states)):
            yield PackedView(
                states,
                None if unchanged else _packed(now.states[agent]),
                None if allowed is None else allowed[agent, : len(actions[agent])].tobytes(),
                None if deciding is None else deciding[agent].tobytes(),
            )

    def ticks(
        self,
        batch: int,
        before: Scene,
        actions: JointActions,
        rewards: Rewards,
        now: Scene,
        over: bool,
    ) -> Iterator[Tick]:
        """Actions and rewards are those of the agents in sight when the actions were chosen."""
        terminated = now.state.terminated
        joints = self._actions.cut(actions.reshape(len(actions), 1, -1), before.actions)
        parts = zip(self.views(now, before), joints, self._rewards(rewards, before), strict=True)
        for agent, (view, joint, reward) in enumerate(parts):
            actors = None if before.actions is before.states else _packed(before.actions[agent])
            ended = None if terminated is None else terminated[agent].tobytes()
            yield Tick(batch, view, joint, actors, reward, ended, over)

    def _rewards(self, rewards: Rewards, scene: Scene) -> Iterable[bytes | WholeReward | None]:
        match self._reward_kind:
            case "partial":
                return (self._reward(roster.agents, rewards) for roster in scene.rewards)
            case "own":
                return (self._reward(agent[None], rewards) for agent in self._everyone)
            case "global":
                return [self._reward(self._everyone, rewards)] * len(rewards)
        return [None] * len(rewards)

    def _reward(self, seen: Ids, rewards: Rewards) -> bytes | WholeReward:
        """The mean over those seen. Small whole numbers travel as their sum, in a few bits."""
        size = len(seen) * self._most_reward + 1
        if rewards.itemsize == 1 and seen.shape[1] == 1 and size <= 256:
            sums, count = sum_over(seen, rewards)
            return WholeReward(self._sums(size).pack(sums).tobytes(), size, count)
        return mean_over(seen, rewards).tobytes()


def _packed(roster: Roster) -> PackedRoster:
    return PackedRoster(len(roster), roster.agents.tobytes(), roster.distances.tobytes())
