"""PoEM: policy-based expectation maximisation of finite-state controllers (Liu et al., 2016)."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from agent import em
from agent.forward_backward import Forward, Histories
from agent.steering import steer
from nearsight.controller import Controller, move_shape, normalised
from nearsight.controller_file import read_controllers
from nearsight.description import Brief
from nearsight.errors import BadInput
from nearsight.learner import Arrays, Episode, Learner
from nearsight.logs import Log, read_logs
from nearsight.sections import Chance, InputFile, Section
from nearsight.settings import Experiment

IMITATION_STEPS = 30
LEAN = 3.0
CANDIDATE = "candidate/"


class PoEM(Learner):
    class Settings(Section):
        update: Literal["centred", "plain"] = "centred"
        updates: Annotated[int, Field(ge=1, le=100)] = 3
        exploration: Chance = 0.05
        layers: Annotated[int, Field(ge=1, le=1000)] = 3
        nodes: Annotated[int, Field(ge=1, le=1000)] | None = None
        deterministic: bool = True
        file: InputFile | None = None
        smoothing: Annotated[float, Field(gt=0, le=1)] = 0.1
        logs: InputFile | None = None
        fewest_episodes: Annotated[float, Field(ge=1)] = 100.0

    settings: Settings
    learns_offline = True
    defaults: ClassVar[dict[str, Any]] = {
        "view.distance": 0,
        "view.reward": "global",
        "mail.distance": "all",
        "training.steps": 3_000_000,
        "training.copies": 1000,
        "training.restarts": 12,
        "training.whole_episodes": True,
        "evaluation.episodes": 16_384,
    }

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        self.controller: Controller | None = None
        self._candidate: Controller | None = None
        """The next controller, until the log has shown that enough episodes still vouch for it."""
        self._log: Log | None = None
        self._studied = 0

    async def play(self, episode: Episode) -> None:
        if not episode.learning:
            await steer(episode, self.brief, self.policy())
        elif episode.over and self._log:
            await self._study(episode, self._log)
        else:
            await self._practise(episode)

    def policy(self) -> Controller:
        """The controller that is evaluated and exported."""
        controller = self.controller or self._random(np.random.default_rng(self.brief.seed))
        return controller.likeliest() if self.settings.deterministic else controller

    async def _practise(self, episode: Episode) -> None:
        """Play fresh episodes, and then improve the controller on them."""
        self.controller, self.out_of_memory = self.controller or self._random(episode.rng), False
        log = await steer(episode, self.brief, self.controller.noisy(self.settings.exploration))
        if log:
            histories = Histories.of(log, self.brief)
            for _ in range(self.settings.updates):
                forward = Forward(self.controller, histories)
                self.controller = self._improved(forward, await self._weigh(episode, forward), log)

    async def _study(self, episode: Episode, log: Log) -> None:
        """One update on the log's next episodes. All agents go through their logs in step."""
        first, self._studied = self._studied, self._studied + episode.view.copies
        log = log.select(np.arange(first, self._studied) % len(log))
        histories = Histories.of(log, self.brief)
        self.controller = self.controller or self._imitation(histories, episode.rng)
        forward = Forward(self._candidate or self.controller, histories)
        weights = await self._weigh(episode, forward)
        # A batch that is larger than the log repeats episodes, which adds no evidence.
        distinct = min(len(self._log or log) / len(log), 1)
        if weights.effective_episodes() * distinct < self.settings.fewest_episodes:
            self.out_of_memory = True
        else:
            self.controller = forward.controller
            self._candidate = self._improved(forward, weights, log)

    async def _weigh(self, episode: Episode, forward: Forward) -> em.Weights:
        """The one exchange. Adding in order of id gives every agent the very same weights."""
        own = forward.log_ratios()
        ratios = {letter.sender: letter.data.T for letter in await episode.talk(own.T)}
        ratios[self.brief.id] = own
        return em.Weights((ratios[agent] for agent in sorted(ratios)), self.brief.discount)

    def _improved(self, forward: Forward, weights: em.Weights, log: Log) -> Controller:
        if self.settings.update == "centred":
            return em.centred(forward, weights, log.rewards)
        # Ticks after an episode's end earn zero, so R_min must not be above that.
        return em.plain(forward, weights, log.rewards, min(self.brief.reward_range[0], 0))

    def _imitation(self, histories: Histories, rng: np.random.Generator) -> Controller:
        """Start near the policy that made the log, where its episodes have most to say."""
        controller = self._random(rng, sharpness=0)
        for _ in range(IMITATION_STEPS):
            controller = em.imitated(Forward(controller, histories))
        return controller

    @property
    def _width(self) -> int:
        return self.settings.nodes or max(len(self.brief.actions), 4)

    def _random(self, rng: np.random.Generator, sharpness: float = 2.0) -> Controller:
        """Layers of nodes in a cycle. Moves start uneven, or no node would remember anything."""
        layer, place = np.divmod(np.arange(self.settings.layers * self._width), self._width)
        actions, observations, nodes, _ = shape = move_shape(self.brief, len(layer))
        odds = np.exp(sharpness * rng.normal(size=(observations, nodes, nodes)))
        onward = (layer[:, None] + 1) % self.settings.layers == layer
        choice = 1 + LEAN * (place[:, None] % actions == np.arange(actions))
        tables = 1.0 * (layer == 0), choice, np.broadcast_to(odds * onward, shape).copy()
        start, choice, move = map(normalised, tables)
        return Controller(start, choice, move, tuple(f"n{node}" for node in range(nodes)))

    def save(self) -> Arrays:
        saved = self.controller.arrays() if self.controller else {}
        saved |= self._candidate.arrays(CANDIDATE) if self._candidate else {}
        return saved | (
            self._log.arrays() | {"studied": np.array(self._studied)} if self._log else {}
        )

    def restore(self, saved: Arrays) -> None:
        self.controller = Controller.from_arrays(saved)
        self._candidate = Controller.from_arrays(saved, CANDIDATE)
        self._log, self._studied = Log.from_arrays(saved), int(saved.get("studied", 0))

    @classmethod
    def defaults_given(cls, own: Mapping[str, Any]) -> dict[str, Any]:
        from_file = {"training.restarts": 1} if "file" in own else {}
        from_logs = {
            "learner.layers": 1,
            "training.steps": 0,
            "training.copies": 8000,
            "training.restarts": 1,
            "training.offline_rounds": 100,
        }
        return cls.defaults | from_file | (from_logs if "logs" in own else {})

    @classmethod
    def read_files(cls, settings: Settings, briefs: Sequence[Brief]) -> list[Arrays]:
        states: list[Arrays] = [{} for _ in briefs]
        if settings.file:
            for state, given in zip(states, read_controllers(settings.file, briefs), strict=True):
                state |= given.smoothed(settings.smoothing).arrays()
        if settings.logs:
            for state, log in zip(states, read_logs(settings.logs, briefs), strict=True):
                if len(log) < settings.fewest_episodes:
                    raise BadInput(
                        f"{settings.logs} holds {len(log)} episodes, and learner.fewest_episodes "
                        f"is {settings.fewest_episodes:g}. Record more."
                    )
                state |= log.arrays()
        return states

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        mail, view = experiment.mail, experiment.view
        if not self.settings.file:
            move_shape(self.brief, self.settings.layers * self._width)
        if view.reward != "global" or view.distance == "auto":
            raise BadInput('poem needs view.reward = "global", and a number for view.distance.')
        if mail.distance != "all" or mail.loss or mail.budget is not None or mail.partitions:
            raise BadInput(
                "poem weighs each episode by every agent's choices. It needs mail.distance = "
                '"all", with no loss, budget or partitions.'
            )
        if bool(self.settings.logs) != bool(experiment.training.offline_rounds):
            raise BadInput("learner.logs and training.offline_rounds need each other.")
