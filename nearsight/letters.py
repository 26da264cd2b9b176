"""Letters as they travel: only the copies in which one arrives carry its numbers."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nearsight.messages import PackedLetter
from nearsight.view import Letter
from nearsight.wire import unpack


def pack_letter(to: int | None, data: ArrayLike, copies: int) -> PackedLetter:
    array = np.atleast_2d(np.asarray(data))
    if array.ndim != 2 or array.shape[1] != copies or not len(array):
        raise ValueError(f"a letter is [copy] or [number, copy] for {copies} copies: {array.shape}")
    dtype: Literal["uint8", "float32", "float64"] = "float64"
    if array.dtype in (np.uint8, np.bool_):
        dtype = "uint8"
    elif array.dtype == np.float32:
        dtype = "float32"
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
