"""Which connection speaks for which agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nearsight.errors import ProtocolError
from nearsight.messages import Hello


@dataclass
class Seat:
    name: str
    address: bytes | None = None
    """Secret: ZeroMQ would deliver this agent's messages to whoever presented it."""
    life: str | None = None
    past_lives: tuple[str | None, ...] = ()
    crashes: int = 0
    last_error: str = ""


class Seats(list[Seat]):
    """A credential is good for one seat. The transport vouches for each message's credential."""

    def __init__(self, names: Sequence[str], credentials: Mapping[bytes, int]) -> None:
        super().__init__(map(Seat, names))
        self._credentials = credentials
        self._owners: dict[bytes, int] = {}

    def owner(self, credential: bytes) -> int:
        if credential not in self._credentials:
            raise ProtocolError("its key is not one of this run's")
        return self._credentials[credential]

    def holder(self, address: bytes) -> int | None:
        return self._owners.get(address)

    def check(self, agent: int, address: bytes, hello: Hello) -> None:
        seat = self[agent]
        if hello.name != seat.name:
            raise ProtocolError(f"its key is for agent {seat.name}, not {hello.name!r:.80}")
        if self.holder(address) not in (None, agent):
            raise ProtocolError("its routing id is another agent's")
        if hello.life in seat.past_lives:
            raise ProtocolError("a newer process has taken its place")

    def take(self, agent: int, address: bytes, life: str) -> None:
        seat = self[agent]
        self._owners.pop(seat.address or b"", None)
        self._owners[address] = agent
        seat.address, seat.life = address, life

    def vacate(self, agent: int, life: str | None) -> None:
        seat = self[agent]
        self._owners.pop(seat.address or b"", None)
        seat.past_lives = (*seat.past_lives[-15:], life)
        seat.address = seat.life = None

    @property
    def empty(self) -> list[int]:
        return [agent for agent, seat in enumerate(self) if seat.address is None]
