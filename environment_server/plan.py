"""An experiment made ready to serve: its world, its neighbourhood and its seeds."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.settings.experiment import Experiment
from nearsight.settings.named_files import replace_files
from nearsight.specs import Brief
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

    @property
    def layout(self) -> Layout:
        return self.world.layout

    def close(self) -> None:
        """A world that holds resources is a context manager, and releases them on exit."""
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
        return Brief(
            name=layout.agents[agent],
            id=agent,
            variables=layout.variables,
            actions=tuple(layout.actions[agent]),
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
        )
