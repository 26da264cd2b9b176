"""The stages that schedules are made of: train, exchange mail, evaluate, save and load.

Each stage keeps its progress in the journal. After a crash the schedule simply runs again from its
start, and a stage that the journal shows as finished returns at once.
"""

import contextlib
import hashlib
import itertools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from environment_server.interventions import Intervention
from environment_server.plan import Plan
from environment_server.rounds import AgentFault, Rounds, all_of_kind
from environment_server.scope import Scope
from environment_server.training.batches import batches_for
from environment_server.training.checkpoints import Checkpoints, chunk_name
from environment_server.training.episodes import EpisodeResult, EpisodeSpec, play_episode
from environment_server.training.evaluation import summarise_evaluation
from environment_server.training.explanation import explain
from environment_server.training.journal import (
    CURVE_POINTS,
    CurvePoint,
    Evaluation,
    Explanation,
    Journal,
    Loading,
    MailRounds,
    Saving,
    Tally,
    Training,
)
from nearsight.errors import BadInput
from nearsight.limits import MAX_LOGGED_NAMES
from nearsight.protocol.messages import CHUNK_BYTES, PROTOCOL, Chunk, Load, Ready, Save, Welcome

StageRecord = TypeVar("StageRecord", Training, MailRounds, Evaluation, Saving, Loading, Explanation)

TAIL = 5e-5
"""Evaluation leaves out under 0.01% of the value, with a margin."""
FIRST_CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.02
SMALL_CHECKPOINT = 0.004, 1
"""A guess at the seconds and bytes of the next one, until one has been measured."""
SNAPSHOT_SHARE, SNAPSHOT_BYTES, FEWEST_SNAPSHOTS = 0.035, 2**28, 3
"""The most of a stage's time and of the disk that its snapshots take."""


