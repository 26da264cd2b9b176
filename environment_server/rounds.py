"""Lock step: a round is one numbered request to every agent, and one reply from each."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TypeVar

from nearsight.errors import RunFailed
from nearsight.limits import MAX_MESSAGE_BYTES
from nearsight.messages import Message, Request
from nearsight.wire import KINDS, encode

Kind = TypeVar("Kind")


class AgentFault(Exception):
    """An agent's reply breaks the protocol."""

    def __init__(self, agent: int, reason: str) -> None:
        super().__init__(reason)
        self.agent = agent


class Round:
    """Await it for the replies. They come in the agents' order, whichever arrived first."""

    def __init__(self) -> None:
        self.unanswered: dict[int, bytes] = {}
        self.replies: dict[int, Message] = {}

    def __await__(self) -> Generator[None, None, list[Message]]:
        while self.unanswered:
            yield
        return [self.replies[agent] for agent in range(len(self.replies))]


class Rounds:
    """The rounds of one epoch."""

    def __init__(self, epoch: int, send: Callable[[int, bytes], None]) -> None:
        self.epoch = epoch
        self.bytes_carried = 0
        self._send = send
        self._posted = 0
        self._open: dict[int, Round] = {}

    def post(self, requests: Iterable[Request]) -> Round:
        """Send one request to each agent, in order."""
        number, self._posted = self._posted, self._posted + 1
        posted = self._open[number] = Round()
        for agent, request in enumerate(requests):
            payload = posted.unanswered[agent] = encode(request, self.epoch, number)
            if len(payload) > MAX_MESSAGE_BYTES:
                raise RunFailed(
                    f"A message of {len(payload) >> 20} MB is over the limit of "
                    f"{MAX_MESSAGE_BYTES >> 20} MB. Lower view.distance or the number of copies."
                )
            self.bytes_carried += len(payload)
            self._send(agent, payload)
        return posted

    def accept(self, agent: int, number: int, reply: Message, size: int) -> bool:
        """Take a reply unless it is a repeat. Return whether it completes its round."""
        answered = self._open.get(number)
        if answered is None or answered.unanswered.pop(agent, None) is None:
            return False
        answered.replies[agent] = reply
        self.bytes_carried += size
        if not answered.unanswered:
            del self._open[number]
        return not answered.unanswered

    def resend(self, agent: int) -> None:
        for posted in self._open.values():
            if agent in posted.unanswered:
                self._send(agent, posted.unanswered[agent])

    @property
    def awaited(self) -> list[int]:
        return list(next(iter(self._open.values())).unanswered) if self._open else []


def all_of_kind(kind: type[Kind], replies: Sequence[object]) -> list[Kind]:
    checked = []
    for agent, reply in enumerate(replies):
        if not isinstance(reply, kind):
            raise AgentFault(agent, f"it sent {KINDS[type(reply)]} where {KINDS[kind]} was due")
        checked.append(reply)
    return checked
