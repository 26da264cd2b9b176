"""A world as a PettingZoo ParallelEnv. Its observations are built just as agents' views are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.views import ViewBuilder
from environment_server.worlds.guard import WorldGuard
from launcher.api.gym_spaces import ParallelEnv, action_space, spaces, states_space
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from nearsight.errors import BadInput
from nearsight.protocol.view_decoder import ViewDecoder
from nearsight.view import NOBODY, View

ByAgent = dict[str, Any]
NO_LEARNING = {
    "learner": {"name": "random"},
    "search": {},
    "view.prune": False,
    "training.offline_rounds": 0,
    "training.record": False,
    "evaluation.copies": 1,
}
"""Only the world and the view matter here, so nothing else in a run's settings may be refused."""


class WorldEnv(ParallelEnv):  # type: ignore[misc]
    def __init__(self, path: Path | None, settings: Mapping[str, Any]) -> None:
        plan = self._plan = make_plan(GivenSettings.read(path, {**settings, **NO_LEARNING}))
        layout, view = plan.layout, plan.experiment.view
        if view.distance == "auto":
            raise BadInput(
                'A ParallelEnv has one distance. Set view.distance to a number or "all".'
            )
        self.metadata = {"name": plan.experiment.world["name"], "render_modes": []}
        self.render_mode = None
        self.possible_agents = list(layout.agents)
        self.agents: list[str] = []
        self.max_cycles = plan.experiment.training.episode_ticks
        self._index = {name: index for index, name in enumerate(layout.agents)}
        self._sight = view.sight(view.first_distance)
        self._slots = plan.neighbourhood.most_in_sight(self._sight.states) or len(layout.agents)
        self._decoders = [ViewDecoder(plan.brief(index), 1) for index in self._index.values()]
        self._rng = np.random.default_rng()
        self.action_spaces = dict(
            zip(layout.agents, map(action_space, layout.actions), strict=True)
        )
        self.observation_spaces = {name: self._space(name) for name in layout.agents}
        self.state_space = states_space(layout.variables, len(layout.agents))

    def close(self) -> None:
        self._plan.close()

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._world = WorldGuard(self._plan.world, 1, int(self._rng.integers(2**63)))
        self._builder = ViewBuilder(self._plan, self._plan.first_scope, 1, learning=True)
        self._visibility, self._ticks = self._builder.visibility(self._world.state, self._rng), 0
        packed = zip(self._decoders, self._builder.views(self._visibility), strict=True)
        self._views = [decoder.view(view, None) for decoder, view in packed]
        self.agents = [name for name in self.possible_agents if not any(self._ended(name))]
        observations = {name: self._observation(name) for name in self.agents}
        return observations, {name: self._info(name) for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not (acting := self.agents):
            raise RuntimeError("No episode is under way. Call reset().")
        taken = {name: self._allowed_action(name, actions[name]) for name in acting}
        width = self._plan.layout.action_width
        joint = np.zeros((len(self._index), width or 1, 1), np.float32 if width else np.uint8)
        for name, action in taken.items():
            joint[self._index[name], : np.size(action), 0] = action
        joint = joint if width else joint[:, 0]
        earned = self._world.step(joint, np.zeros(1))
        before = self._visibility
        self._visibility = self._builder.visibility(self._world.state, self._rng)
        self._ticks += 1
        ticks = self._builder.ticks(0, before, joint, earned, self._visibility, self._world.over)
        each_agent = zip(self._decoders, ticks, self._views, strict=True)
        outcomes = [decoder.outcome(tick, view) for decoder, tick, view in each_agent]
        self._views = [outcome.view for outcome in outcomes]
        self.agents = [name for name in acting if not any(self._ended(name))]
        return (
            {name: self._observation(name) for name in acting},
            {name: float(outcomes[self._index[name]].reward[0]) for name in acting},
            {name: self._ended(name)[0] for name in acting},
            {name: self._ended(name)[1] for name in acting},
            {name: self._info(name) | {"action": taken[name]} for name in acting},
        )

    def state(self) -> NDArray[Any]:
        """Every agent's variables, as [agent, variable]: for a centralised critic."""
        return self._world.state.variables[..., 0].astype(self.state_space.dtype)

    def _allowed_action(self, name: str, action: Any) -> Any:
        """PettingZoo's own tests ignore masks, so a forbidden action is replaced, not refused."""
        space, view = self.action_spaces[name], self._view(name)
        if real := isinstance(space, spaces.Box):
            action = np.asarray(action, np.float32)
        if action not in (space if real else range(space.n)):
            raise ValueError(f"{action!r} is not in agent {name}'s {space}.")
        if view.deciding is not None and not view.deciding[0]:
            return 0 * action
        if real:
            return action
        if view.allowed is None or view.allowed[int(action), 0]:
            return int(action)
        return int(view.allowed.argmax())

    def _ended(self, name: str) -> tuple[bool, bool]:
        """Whether an agent has terminated, and else whether it has been truncated."""
        terminated, truncated = (
            mask is not None and bool(mask[self._index[name], 0])
            for mask in (self._world.state.terminated, self._world.state.truncated)
        )
        return terminated, not terminated and (truncated or self._ticks >= self.max_cycles)

    def _view(self, name: str) -> View:
        return self._views[self._index[name]]

    def _info(self, name: str) -> dict[str, Any]:
        deciding = self._view(name).deciding
        return {"deciding": deciding is None or bool(deciding[0])}

    def _observation(self, name: str) -> dict[str, NDArray[Any]]:
        view, parts = self._view(name), self.observation_spaces[name]
        seen = {
            "agents": self._padded(view.roster.agents, NOBODY, np.int64),
            "distances": self._padded(view.roster.distances, 0, np.int64),
            "states": self._padded(view.states, 0, parts["states"].dtype),
        }
        if "action_mask" in parts.spaces:
            mask = seen["action_mask"] = np.ones(self.action_spaces[name].n, np.int8)
            if view.allowed is not None and view.allowed.any():
                mask[:] = view.allowed[:, 0]
        return seen

    def _padded(self, seen: NDArray[Any], empty: int, dtype: Any) -> NDArray[Any]:
        padded = np.full((self._slots, *seen.shape[1:-1]), empty, dtype)
        padded[: len(seen)] = seen[..., 0]
        return padded

    def _space(self, name: str) -> Any:
        slots, actions = (self._slots,), self.action_spaces[name]
        farthest = max(self._sight.states, 1)  # Gymnasium warns of a Box with a single value.
        parts = {
            "agents": spaces.Box(NOBODY, len(self._index) - 1, slots, np.int64),
            "distances": spaces.Box(0, farthest, slots, np.int64),
            "states": states_space(self._plan.layout.variables, self._slots),
        }
        if isinstance(actions, spaces.Discrete):
            parts["action_mask"] = spaces.MultiBinary(int(actions.n))
        return spaces.Dict(**parts)
