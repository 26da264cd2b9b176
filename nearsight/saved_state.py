"""A learner's saved arrays as bytes: a msgpack map from each name to an .npy file."""

import io
from typing import Any

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray


def pack_arrays(arrays: dict[str, NDArray[Any]]) -> bytes:
    files = {}
    for name in sorted(arrays):
        file = io.BytesIO()
        np.save(file, arrays[name], allow_pickle=False)
        files[name] = file.getbuffer()
    return msgpack.encode(files)


def unpack_arrays(packed: bytes) -> dict[str, NDArray[Any]]:
    return {
        name: np.load(io.BytesIO(file), allow_pickle=False)
        for name, file in msgpack.decode(packed, type=dict[str, memoryview]).items()
    }
