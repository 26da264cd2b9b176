"""Records each message as it really went out or came in, with its place in the run."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

from environment_server.plan import Plan
from environment_server.samples import Sampler, Truth
from environment_server.trace_log import Fate, TraceLog
from nearsight import trace_format as tf
from nearsight.messages import Inbox, Message
from nearsight.wire import KINDS, pack

NO_MOMENT = tf.MOMENT.pack(tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, 0)


class Moment(NamedTuple):
    """Where a round comes in the run, and what was true then."""

    phase: str
    episode: int
    first_tick: int
    batch: int
    copies: int
    tick: int
    """Within the episode."""
    truth: Truth | None = None
    fates: Sequence[Fate] = ()


BETWEEN_EPISODES = Moment("control", tf.UNKNOWN, tf.UNKNOWN, tf.UNKNOWN, 1, 0)


class RoundRecord:
    """Records nothing."""

    def request(self, agent: int, message: Message, size: int) -> None:
        pass

    def reply(self, agent: int, message: Message, size: int) -> None:
        pass

    def close(self, epoch: int, number: int) -> None:
        pass


class Recorder:
    def __init__(self, plan: Plan, log: TraceLog | None) -> None:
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

    def open_round(self, moment: Moment) -> RoundRecord:
        number, self._next_round = self._next_round, self._next_round + 1
        if not self._log:
            return RoundRecord()
        self._log.begin_round(number)
        self.letters(moment)
        sampled = self._log.keeps_contents and self._sampler.wants(moment.batch)
        return _LoggedRound(self._log, number, moment, self._sampler if sampled else None)

    def letters(self, moment: Moment) -> None:
        """A letter's row has the tick on which it was sent, and the round that settled it."""
        if self._log:
            for tick, fates in itertools.groupby(moment.fates, lambda fate: fate.tick):
                place = _place(self._next_round - 1, moment._replace(tick=tick))
                for fate in fates:
                    self._log.row(place, "letter", *fate[1:])

    def stray(self, kind: str, sender: int, receiver: int, size: int) -> None:
        """A message that belongs to no round."""
        if self._log:
            self._log.row(NO_MOMENT, kind, sender, receiver, size, (1, 0, 0, 0))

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
    def __init__(self, log: TraceLog, number: int, moment: Moment, sampler: Sampler | None) -> None:
        self._log, self._number, self._moment, self._sampler = log, number, moment, sampler
        self._place, self._copies = _place(number, moment), (moment.copies, 0, 0, 0)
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
        moment = self._moment
        replies = [self._replies[agent] for agent in range(len(self._replies))]
        sample = self._sampler.sample(moment.copies, moment.truth, self._requests, replies)
        place = {"epoch": epoch, "number": number, "phase": moment.phase, "batch": moment.batch}
        self._log.contents(self._number, moment.first_tick + moment.tick, pack(place | sample))


def _place(number: int, moment: Moment) -> bytes:
    tick, phase = moment.first_tick + moment.tick, tf.PHASES.index(moment.phase)
    return tf.MOMENT.pack(number, moment.episode, tick, moment.batch, phase)