class Stages:
    def __init__(
        self, plan: Plan, rounds: Rounds, checkpoints: Checkpoints, clock: Callable[[], float]
    ) -> None:
        self.plan = plan
        self.journal = Journal()
        self.activity, self.fraction = "Starting", 0.0
        self.checkpoint = 0
        """The newest checkpoint's number."""
        self._rounds, self._checkpoints, self._clock = rounds, checkpoints, clock
        self._agents = range(len(plan.layout.agents))
        self._stages_begun = 0
        self._checkpoint_due = math.inf
        self._last_checkpoint = SMALL_CHECKPOINT

    async def start(self, run: str, checkpoint: int, journal: Journal) -> None:
        """Welcome the agents, and take them back to a checkpoint unless it is 0."""
        self.checkpoint, self.journal = checkpoint, journal
        self._rounds.recorder.rewind(journal.rounds)
        welcomes = (Welcome(PROTOCOL, run, self.plan.brief(agent)) for agent in self._agents)
        for agent, ready in enumerate(all_of_kind(Ready, await self._rounds.post(welcomes))):
            if ready.code not in (None, self.plan.learner_hash):
                raise AgentFault(
                    agent,
                    "its learner's code differs from the server's. Both need the same files, and "
                    "for a built-in learner the same version of Nearsight",
                )
            if ready.code is None:
                journal.unverified = sorted({*journal.unverified, agent})
        if checkpoint:
            await self.restore(checkpoint)
        elif states := self.plan.first_states:
            await self._send_states(
                lambda agent, n: states[agent][n * CHUNK_BYTES : (n + 1) * CHUNK_BYTES]
            )
        self._checkpoint_due = self._clock() + FIRST_CHECKPOINT_SECONDS

    async def train(
        self,
        scope: Scope,
        steps: int,
        extension: bool = False,
        snapshots: bool = True,
        restart: int = 0,
    ) -> Training:
        """Learn for `steps` world steps. An extension explores as training did at its end."""
        record, place = self._record(Training), self._stages_begun
        if not record.episodes and place == len(self.journal.records):
            record.scope = self.journal.scope = scope
            record.extension = extension
        settings = self.plan.experiment.training
        while record.steps < steps and not record.exhausted:
            self.activity, self.fraction = "Training", record.steps / steps
            ticks = min(settings.episode_ticks, math.ceil((steps - record.steps) / settings.copies))
            ticks = settings.episode_ticks if settings.whole_episodes or settings.record else ticks
            progress = 1.0 if extension else self.fraction
            spec = EpisodeSpec(
                (place, record.episodes),
                scope,
                settings.copies,
                ticks,
                True,
                progress,
                restart=restart,
                batches=settings.batches,
            )
            started, carried = self._clock(), self._rounds.bytes_carried
            result = await play_episode(self.plan, self._rounds, self.journal, spec)
            record.seconds += self._clock() - started
            record.bytes_carried += self._rounds.bytes_carried - carried
            _count_episode(record, result, steps, whole=ticks == settings.episode_ticks)
            if not result.steps:
                break  # Every copy is over at reset, so there is nothing to learn from.
            if snapshot := snapshots and self._snapshot_due(record, steps):
                record.snapshots.append((record.steps, self._checkpoints.next_number()))
            if (started := self._clock()) >= self._checkpoint_due or snapshot:
                await self._write_checkpoint(Saving())
                record.seconds += self._clock() - started
        return record

    def _snapshot_due(self, record: Training, steps: int) -> bool:
        """As many as can be afforded are spread evenly. Saving changes nothing that is learned."""
        done, (seconds, size) = record.steps / steps, self._last_checkpoint
        affordable = min(SNAPSHOT_SHARE * record.seconds / done / seconds, SNAPSHOT_BYTES / size)
        count = min(affordable, self.plan.experiment.training.snapshots)
        return done < 1 and affordable >= FEWEST_SNAPSHOTS and len(record.snapshots) < count * done

    async def exchange_mail(self, scope: Scope, rounds: int) -> MailRounds:
        """Play episodes with no world, in which agents talk and learn from what they hold."""
        record, place = self._record(MailRounds), self._stages_begun
        if place == len(self.journal.records):
            self.journal.scope = scope
        plan = self.plan
        copies = plan.experiment.training.copies
        while record.rounds < rounds and not record.exhausted:
            self.activity, self.fraction = "Exchanging mail", record.rounds / rounds
            spec = EpisodeSpec((place, record.rounds), scope, copies, 0, True, self.fraction)
            started = self._clock()
            result = await play_episode(plan, self._rounds, self.journal, spec)
            if not (result.mail_rounds or plan.first_states):
                raise BadInput(
                    "training.offline_rounds: the agents were given no file and send no mail, so "
                    "they have nothing to learn from."
                )
            record.rounds, record.exhausted = record.rounds + 1, bool(result.exhausted)
            record.reason = _first_reason(result)
            record.seconds += self._clock() - started
            if self._clock() >= self._checkpoint_due:
                await self._write_checkpoint(Saving())
        return record

    async def evaluate(self, draw: str = "final") -> Evaluation:
        record = self._record(Evaluation)
        if not record.blocks:
            record = self.journal.records[self._stages_begun - 1] = await self.score(draw)
        return record

    async def score(self, draw: str = "final", secret: int | None = None) -> Evaluation:
        """Measure the policies' value. Scores with the same `draw` meet the same random numbers.

        A `secret` changes the world's numbers. That play leaves no trace, as it cannot be repeated.
        """
        settings, layout = self.plan.experiment.evaluation, self.plan.layout
        scope = self.journal.scope
        ticks, results = layout.ticks_until(TAIL), []
        for done in range(0, settings.episodes, settings.copies):
            self.activity, self.fraction = "Evaluating", done / settings.episodes
            copies = min(settings.copies, settings.episodes - done)
            place = "evaluation", draw, done
            spec = EpisodeSpec(
                place,
                scope,
                copies,
                ticks,
                False,
                first_evaluated=done,
                secret=secret,
                batches=batches_for(copies, self.plan.neighbourhood.moving),
            )
            with self._rounds.recorder.paused() if secret else contextlib.nullcontext():
                results.append(await play_episode(self.plan, self._rounds, self.journal, spec))
        return summarise_evaluation(results, layout, ticks)

    async def explain(self, episodes: int | None = None, for_ranking: bool = False) -> Explanation:
        """Find what each flow is worth. These plays show agents false views, so none is traced."""

        async def play(
            draw: int, copies: int, ticks: int, intervention: Intervention, done: float
        ) -> NDArray[np.float64]:
            self.activity, self.fraction = "Shuffling flows", done
            spec = EpisodeSpec(
                ("explanation", draw),
                self.journal.scope,
                copies,
                ticks,
                False,
                first_evaluated=draw * copies,
                intervention=intervention,
            )
            with self._rounds.recorder.paused():
                return (await play_episode(self.plan, self._rounds, self.journal, spec)).returns

        record = self._record(Explanation)
        if record.flows is None:
            record = await explain(self.plan, play, episodes, for_ranking)
            self.journal.records[self._stages_begun - 1] = record
        return record

    async def keep_untrained(self) -> Saving:
        """Call this first. It is no stage, so it shifts no later stage's random numbers."""
        if not self.journal.untrained:
            self.journal.untrained = Saving()
            await self._write_checkpoint(self.journal.untrained)
        return self.journal.untrained

    async def save(self) -> Saving:
        """Write a checkpoint that is kept for good, and can be loaded."""
        record = self._record(Saving)
        if not record.checkpoint:
            record.scope = self.journal.scope
            await self._write_checkpoint(record)
        return record

    async def load(self, saved: Saving) -> None:
        record = self._record(Loading)
        if not record.done:
            await self.restore(saved.checkpoint)
            record.done, self.journal.scope = True, saved.scope
            self._last_checkpoint = SMALL_CHECKPOINT

    async def restore(self, checkpoint: int) -> None:
        """Hand each agent its own bytes from a checkpoint, and nobody else's."""
        with self._checkpoints.reading(checkpoint) as archive:
            stored = set(archive.namelist())

            def read(agent: int, chunk: int) -> bytes:
                name = chunk_name(agent, chunk)
                return archive.read(name) if name in stored else b""

            await self._send_states(read)

    async def _send_states(self, read: Callable[[int, int], bytes]) -> None:
        for chunk in itertools.count():
            parts = [read(agent, chunk) for agent in self._agents]
            last = not any(parts)
            all_of_kind(Ready, await self._rounds.post(Load(part, last) for part in parts))
            if last:
                return

    async def _write_checkpoint(self, record: Saving) -> None:
        started, number = self._clock(), self._checkpoints.next_number()
        hashes, size = [hashlib.sha256() for _ in self._agents], 0
        with self._checkpoints.writing(number, self.journal) as archive:
            for index in itertools.count():
                chunks = all_of_kind(Chunk, await self._rounds.post([Save(index)] * len(hashes)))
                for agent, chunk in enumerate(chunks):
                    if chunk.data:
                        archive.writestr(chunk_name(agent, index), chunk.data)
                        hashes[agent].update(chunk.data)
                        size += len(chunk.data)
                if all(chunk.last for chunk in chunks):
                    break
            self.journal.rounds = self._rounds.recorder.commit()
            changes = [chunk.value_change for chunk in chunks if chunk.value_change is not None]
            record.checkpoint, record.value_change = number, max(changes, default=None)
            record.memory = sum(chunk.memory for chunk in chunks)
            for agent, chunk in enumerate(chunks):
                if chunk.value_function:
                    record.value_functions.setdefault(chunk.value_function, []).append(agent)
            record.digest = hashlib.sha256(b"".join(each.digest() for each in hashes)).hexdigest()
        self.checkpoint, now = number, self._clock()
        self._last_checkpoint = max(now - started, 1e-6), max(size, 1)
        self._checkpoint_due = now + max(
            FIRST_CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE
        )

    def skip_recorded(self) -> None:
        """Let a new schedule follow the one that wrote the journal."""
        self._stages_begun = len(self.journal.records)

    def _record(self, kind: type[StageRecord]) -> StageRecord:
        if self._stages_begun == len(self.journal.records):
            self.journal.records.append(kind())
        record = self.journal.records[self._stages_begun]
        self._stages_begun += 1
        assert isinstance(record, kind), "the journal was written by another schedule"
        return record


def _count_episode(
    record: Training, result: EpisodeResult, planned_steps: int, whole: bool
) -> None:
    record.episodes += 1
    record.steps += result.steps
    record.exhausted, record.reason = sorted(result.exhausted), _first_reason(result)
    record.information.add(result.information)
    if not whole and record.curve:
        return  # A last episode that is cut short would look like a fall in the curve.
    if len(record.curve) < max(1, CURVE_POINTS * record.steps / planned_steps):
        record.curve.append(CurvePoint(steps=0, seconds=0, episodes=0, total_return=0))
    point = record.curve[-1]
    point.steps, point.seconds = record.steps, record.seconds
    point.episodes += len(result.returns)
    point.total_return += float(result.returns.sum())
    for figures in result.logged:
        for name, value in figures.items():
            if name in point.logged or len(point.logged) < MAX_LOGGED_NAMES:
                point.logged.setdefault(name, Tally()).add(value)


def _first_reason(result: EpisodeResult) -> str:
    return result.exhausted[min(result.exhausted)] if result.exhausted else ""
