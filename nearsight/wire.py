"""Turns messages into bytes, and untrusted bytes into checked messages and arrays."""

import math
from typing import Any, NamedTuple, get_args

import msgpack
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import TypeAdapter, ValidationError

from nearsight.errors import ProtocolError
from nearsight.limits import MAX_AGENTS, MAX_MESSAGE_BYTES
from nearsight.messages import PROTOCOL, Message

KINDS = {kind: kind.__name__.lower() for kind in get_args(Message)}
_VALIDATORS = {name: TypeAdapter(kind).validator for kind, name in KINDS.items()}
_LONGEST_LIST = 2 * MAX_AGENTS  # msgpack allocates a list before it reads the items


class Envelope(NamedTuple):
    epoch: int
    """Rises whenever the run goes back to a checkpoint, so that older messages can be told."""
    number: int
    """A request's place in its epoch. The reply repeats it."""
    message: Message


def encode(message: Message, epoch: int = 0, number: int = 0) -> bytes:
    payload: bytes = msgpack.packb((KINDS[type(message)], epoch, number, message), default=vars)
    return payload


def decode(payload: bytes | memoryview) -> Envelope:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message of {len(payload)} bytes is over {MAX_MESSAGE_BYTES}")
    try:
        parts = msgpack.unpackb(
            payload, max_array_len=_LONGEST_LIST, max_map_len=1024, max_ext_len=0
        )
    except (ValueError, TypeError) as error:
        raise ProtocolError(f"a message is not valid msgpack ({type(error).__name__})") from None
    match parts:
        case ["hello" | "welcome", _, _, {"protocol": int(version)}] if version != PROTOCOL:
            raise ProtocolError(f"protocol version {version} was offered, but {PROTOCOL} is needed")
        case [str(kind), int(epoch), int(number), body] if kind in _VALIDATORS:
            return Envelope(epoch, number, checked(kind, body))
    raise ProtocolError("a message is not [kind, epoch, number, body] with a known kind")


def checked(kind: str, body: object) -> Message:
    try:
        message: Message = _VALIDATORS[kind].validate_python(body)
    except ValidationError as error:
        # The input stays out of the text: it can be huge, or too deep to print.
        first = error.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"]))
        raise ProtocolError(f"bad {kind} message: {field:.80}: {first['msg']}") from None
    return message


def unpack(name: str, data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Read a field as an array that has exactly this shape."""
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != expected:
        raise ProtocolError(f"{name} has {len(data)} bytes where {expected} are needed")
    return np.ndarray(shape, dtype, data)
