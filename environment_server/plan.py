"""An experiment made ready to serve: its world, its neighbourhood and its seeds."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from environment_server.needs import FlowNames
from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from environment_server.scope import Flow, Scope
from nearsight.settings.experiment import Experiment, as_number
from nearsight.settings.named_files import replace_files
from nearsight.specs import AgentIds, Brief, Sight
from nearsight.world import Layout, World


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    world: World
    neighbourhood: Neighbourhood
    first_states: Sequence[bytes] = ()
    """What each agent starts from, if the learner's settings name files. Opaque to the server."""
    learner_hash: str | None = None
    """What the hash of every agent's code must be."""
    widened: Mapping[str, Any] = field(default_factory=dict)
    """The learner's defaults that let agents see or mail more."""
    unconfined: str = ""
    """Why the learner is not confined, if the experiment itself is the cause."""
    flows: tuple[Flow, ...] | None = None
    """Those of `view.only`."""
    sight_cuts: frozenset[tuple[int, int]] = frozenset()
    mail_cuts: frozenset[tuple[int, int]] = frozenset()
    """The links that are cut, as (from, to)."""
    misses: Neighbourhood | None = None
    """Whom agents spot on each tick, if those whom they miss keep their place in a fixed roster."""

    @property
    def layout(self) -> Layout:
        return self.world.layout

    @property
    def flow_names(self) -> FlowNames:
        return FlowNames(self.layout.agents, self.layout.variables, self.neighbourhood.moving)

    @property
    def first_scope(self) -> Scope:
        return Scope(self.experiment.view.first_distance, flows=self.flows)

    def sight(self, scope: Scope) -> Sight:
        return replace(self.experiment.view.sight(scope.distance), states=scope.states)

    def mail_reach(self, scope: Scope) -> int:
        return self.experiment.mail.reach(scope.distance)

    def close(self) -> None:
        """A world that holds resources is a context manager, and releases them on exit."""
        self.world.workers.close()
        if isinstance(self.world, AbstractContextManager):
            self.world.__exit__(None, None, None)

    def seed(self, *place: object) -> int:
        """The seed for one use at one place in the schedule. No seed reveals another."""
        digest = hashlib.sha256(repr((self.experiment.seed, *place)).encode()).digest()
        return int.from_bytes(digest[:8]) >> 1

    def briefs(self) -> list[Brief]:
        return [self.brief(agent) for agent in range(len(self.layout.agents))]

    def brief(self, agent: int) -> Brief:
        layout, settings = self.world.layout, dict(self.experiment.learner)
        view, mail = self.experiment.view, self.experiment.mail
        reach = view.distance if mail.distance is None else mail.distance
        everyone = (other for other in range(len(layout.agents)) if other != agent)
        return Brief(
            name=layout.agents[agent],
            id=agent,
            variables=layout.variables,
            actions=layout.action_names[agent],
            most_actions=layout.most_actions,
            discount=float(layout.discount),
            reward_range=(float(layout.reward_range[0]), float(layout.reward_range[1])),
            moving=self.neighbourhood.moving,
            memory_limit=int(self.experiment.cluster.memory_mb * 2**20 / len(layout.agents)),
            learner=settings.pop("name"),
            settings=replace_files(settings, lambda file: file.spelled(file.path.name)),
            seed=self.seed("learner", agent),
            record=self.experiment.training.record,
            mail_delay=self.experiment.mail.delay,
            own_variables=tuple(sorted(layout.own_variables[agent]))
            if layout.own_variables
            else None,
            real_actions=layout.real_actions[agent],
            action_width=layout.action_width,
            training_steps=self.experiment.training.steps,
            neighbours=self._others_within(agent, view.distance),
            recipients=tuple(everyone)
            if mail.distance == "all"
            else self._others_within(agent, reach),
        )

    def _others_within(self, agent: int, distance: int | Literal["all", "auto"]) -> AgentIds | None:
        rosters = None if distance == "auto" else self.neighbourhood.fixed(as_number(distance))
        return tuple(rosters[agent].agents[1:, 0].tolist()) if rosters else None
