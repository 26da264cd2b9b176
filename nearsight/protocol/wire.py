"""Turns messages into bytes, and untrusted bytes into checked messages and arrays."""

import math
import threading
from collections.abc import Callable, Mapping, Sized
from typing import Any, NamedTuple, get_args

import msgpack
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import TypeAdapter, ValidationError

from nearsight.errors import ProtocolError
from nearsight.limits import MAX_MESSAGE_BYTES, MAX_VALUES
from nearsight.protocol.messages import PROTOCOL, FromAgent, Message

Validators = Mapping[str, Callable[[object], Message]]

KINDS: dict[type, str] = {kind: kind.__name__.lower() for kind in get_args(Message)}
FROM_ANYONE: Validators = {
    name: TypeAdapter(kind).validator.validate_python for kind, name in KINDS.items()
}
FROM_AN_AGENT = {KINDS[kind]: FROM_ANYONE[KINDS[kind]] for kind in get_args(FromAgent)}

MOST_ITEMS = 2**20
"""The most items in one message. This bounds memory, as one byte can unpack to a whole list."""
NOT_AN_ENVELOPE = "a message is not [kind, epoch, number, body] with a known kind"


class Envelope(NamedTuple):
    epoch: int
    """Rises whenever the run goes back to a checkpoint, so that older messages can be dropped."""
    number: int
    """A request's place in its epoch. The reply repeats it."""
    message: Message


def encode(message: Message, epoch: int = 0, number: int = 0) -> bytes:
    return _packer.pack((KINDS[type(message)], epoch, number, message))


def decode(payload: bytes | memoryview, validators: Validators = FROM_ANYONE) -> Envelope:
    match _unpacked(payload):
        case [kind, epoch, number, body] if type(epoch) is type(number) is int:
            return Envelope(epoch, number, validated(kind, body, validators))
    raise ProtocolError(NOT_AN_ENVELOPE)


def validated(kind: object, body: object, validators: Validators = FROM_ANYONE) -> Message:
    if not (isinstance(kind, str) and kind in validators):
        raise ProtocolError(NOT_AN_ENVELOPE)
    try:
        return validators[kind](body)
    except ValidationError as error:
        raise ProtocolError(_why_refused(body, error)) from None


def plain(value: Any) -> object:
    """A dataclass as a map, or one of numpy's numbers, which plug-ins often give, as Python's."""
    if hasattr(value, "__dataclass_fields__"):
        return value.__dict__
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be sent to an agent")


class _PerThread(threading.local):
    """Making a packer costs as much as using it, and threads cannot share one."""

    def __init__(self) -> None:
        self.pack: Callable[[object], bytes] = msgpack.Packer(default=plain).pack


_packer = _PerThread()


def pack(value: object) -> bytes:
    return _packer.pack(value)


def unpack(name: str, data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Read a field as an array that has exactly this shape."""
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != expected:
        raise ProtocolError(f"{name} has {len(data)} bytes where {expected} are needed")
    return np.ndarray(shape, dtype, data)


def _unpacked(payload: bytes | memoryview) -> object:
    if (size := len(payload)) > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message of {size} bytes is over {MAX_MESSAGE_BYTES}")
    count = _item_counter() if size > MOST_ITEMS else None
    try:
        return msgpack.unpackb(
            payload,
            list_hook=count,
            object_hook=count,
            max_array_len=MAX_VALUES,
            max_map_len=MAX_VALUES,
        )
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise ProtocolError("a message is not valid msgpack") from None


def _item_counter() -> Callable[[Sized], Sized]:
    total = 0

    def count(container: Sized) -> Sized:
        nonlocal total
        if (total := total + 1 + len(container)) > MOST_ITEMS:
            raise ProtocolError(f"a message holds more than {MOST_ITEMS} items")
        return container

    return count


def _why_refused(body: object, error: ValidationError) -> str:
    match body:
        case {"protocol": int(offered)} if offered != PROTOCOL:
            return f"protocol version {offered} was offered, but {PROTOCOL} is needed"
    first = error.errors(include_input=False)[0]
    place = ".".join(map(str, ("body", *first["loc"])))
    return f"a message does not fit its kind: {place:.100}: {first['msg']}"
