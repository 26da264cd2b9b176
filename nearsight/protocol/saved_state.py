"""A learner's saved arrays as bytes: a msgpack map from each name to an .npy file."""

import io
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

_FILES = TypeAdapter(dict[str, bytes])


def pack_arrays(arrays: dict[str, NDArray[Any]]) -> bytes:
    files = {}
    for name in sorted(arrays):
        file = io.BytesIO()
        np.save(file, arrays[name], allow_pickle=False)
        files[name] = file.getbuffer()
    packed: bytes = msgpack.packb(files)
    return packed


def unpack_arrays(packed: bytes) -> dict[str, NDArray[Any]]:
    return {
        name: np.load(io.BytesIO(file), allow_pickle=False)
        for name, file in _FILES.validate_python(msgpack.unpackb(packed)).items()
    }
