"""Lock step: a round is one numbered request to every agent, and one reply from each.

Whatever the server does over time is a coroutine that awaits rounds. There is no event loop:
`Server` resumes the coroutine when the round that it awaits has all its replies.
"""

from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable, Sequence
from typing import TypeVar

from environment_server.tracing.recorder import (
    BETWEEN_EPISODES,
    Recorder,
    RoundContext,
    RoundRecord,
)
from nearsight.errors import RunFailed
from nearsight.limits import MAX_MESSAGE_BYTES
from nearsight.protocol.messages import Message, Request
from nearsight.protocol.wire import KINDS, encode
from nearsight.trace.format import SERVER

Kind = TypeVar("Kind")


class AgentFault(Exception):
    """An agent's reply breaks the protocol."""

    def __init__(self, agent: int, reason: str) -> None:
        super().__init__(reason)
        self.agent = agent


class Round:
    """Await it for the replies. They come in the agents' order, whichever arrived first."""

    def __init__(self, record: RoundRecord, posted_at: float) -> None:
        self.posted_at = posted_at
        self.unanswered: dict[int, bytes] = {}
        self.replies: dict[int, Message] = {}
        self.record = record

    def __await__(self) -> Generator["Round", None, list[Message]]:
        yield self
        return [self.replies[agent] for agent in range(len(self.replies))]


class Rounds:
    """The rounds of one epoch."""

    def __init__(
        self,
        epoch: int,
        send: Callable[[int, bytes], None],
        recorder: Recorder,
        clock: Callable[[], float],
    ) -> None:
        self.epoch = epoch
        self.recorder = recorder
        self.bytes_carried = 0
        self.reply_seconds: dict[int, float] = {}
        """For each agent, a mean that favours recent rounds."""
        self._send, self._clock = send, clock
        self._posted = 0
        self._open: dict[int, Round] = {}

    def post(self, requests: Iterable[Request], context: RoundContext = BETWEEN_EPISODES) -> Round:
        """Send one request to each agent, in order."""
        number, self._posted = self._posted, self._posted + 1
        posted = self._open[number] = Round(self.recorder.open_round(context), self._clock())
        for agent, request in enumerate(requests):
            payload = posted.unanswered[agent] = encode(request, self.epoch, number)
            if len(payload) > MAX_MESSAGE_BYTES:
                raise RunFailed(
                    f"A message of {len(payload) >> 20} MB is over the limit of "
                    f"{MAX_MESSAGE_BYTES >> 20} MB. Lower view.distance or the number of copies."
                )
            self.bytes_carried += len(payload)
            posted.record.request(agent, request, len(payload))
            self._send(agent, payload)
        return posted

    def accept(self, agent: int, number: int, reply: Message, size: int) -> bool:
        """Take a reply unless it is a repeat. Return whether it completes its round."""
        answered = self._open.get(number)
        if answered is None or answered.unanswered.pop(agent, None) is None:
            self.recorder.outside_round("repeat", agent, SERVER, size)
            return False
        answered.record.reply(agent, reply, size)
        answered.replies[agent] = reply
        seconds = self._clock() - answered.posted_at
        self.reply_seconds[agent] = 0.9 * self.reply_seconds.get(agent, seconds) + 0.1 * seconds
        self.bytes_carried += size
        if not answered.unanswered:
            self._open.pop(number).record.close(self.epoch, number)
        return not answered.unanswered

    def resend(self, agent: int) -> None:
        for posted in self._open.values():
            if agent in posted.unanswered:
                self.recorder.outside_round("repeat", SERVER, agent, len(posted.unanswered[agent]))
                self._send(agent, posted.unanswered[agent])

    @property
    def awaited(self) -> list[int]:
        return list(next(iter(self._open.values())).unanswered) if self._open else []


async def in_turns(coroutines: Iterable[Coroutine[Round, None, None]]) -> None:
    """Run coroutines side by side, one round of each in strict rotation.

    The order never depends on which replies come first, so neither does what agents learn.
    """
    waiting = deque((each, each.send(None)) for each in coroutines)
    while waiting:
        coroutine, awaited = waiting.popleft()
        await awaited
        try:
            waiting.append((coroutine, coroutine.send(None)))
        except StopIteration:
            continue


def all_of_kind(kind: type[Kind], replies: Sequence[object]) -> list[Kind]:
    checked = []
    for agent, reply in enumerate(replies):
        if not isinstance(reply, kind):
            raise AgentFault(agent, f"it sent {KINDS[type(reply)]} where {KINDS[kind]} was due")
        checked.append(reply)
    return checked
