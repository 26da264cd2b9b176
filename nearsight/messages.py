"""Every message of the wire protocol. docs/protocol.md is the specification."""

import sys
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nearsight.description import Brief, Sight
from nearsight.limits import MAX_AGENTS, MAX_COPIES

PROTOCOL = 1
MAX_BATCHES = 2
CHUNK_BYTES = 2**20

Version = Annotated[int, Meta(ge=PROTOCOL, le=PROTOCOL)]
Count = Annotated[int, Meta(ge=0)]
Batch = Annotated[int, Meta(ge=0, lt=MAX_BATCHES)]
Dtype = Literal["uint8", "float32", "float64"]
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Text = Annotated[str, Meta(max_length=2**14)]


class PackedRoster(Struct):
    slots: Annotated[int, Meta(ge=1, le=MAX_AGENTS)]
    agents: bytes
    distances: bytes


class PackedView(Struct):
    states: bytes
    roster: PackedRoster | None = None  # None: as in the last view
    allowed: bytes | None = None
    deciding: bytes | None = None


class WholeReward(Struct):
    sums: bytes
    size: Annotated[int, Meta(ge=1, le=256)]
    divisor: Annotated[int, Meta(ge=1, le=MAX_AGENTS)]


class PackedLetter(Struct):
    agent: Annotated[int, Meta(ge=0, lt=MAX_AGENTS)] | None
    """In a post, whom it is for, or None for all in reach. In an inbox, whom it is from."""
    dtype: Dtype
    numbers: Annotated[int, Meta(ge=1, le=2**20)]
    data: bytes
    arrived: bytes | None = None  # None: in every copy
    late: Count = 0


Letters = Annotated[list[PackedLetter], Meta(max_length=2 * MAX_AGENTS)]


# From the server, outside the numbered requests.


class Wait(Struct):
    awaited: Text


class Refused(Struct):
    reason: Text


class Bye(Struct):
    error: Text | None = None


# Requests, from the server.


class Welcome(Struct):
    protocol: Version
    run: Text
    brief: Brief


class Begin(Struct):
    batch: Batch
    copies: Annotated[int, Meta(ge=1, le=MAX_COPIES)]
    learning: bool
    progress: Annotated[float, Meta(ge=0, le=1)]
    sight: Sight
    over: bool
    seed: Count
    view: PackedView


class Tick(Struct):
    batch: Batch
    view: PackedView
    actions: bytes
    actors: PackedRoster | None  # None: the roster of the view that was acted on
    reward: WholeReward | bytes | None
    terminated: bytes | None
    over: bool


class Inbox(Struct):
    batch: Batch
    letters: Letters


class Save(Struct):
    chunk: Count


class Load(Struct):
    data: bytes
    last: bool


# From an agent, outside the numbered replies.


class Hello(Struct):
    protocol: Version
    name: Text
    life: Text


class Failed(Struct):
    error: Text


# Replies, from an agent.


class Ready(Struct):
    pass


class Act(Struct):
    actions: bytes


class Post(Struct):
    letters: Letters


class Done(Struct):
    exhausted: bool = False


class Chunk(Struct):
    data: bytes
    last: bool
    memory: Count = 0
    value_change: Finite | None = None


Request = Welcome | Begin | Tick | Inbox | Save | Load
Reply = Ready | Act | Post | Done | Chunk
FromServer = Request | Wait | Refused | Bye
FromAgent = Reply | Hello | Failed
Message = FromServer | FromAgent
