"""A learner's saved arrays as bytes: a msgpack map from each name to an .npy file."""

import io
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

_FILES = TypeAdapter(dict[str, bytes])


def pack_arrays(arrays: dict[str, NDArray[Any]]) -> bytes:
    """Each array is copied as few times as can be, since all agents save at once."""
    packed = io.BytesIO()
    packed.write(msgpack.Packer().pack_map_header(len(arrays)))
    for name in sorted(arrays):
        np.save(file := io.BytesIO(), arrays[name], allow_pickle=False)
        packed.write(msgpack.packb(name) + _bin_header(file.tell()))
        packed.write(file.getbuffer())
    return packed.getvalue()


def _bin_header(size: int) -> bytes:
    """msgpack's shortest form, as its packer would write it after copying the contents."""
    code, width = (0xC4, 1) if size < 2**8 else (0xC5, 2) if size < 2**16 else (0xC6, 4)
    return bytes([code]) + size.to_bytes(width)


def unpack_arrays(packed: bytes) -> dict[str, NDArray[Any]]:
    return {
        name: np.load(io.BytesIO(file), allow_pickle=False)
        for name, file in _FILES.validate_python(msgpack.unpackb(packed)).items()
    }
