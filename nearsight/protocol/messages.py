"""Every message of the wire protocol. docs/protocol.md is the specification."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictBytes, StrictFloat, StrictInt, StrictStr

from nearsight.limits import MAX_AGENTS, MAX_BATCHES, MAX_COPIES, MAX_LOGGED_NAMES, MAX_NAME_LENGTH
from nearsight.specs import Brief, Sight

PROTOCOL = 1
CHUNK_BYTES = 2**20

Version = Annotated[StrictInt, Field(ge=PROTOCOL, le=PROTOCOL)]
Count = Annotated[StrictInt, Field(ge=0)]
Batch = Annotated[StrictInt, Field(ge=0, lt=MAX_BATCHES)]
Dtype = Literal["uint8", "float32", "float64"]
Finite = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Name = Annotated[StrictStr, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Text = Annotated[StrictStr, Field(max_length=2**14)]


@dataclass
class PackedRoster:
    slots: Annotated[StrictInt, Field(ge=1, le=MAX_AGENTS)]
    agents: StrictBytes
    distances: StrictBytes


@dataclass
class PackedView:
    states: StrictBytes
    roster: PackedRoster | None = None  # None: as in the last view
    allowed: StrictBytes | None = None
    deciding: StrictBytes | None = None


@dataclass
class WholeReward:
    sums: StrictBytes
    size: Annotated[StrictInt, Field(ge=1, le=256)]
    divisor: Annotated[StrictInt, Field(ge=1, le=MAX_AGENTS)]


@dataclass
class PackedLetter:
    agent: Annotated[StrictInt, Field(ge=0, lt=MAX_AGENTS)] | None
    """In a post, whom it is for, or None for all in reach. In an inbox, whom it is from."""
    dtype: Dtype
    numbers: Annotated[StrictInt, Field(ge=1, le=2**20)]
    data: StrictBytes
    arrived: StrictBytes | None = None  # None: in every copy
    late: Count = 0


Letters = Annotated[list[PackedLetter], Field(max_length=2 * MAX_AGENTS)]


# From the server, outside the numbered requests.


@dataclass
class Wait:
    awaited: Text


@dataclass
class Refused:
    reason: Text


@dataclass
class Bye:
    error: Text | None = None


# Requests, from the server.


@dataclass
class Welcome:
    protocol: Version
    run: Text
    brief: Brief


@dataclass
class Begin:
    batch: Batch
    copies: Annotated[StrictInt, Field(ge=1, le=MAX_COPIES)]
    learning: StrictBool
    progress: Annotated[StrictFloat, Field(ge=0, le=1)]
    sight: Sight
    over: StrictBool
    seed: Count
    view: PackedView
    actors: PackedRoster | None = None  # None: the view's roster
    shown: StrictBytes | None = None  # None: every variable
    restart: Count = 0


@dataclass
class Tick:
    batch: Batch
    view: PackedView
    actions: StrictBytes
    actors: PackedRoster | None  # None: the roster of the view that was acted on
    reward: Annotated[WholeReward | StrictBytes, Field(union_mode="left_to_right")] | None
    terminated: StrictBytes | None
    over: StrictBool
    truncated: StrictBytes | None = None


@dataclass
class Inbox:
    batch: Batch
    letters: Letters


@dataclass
class Save:
    chunk: Count


@dataclass
class Load:
    data: StrictBytes
    last: StrictBool


# From an agent, outside the numbered replies.


@dataclass
class Hello:
    protocol: Version
    name: Text
    life: Text
    """The incarnation: a random string that is new for each process of an agent."""


@dataclass
class Failed:
    error: Text


# Replies, from an agent.


@dataclass
class Ready:
    code: Text | None = None
    """In answer to a welcome: a hash of the learner's code."""


@dataclass
class Act:
    actions: StrictBytes


@dataclass
class Post:
    letters: Letters
    label: Name | None = None
    """For the trace alone. Receivers do not get it, as it would be mail that costs nothing."""


@dataclass
class Done:
    exhausted: StrictBool = False
    reason: Text | None = None
    logged: Annotated[dict[Name, Finite], Field(max_length=MAX_LOGGED_NAMES)] | None = None


@dataclass
class Chunk:
    data: StrictBytes
    last: StrictBool
    memory: Count = 0
    value_change: Finite | None = None
    value_function: Name | None = None


Request = Welcome | Begin | Tick | Inbox | Save | Load
Reply = Ready | Act | Post | Done | Chunk
FromServer = Request | Wait | Refused | Bye
FromAgent = Reply | Hello | Failed
Message = FromServer | FromAgent
