"""Which connection speaks for which agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nearsight.errors import ProtocolError
from nearsight.protocol.messages import Hello


@dataclass
class Session:
    name: str
    address: bytes | None = None
    """Secret: ZeroMQ would deliver this agent's messages to whoever presented it."""
    incarnation: str | None = None
    past_incarnations: tuple[str | None, ...] = ()
    crashes: int = 0
    last_error: str = ""
    peer: str = ""
    """The network address that it last joined from."""
    host: str = ""
    """Its host's name, if the launcher started it there."""


class Sessions(list[Session]):
    """A credential is good for one session. The transport vouches for each message's credential."""

    def __init__(self, names: Sequence[str], credentials: Mapping[bytes, int]) -> None:
        super().__init__(map(Session, names))
        self._credentials = credentials
        self._owners: dict[bytes, int] = {}

    def owner(self, credential: bytes) -> int:
        if credential not in self._credentials:
            raise ProtocolError("its key is not one of this run's")
        return self._credentials[credential]

    def holder(self, address: bytes) -> int | None:
        return self._owners.get(address)

    def check(self, agent: int, address: bytes, hello: Hello) -> None:
        session = self[agent]
        if hello.name != session.name:
            raise ProtocolError(f"its key is for agent {session.name}, not {hello.name!r:.80}")
        if self.holder(address) not in (None, agent):
            raise ProtocolError("its routing id is another agent's")
        if hello.life in session.past_incarnations:
            raise ProtocolError("a newer process has taken its place")

    def take(self, agent: int, address: bytes, incarnation: str) -> None:
        session = self[agent]
        self._owners.pop(session.address or b"", None)
        self._owners[address] = agent
        session.address, session.incarnation = address, incarnation

    def end(self, agent: int, incarnation: str | None) -> None:
        session = self[agent]
        self._owners.pop(session.address or b"", None)
        session.past_incarnations = (*session.past_incarnations[-15:], incarnation)
        session.address = session.incarnation = None

    @property
    def empty(self) -> list[int]:
        return [agent for agent, session in enumerate(self) if session.address is None]
