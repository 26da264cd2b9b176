"""PoEM: policy-based expectation maximisation of finite-state controllers (Liu et al., 2016)."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from agent.controllers import em, offline
from agent.controllers.controller import Controller, move_shape, normalised
from agent.controllers.controller_file import read_controllers
from agent.controllers.forward_backward import Forward, Histories
from agent.controllers.logs import Log, read_logs
from agent.controllers.rollout import ControllerLearner, rollout
from nearsight.errors import BadInput
from nearsight.learner import Arrays, Episode
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import InputFile, Probability, Section
from nearsight.specs import Brief

COLLAPSED = (
    "its weights came to rest on too few episodes, so that round's update was dropped. A longer "
    "log would allow more"
)
IMITATION_STEPS = 5
IMITATED_EPISODES = 8192
MOST_LOGGED_NOISE = 0.25
FEWEST_BATCHES = 32
"""A log is split into at least this many batches, to estimate the variance between them."""
MEMORY_WEIGHT = 10
UNEVENNESS = 0.5
OPENING_SPREAD = 1.0
OPTIMISTIC_EVERY, OPTIMISTIC_UNTIL = 3, 0.3
"""Every third restart follows only the best episodes, for this share of its training."""


class PoEM(ControllerLearner):
    class Settings(Section):
        update: Literal["centred", "plain"] = "centred"
        updates: Annotated[int, Field(ge=1, le=100)] = 3
        exploration: Probability = 0.1
        best_share: Annotated[float, Field(ge=0, le=0.5)] = 0.005
        layers: Annotated[int, Field(ge=1, le=1000)] = 3
        nodes: Annotated[int, Field(ge=1, le=1000)] | None = None
        deterministic: bool = True
        file: InputFile | None = None
        smoothing: Annotated[float, Field(gt=0, le=1)] = 0.1
        logs: InputFile | None = None
        fewest_episodes: Annotated[float, Field(ge=2 * FEWEST_BATCHES)] = 100.0

    settings: Settings
    handles_real_values = False
    defaults: ClassVar[dict[str, Any]] = {
        "view.distance": 0,
        "view.reward": "global",
        "mail.distance": "all",
        "training.steps": 1_000_000,
        "training.copies": 1000,
        "training.restarts": 36,
        "training.whole_episodes": True,
        "evaluation.episodes": 8192,
    }

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        self.controller: Controller | None = None
        self._log: Log | None = None
        self._fresh: list[Log] = []
        self._batches_playing = 0

    async def play(self, episode: Episode) -> None:
        if not episode.learning:
            await rollout(episode, self.brief, self.policy())
        elif episode.over and self._log:
            await self._train_offline(episode, self._log)
        else:
            await self._train_online(episode)

    def policy(self) -> Controller:
        controller = self.controller or self._random(np.random.default_rng(self.brief.seed))
        return controller.likeliest() if self.settings.deterministic else controller

    async def _train_online(self, episode: Episode) -> None:
        """Play fresh episodes. The last batch to finish improves the controller on all of them."""
        self.controller, self.exhausted = self.controller or self._random(episode.rng), False
        self._batches_playing += 1
        log = await rollout(episode, self.brief, self.controller.noisy(self.settings.exploration))
        self._batches_playing -= 1
        self._fresh += [log] if log else []
        if self._batches_playing or not self._fresh:
            return
        log, self._fresh = Log.joined(self._fresh), []
        # Most pairs of an action and an observation never occur, and no update would move them.
        occurring, histories = Histories.of(log, self.brief).compacted()
        part = self.controller.part(occurring)
        rewards = self._rewards_to_follow(episode, log)
        for _ in range(self.settings.updates):
            update = self._update(part, em.Centred)
            update.add(*await self._weigh(episode, part, histories), rewards)
            part = update.result()
        self.controller = self.controller.with_part(occurring, part)

    def _rewards_to_follow(self, episode: Episode, log: Log) -> em.Rewards:
        """A prize that takes several steps by several agents is too rare to move the mean.

        Every agent gets the team's reward, so all agree on the best episodes without mail.
        """
        optimistic = episode.restart % OPTIMISTIC_EVERY == 1 and episode.progress < OPTIMISTIC_UNTIL
        if not (optimistic and self.settings.best_share):
            return log.rewards
        returns = log.rewards @ self.brief.discount ** np.arange(log.rewards.shape[1])
        best = returns >= np.quantile(returns, 1 - self.settings.best_share)
        return np.broadcast_to(best[:, None], log.rewards.shape).astype(np.float32)

    async def _train_offline(self, episode: Episode, log: Log) -> None:
        """Update each agent once on the whole log, unless the weights collapse first."""
        if not episode.progress:
            self.controller = self._near_the_log(log, episode.rng)
        assert self.controller
        update = self._update(self.controller, offline.CentredOnLogs)
        if not await self._weigh_log(episode, log, update):
            return
        if not isinstance(update, offline.CentredOnLogs):
            self.controller = update.result()  # Plain EM can update all agents at once.
            return
        # A centred step counts on the others staying as they were, so agents change in turn.
        others = await episode.talk(np.zeros(episode.view.copies, np.uint8))
        for turn in range(1 + len(others)):
            own_turn = turn == self.brief.id
            since = offline.CentredOnLogs(update.controller) if turn and own_turn else None
            if turn and not await self._weigh_log(episode, log, since):
                return
            if own_turn:
                self.controller = update.result(since)

    async def _weigh_log(self, episode: Episode, log: Log, update: em.Update | None) -> bool:
        """Weigh the log in batches, in step with the others. Return whether the weights held."""
        assert self.controller
        effective = []
        count = max(FEWEST_BATCHES, math.ceil(len(log) / episode.view.copies))
        for episodes in np.array_split(np.arange(len(log)), count):
            batch = log.select(episodes)
            forward, weights = await self._weigh(
                episode, self.controller, Histories.of(batch, self.brief)
            )
            effective.append(weights.effective_episodes())
            if update:
                update.add(forward, weights, batch.rewards)
        in_all = count * statistics.harmonic_mean(effective)
        self.exhausted = in_all < self.settings.fewest_episodes and COLLAPSED
        return not self.exhausted

    def _update(self, controller: Controller, centred: type[em.Update]) -> em.Update:
        if self.settings.update == "centred":
            return centred(controller)
        # Ticks after an episode's end earn zero, so R_min must not be above that.
        return em.Plain(controller, min(self.brief.reward_range[0], 0))

    async def _weigh(
        self, episode: Episode, controller: Controller, histories: Histories
    ) -> tuple[Forward, em.Weights]:
        """Exchange importance ratios. Summing them in order of id gives all the same weights."""
        forward = Forward(controller, histories)
        own = forward.log_ratios()
        # A letter has a column for each copy, so further episodes go in further rows.
        (episodes, ticks), copies = own.shape, episode.view.copies
        columns = np.pad(own.T, [(0, 0), (0, -episodes % copies)])
        letters = await episode.talk(columns.reshape(-1, copies))
        ratios = {each.sender: each.data.reshape(ticks, -1).T[:episodes] for each in letters}
        ratios[self.brief.id] = own
        return forward, em.Weights([ratios[agent] for agent in sorted(ratios)], self.brief.discount)

    def _near_the_log(self, log: Log, rng: np.random.Generator) -> Controller:
        """Start near the policy that made the log, where its episodes have most to say."""
        sample = log.select(rng.permutation(len(log))[:IMITATED_EPISODES])
        histories = Histories.of(sample, self.brief)
        if self.controller:
            return offline.as_noisy_as(histories, self.controller, MOST_LOGGED_NOISE)
        controller = self._one_node_per_action()
        for _ in range(IMITATION_STEPS):
            controller = offline.imitated(Forward(controller, histories))
        return controller

    def _one_node_per_action(self) -> Controller:
        actions = len(self.brief.actions)
        move = np.full(move_shape(self.brief, actions), 1 / actions)
        return Controller(move[0, 0, 0], np.eye(actions), move, self.brief.actions).noisy(1e-3)

    @property
    def _width(self) -> int:
        return self.settings.nodes or max(len(self.brief.actions), 4)

    def _random(self, rng: np.random.Generator) -> Controller:
        """A first node, and then layers of nodes in a cycle, one layer for each decision.

        Moves lean towards a shift register of the latest observations. With even moves no node
        would remember anything, and so no update could find that memory pays.
        """
        layers, width = self.settings.layers, self._width
        layer, place = np.divmod(np.arange(-1, layers * width).clip(min=0), width)
        actions, observations, nodes, _ = shape = move_shape(self.brief, len(layer))
        shifted = place * min(observations, math.isqrt(width)) + np.arange(observations)[:, None]
        weights = np.exp(UNEVENNESS * rng.normal(size=shape[1:]))
        weights *= 1 + MEMORY_WEIGHT * width * (shifted[..., None] % width == place)
        weights *= ((layer[:, None] + 1) % layers == layer) & (np.arange(nodes) > 0)
        # Teams that differ only in their first move tie at first, so restarts must differ in it.
        choice = np.exp(np.outer(np.eye(nodes)[0], OPENING_SPREAD * rng.normal(size=actions)))
        tables = np.eye(nodes)[0], choice, np.broadcast_to(weights, shape).copy()
        start, choice, move = map(normalised, tables)
        return Controller(start, choice, move, tuple(f"n{node}" for node in range(nodes)))

    def save(self) -> Arrays:
        kept = [each.arrays() for each in (self.controller, self._log) if each]
        return {name: array for arrays in kept for name, array in arrays.items()}

    def restore(self, saved: Arrays) -> None:
        self.controller, self._log = Controller.from_arrays(saved), Log.from_arrays(saved)

    @classmethod
    def defaults_given(cls, own: Mapping[str, Any]) -> dict[str, Any]:
        from_file = {"training.restarts": 1} if "file" in own else {}
        from_logs = {
            "training.steps": 0,
            "training.copies": 4000,
            "training.restarts": 1,
            "training.offline_rounds": 1,
            "learner.smoothing": 0.002,  # Moves that the log never made only add noise.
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
            move_shape(self.brief, self.settings.layers * self._width + 1)
        if view.reward != "global" or view.distance == "auto":
            raise BadInput('poem needs view.reward = "global", and a number for view.distance.')
        if mail.distance != "all" or mail.loss or mail.budget is not None or mail.partitions:
            raise BadInput(
                "poem weighs each episode by every agent's choices. It needs mail.distance = "
                '"all", with no loss, budget or partitions.'
            )
        if bool(self.settings.logs) != bool(experiment.training.offline_rounds):
            raise BadInput("learner.logs and training.offline_rounds need each other.")
