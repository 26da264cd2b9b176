"""Letters as they travel: only the copies in which one arrives carry its numbers."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from nearsight.protocol.messages import Dtype, PackedLetter
from nearsight.protocol.wire import unpack
from nearsight.view import Letter

TRAVELS_AS: dict[str, Dtype] = {"B": "uint8", "?": "uint8", "f": "float32"}
ITEM_BYTES = {name: np.dtype(name).itemsize for name in get_args(Dtype)}


def pack_letter(to: int | None, data: ArrayLike, copies: int) -> PackedLetter:
    array = np.array(data, copy=None, ndmin=2)
    if array.ndim != 2 or array.shape[1] != copies or not len(array):
        raise ValueError(f"a letter is [copy] or [number, copy] for {copies} copies: {array.shape}")
    dtype = TRAVELS_AS.get(array.dtype.char, "float64")
    recipient = None if to is None else int(to)
    return PackedLetter(recipient, dtype, len(array), array.astype(dtype, copy=False).tobytes())


def unpack_letter(packed: PackedLetter, copies: int) -> Letter:
    if packed.arrived is None:
        arrived = np.ones(copies, np.bool_)
        data = unpack("a letter", packed.data, packed.dtype, packed.numbers, copies)
    else:
        arrived = unpack("arrived", packed.arrived, np.uint8, copies) != 0
        shape = packed.numbers, int(np.count_nonzero(arrived))
        carried = unpack("a letter", packed.data, packed.dtype, *shape)
        data = np.zeros((packed.numbers, copies), packed.dtype)
        data[:, arrived] = carried
    return Letter(packed.agent or 0, data, arrived, packed.late)
