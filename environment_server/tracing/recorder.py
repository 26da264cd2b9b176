"""Records each message as it really went out or came in, with its place in the run."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from environment_server.plan import Plan
from environment_server.tracing.payloads import Sampler, Truth
from environment_server.tracing.writer import Delivery, TraceWriter
from nearsight.protocol.messages import Inbox, Message
from nearsight.protocol.wire import KINDS, pack
from nearsight.trace import format as tf

NO_CONTEXT = tf.CONTEXT.pack(tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, 0)


class RoundContext(NamedTuple):
    """Where a round comes in the run, and what was true then."""

    phase: str
    episode: int
    first_tick: int
    batch: int
    copies: int
    tick: int
    """Within the episode."""
    truth: Truth | None = None
    deliveries: Sequence[Delivery] = ()


BETWEEN_EPISODES = RoundContext("control", tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, 1, 0)


class RoundRecord:
    """Records nothing."""

    def request(self, agent: int, message: Message, size: int) -> None:
        pass

    def reply(self, agent: int, message: Message, size: int) -> None:
        pass

    def close(self, epoch: int, number: int) -> None:
        pass


class Recorder:
    def __init__(self, plan: Plan, log: TraceWriter | None) -> None:
        self._log = log
        self._sampler = Sampler(plan)
        self._next_round = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._log:
            try:
                if not failure:
                    self.commit()
            finally:
                self._log.close()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        log, next_round, self._log = self._log, self._next_round, None
        try:
            yield
        finally:
            self._log, self._next_round = log, next_round

    def open_round(self, context: RoundContext) -> RoundRecord:
        number, self._next_round = self._next_round, self._next_round + 1
        if not self._log:
            return RoundRecord()
        self._log.begin_round(number)
        self.letters(context)
        sampled = self._log.keeps_contents and self._sampler.wants(context.batch)
        return _LoggedRound(self._log, number, context, self._sampler if sampled else None)

    def letters(self, context: RoundContext) -> None:
        """A letter's row has the tick on which it was sent, and the round that settled it."""
        if self._log:
            for tick, deliveries in itertools.groupby(
                context.deliveries, lambda delivery: delivery.tick
            ):
                place = _place(self._next_round - 1, context._replace(tick=tick))
                for delivery in deliveries:
                    self._log.row(place, "letter", *delivery[1:])

    def outside_round(self, kind: str, sender: int, receiver: int, size: int) -> None:
        """A message that belongs to no round."""
        if self._log:
            self._log.row(NO_CONTEXT, kind, sender, receiver, size, (1, 0, 0, 0))

    def rewind(self, to_round: int) -> None:
        """The run goes on from a checkpoint, so all that was recorded after it is undone."""
        self._next_round = to_round
        if self._log:
            self._log.forget_totals()
            place = _place(to_round, BETWEEN_EPISODES)
            self._log.row(place, "rewind", 0, 0, 0, (0, 0, 0, 0))
            self._log.contents(to_round, tf.REWIND, b"")

    def commit(self) -> int:
        """Make the trace so far durable. Return the round that a recovery would rewind to."""
        if self._log:
            self._log.commit(self._next_round - 1)
        return self._next_round


class _LoggedRound(RoundRecord):
    def __init__(
        self, log: TraceWriter, number: int, context: RoundContext, sampler: Sampler | None
    ) -> None:
        self._log, self._number, self._context, self._sampler = log, number, context, sampler
        self._place, self._copies = _place(number, context), (context.copies, 0, 0, 0)
        self._requests: list[Message] = []
        self._replies: dict[int, Message] = {}

    def request(self, agent: int, message: Message, size: int) -> None:
        if isinstance(message, Inbox):  # Its letters have rows of their own.
            size -= sum(len(letter.data) for letter in message.letters)
        self._log.row(self._place, KINDS[type(message)], tf.SERVER, agent, size, self._copies)
        if self._sampler:
            self._requests.append(message)

    def reply(self, agent: int, message: Message, size: int) -> None:
        self._log.row(self._place, KINDS[type(message)], agent, tf.SERVER, size, self._copies)
        if self._sampler:
            self._replies[agent] = message

    def close(self, epoch: int, number: int) -> None:
        if not self._sampler:
            return
        context = self._context
        replies = [self._replies[agent] for agent in range(len(self._replies))]
        sample = self._sampler.sample(context.copies, context.truth, self._requests, replies)
        place = {"epoch": epoch, "number": number, "phase": context.phase, "batch": context.batch}
        self._log.contents(self._number, context.first_tick + context.tick, pack(place | sample))


def _place(number: int, context: RoundContext) -> bytes:
    tick, phase = context.first_tick + context.tick, tf.PHASES.index(context.phase)
    return tf.CONTEXT.pack(number, context.episode, tick, context.batch, phase)
