"""Turns messages into bytes, and untrusted bytes into checked messages and arrays."""

import contextlib
import functools
import math
import operator
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearsight.errors import ProtocolError
from nearsight.limits import MAX_MESSAGE_BYTES
from nearsight.messages import PROTOCOL, FromAgent, Message

KINDS = {kind: kind.__name__.lower() for kind in get_args(Message)}
_MALFORMED = msgspec.DecodeError, UnicodeError, RecursionError


class Envelope(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """[kind, epoch, number, body]. Each kind has a subclass, with its name for a tag."""

    epoch: int
    """Rises whenever the run goes back to a checkpoint, so that older messages can be told."""
    number: int
    """A request's place in its epoch. The reply repeats it."""
    message: Message


_ENVELOPES: dict[type, Any] = {
    kind: msgspec.defstruct(name, [("message", kind)], bases=(Envelope,), tag=name)
    for kind, name in KINDS.items()
}


def _decoder(kinds: object) -> "msgspec.msgpack.Decoder[Envelope]":
    envelopes = map(_ENVELOPES.get, get_args(kinds))
    return msgspec.msgpack.Decoder(functools.reduce(operator.or_, envelopes))


ANYONE, AN_AGENT = _decoder(Message), _decoder(FromAgent)


def plain(value: object) -> object:
    """Worlds and learners often hand over numpy's numbers and strings."""
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be sent to an agent")


pack = msgspec.msgpack.Encoder(enc_hook=plain).encode


def encode(message: Message, epoch: int = 0, number: int = 0) -> bytes:
    return pack(_ENVELOPES[type(message)](epoch, number, message))


def decode(
    payload: bytes | memoryview, sender: "msgspec.msgpack.Decoder[Envelope]" = ANYONE
) -> Envelope:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message of {len(payload)} bytes is over {MAX_MESSAGE_BYTES}")
    try:
        return sender.decode(payload)
    except msgspec.ValidationError as error:
        raise ProtocolError(_why_refused(payload, error)) from None
    except _MALFORMED:
        raise ProtocolError("a message is not valid msgpack") from None


def checked(kind: str, body: object) -> Message:
    """A message from the parts that a trace keeps of it."""
    return decode(pack([kind, 0, 0, body])).message


class _Offer(msgspec.Struct):
    protocol: int = PROTOCOL


def _why_refused(payload: bytes | memoryview, error: msgspec.ValidationError) -> str:
    with contextlib.suppress(*_MALFORMED):
        offer = msgspec.msgpack.decode(payload, type=tuple[str, int, int, _Offer])[3]
        if offer.protocol != PROTOCOL:
            return f"protocol version {offer.protocol} was offered, but {PROTOCOL} is needed"
    if "`$[3]" in str(error):
        return f"a message does not fit its kind: {str(error).replace('$[3]', 'body'):.200}"
    return "a message is not [kind, epoch, number, body] with a known kind"


def unpack(name: str, data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Read a field as an array that has exactly this shape."""
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != expected:
        raise ProtocolError(f"{name} has {len(data)} bytes where {expected} are needed")
    return np.ndarray(shape, dtype, data)
