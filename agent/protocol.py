"""An agent's side of the protocol: bytes in, bytes out, with no socket and no clock."""

from collections import deque
from dataclasses import astuple

from agent.episode import LiveEpisode
from agent.learner_source import LearnerSource
from nearsight.errors import NothingToJoin, ProtocolError, RunFailed
from nearsight.learner import Measures
from nearsight.limits import MAX_BATCHES
from nearsight.protocol import messages as m
from nearsight.protocol.saved_state import pack_arrays, unpack_arrays
from nearsight.protocol.wire import decode, encode
from nearsight.system.process import release_freed_memory

NOTICES = m.Wait, m.Refused, m.Bye


class Agent:
    """Answers each numbered request once and in order, however often or late it arrives."""

    def __init__(self, name: str, incarnation: str, source: LearnerSource) -> None:
        """`incarnation` is new for each process. It tells the server that the old one is gone."""
        self.hello = encode(m.Hello(m.PROTOCOL, name, incarnation))
        self.finished = False
        self.awaited = ""
        """Whom the server last said that it was waiting for."""
        self._source = source
        self._run = ""
        self._epoch = -1
        self._next_number = 0
        self._recent_replies: deque[bytes] = deque(maxlen=MAX_BATCHES)

    def receive(self, payload: bytes | memoryview) -> bytes | None:
        """Take one message from the server, and return the reply if it has one."""
        envelope = decode(payload)
        epoch, number, message = envelope.epoch, envelope.number, envelope.message
        if isinstance(message, NOTICES):
            self._heed(message)
            return None
        if isinstance(message, m.Welcome) and (message.run != self._run or epoch > self._epoch):
            self._start_epoch(epoch, message)
        behind = self._next_number - number
        if epoch != self._epoch or not 0 <= behind <= len(self._recent_replies):
            return None  # Stale, or early. The server repeats whatever it still needs.
        if behind:
            return self._recent_replies[-behind]
        self._recent_replies.append(encode(self._answer(message), epoch, number))
        self._next_number += 1
        return self._recent_replies[-1]

    def _heed(self, notice: m.Wait | m.Refused | m.Bye) -> None:
        match notice:
            case m.Wait():
                self.awaited = notice.awaited
            case m.Refused():
                raise RunFailed(f"The server refused this agent: {notice.reason}.")
            case m.Bye(error=str(error)):
                raise NothingToJoin(f"The run failed: {error}")
            case m.Bye():
                self.finished = True

    def _start_epoch(self, epoch: int, welcome: m.Welcome) -> None:
        self._run, self._epoch, self._next_number = welcome.run, epoch, 0
        self._recent_replies.clear()
        self.awaited = ""
        self.learner = self._source.make(welcome.brief)
        self._episodes: dict[int, LiveEpisode] = {}
        self._saved = b""
        self._measures = Measures()
        self._loading: list[bytes] = []

    def _answer(self, request: m.Message) -> m.Reply:
        match request:
            case m.Tick() | m.Inbox() if request.batch in self._episodes:
                return self._resume(request.batch, request)
            case m.Begin():
                self._episodes[request.batch] = LiveEpisode(self.learner, request)
                return self._resume(request.batch, None)
            case m.Save():
                return self._chunk(request.chunk)
            case m.Load():
                self._load(request)
                return m.Ready()
            case m.Welcome():
                return m.Ready(self._source.code_hash)
        raise ProtocolError(f"a {type(request).__name__.lower()} message is out of place")

    def _resume(self, batch: int, request: m.Tick | m.Inbox | None) -> m.Reply:
        reply = self._episodes[batch].resume(request)
        if isinstance(reply, m.Done):
            del self._episodes[batch]
        return reply

    def _chunk(self, index: int) -> m.Chunk:
        if index == 0:
            self._measures = self.learner.measure()
            self._make_room()
            self._saved = pack_arrays(self.learner.save())
        start, end = index * m.CHUNK_BYTES, (index + 1) * m.CHUNK_BYTES
        data, last = self._saved[start:end], end >= len(self._saved)
        if last and self._saved:  # The server goes on asking until every agent is done.
            self._saved = b""
            self._make_room()
        return m.Chunk(data, last, *astuple(self._measures))

    def _make_room(self) -> None:
        """All agents save at once, which is when memory peaks. Small tables do not add to that."""
        if self._measures.memory > m.CHUNK_BYTES:
            release_freed_memory()

    def _load(self, request: m.Load) -> None:
        self._loading.append(request.data)
        if request.last:
            self.learner = self._source.make(self.learner.brief)
            self.learner.restore(unpack_arrays(b"".join(self._loading)))
            self._loading.clear()
