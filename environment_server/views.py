"""The one door: every state, action and reward that reaches an agent is cut out here.

In the paper's terms, `look` is neigh, `_states_of` is f, `_actions_of` is g and `_reward_of` is h.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.description import Sight
from nearsight.kernels import Floats, Integers, kernel, reads
from nearsight.messages import PackedRoster, PackedView, Tick
from nearsight.view import NOBODY, Ids, JointActions, Roster, States
from nearsight.world import Layout, Rewards, State


class Scene(NamedTuple):
    """The true state on one tick, and each agent's roster for states, actions and rewards."""

    state: State
    states: Sequence[Roster]
    actions: Sequence[Roster]
    rewards: Sequence[Roster]


class Door:
    def __init__(
        self, layout: Layout, neighbourhood: Neighbourhood, sight: Sight, reward: str | None
    ) -> None:
        """`reward` is "partial", "global" or "own", or None to send no rewards."""
        self._layout, self._neighbourhood = layout, neighbourhood
        self._distances = sight.states, sight.actions, sight.rewards
        self._reward = reward
        self._periods = np.array([each.size if each.relative else 0 for each in layout.variables])
        self._scene: Scene | None = None

    def look(self, state: State, rng: np.random.Generator) -> Scene:
        farthest = max(self._distances)
        rosters = self._neighbourhood.rosters(state.variables, farthest, rng)
        if self._scene is None or self._neighbourhood.moving:
            nearer = set(self._distances) - {farthest}
            cut = {distance: [each.within(distance) for each in rosters] for distance in nearer}
            self._scene = Scene(state, *(cut.get(each, rosters) for each in self._distances))
        return Scene(state, *self._scene[1:])

    def view(self, agent: int, now: Scene, before: Scene | None = None) -> PackedView:
        state, roster = now.state, now.states[agent]
        actions = len(self._layout.actions[agent])
        return PackedView(
            _states_of(roster.agents, state.variables, self._periods).tobytes(),
            None if before and before.states[agent] is roster else _packed(roster),
            None if state.allowed is None else state.allowed[agent, :actions].tobytes(),
            None if state.deciding is None else state.deciding[agent].tobytes(),
        )

    def tick(
        self,
        agent: int,
        batch: int,
        before: Scene,
        actions: JointActions,
        rewards: Rewards,
        now: Scene,
        over: bool,
    ) -> Tick:
        """Actions and rewards are those of the agents in sight when the actions were chosen."""
        actors, terminated = before.actions[agent], now.state.terminated
        return Tick(
            batch,
            self.view(agent, now, before),
            _actions_of(actors.agents, actions).tobytes(),
            None if actors is before.states[agent] else _packed(actors),
            self._reward_for(agent, before.rewards[agent], rewards),
            None if terminated is None else terminated[agent].tobytes(),
            over,
        )

    def _reward_for(self, agent: int, roster: Roster, rewards: Rewards) -> bytes | None:
        match self._reward:
            case "partial":
                return _reward_of(roster.agents, rewards).tobytes()
            case "own":
                return rewards[agent].tobytes()
            case "global":
                if agent == 0:  # Agents are served in order, and all get the same.
                    self._team_reward = rewards.mean(axis=0).tobytes()
                return self._team_reward
        return None


def _packed(roster: Roster) -> PackedRoster:
    return PackedRoster(len(roster), roster.agents.tobytes(), roster.distances.tobytes())


@kernel
def _states_of(seen: Ids, states: States, periods: Integers) -> States:
    """`periods` holds the size of each relative variable, and zero for the others."""
    _, variables, copies = states.shape
    view = np.empty((len(seen), variables, copies), states.dtype)
    for slot in range(len(seen)):
        who = seen[slot]
        for variable in range(variables):
            values, period = view[slot, variable], periods[variable]
            if len(who) == 1 and who[0] != NOBODY:
                theirs = states[who[0], variable]
                for copy in range(copies):
                    values[copy] = theirs[copy]
            else:
                for copy in range(copies):
                    values[copy] = states[max(who[copy], 0), variable, copy] * (who[copy] != NOBODY)
            if period:
                own = states[seen[0, 0], variable]
                for copy in range(copies):
                    offset = np.int32(values[copy]) - np.int32(own[copy])
                    offset += period if offset < 0 else 0
                    values[copy] = offset * (who[min(copy, len(who) - 1)] != NOBODY)
    return view


@kernel
def _actions_of(seen: Ids, actions: JointActions) -> JointActions:
    copies = actions.shape[1]
    as_states = actions.reshape(len(actions), 1, copies)
    return _states_of(seen, as_states, np.zeros(1, np.int64)).reshape(len(seen), copies)


@kernel
def _reward_of(seen: Ids, rewards: Annotated[NDArray[Any], reads(np.float32, 2)]) -> Floats:
    """The mean over those in sight. It is summed in double precision to be the same for all."""
    copies = rewards.shape[1]
    total, count = np.zeros(copies, np.float64), np.zeros(seen.shape[1], np.float32)
    for who in seen:
        if len(who) == 1 and who[0] != NOBODY:
            theirs = rewards[who[0]]
            for copy in range(copies):
                total[copy] += theirs[copy]
            count += 1
        else:
            for copy in range(copies):
                total[copy] += rewards[max(who[copy], 0), copy] if who[copy] != NOBODY else 0
                count[copy] += who[copy] != NOBODY
    mean = np.empty(copies, np.float32)
    for copy in range(copies):
        mean[copy] = np.float32(total[copy]) / (count[0] if len(count) == 1 else count[copy])
    return mean
