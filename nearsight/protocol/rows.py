"""Rows of states or actions as they travel: bit-packed if all are whole, and else as float32."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.bitpack import UNPACKED, BitPacker, OutOfRange, PackedRows
from nearsight.protocol.wire import unpack
from nearsight.specs import Variable


class RealPacker:
    def __init__(self, name: str, copies: int) -> None:
        self._name, self._copies = name, copies
        self.row_bytes = 4 * copies

    def pack(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows

    def first_copy(self, data: bytes) -> bytes:
        return memoryview(data).cast("f")[:: self._copies].tobytes()

    def read(self, data: bytes, count: int, shape: tuple[int, ...]) -> PackedRows:
        rows = unpack(self._name, data, np.float32, count, self._copies)
        if not (finite := np.isfinite(rows)).all():
            raise OutOfRange(self._name, int(finite.all(axis=1).argmin()))
        return PackedRows(rows, UNPACKED, shape)


def packer_for(name: str, variables: Sequence[Variable], copies: int) -> BitPacker | RealPacker:
    if any(variable.is_real for variable in variables):
        return RealPacker(name, copies)
    return BitPacker(name, [variable.size for variable in variables], copies)


class Ranges:
    """Checks floats that stand for some variables, as [..., variable, copy]."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = variables
        self._low, self._high = np.array([each.span for each in variables], np.float32).T[..., None]
        self._whole = np.flatnonzero([not each.is_real for each in variables])

    def fault(self, values: NDArray[Any], where: NDArray[np.bool_] | bool = True) -> str | None:
        """The first value that its variable cannot take, in words."""
        valid = (self._low <= values) & (values <= self._high)
        if len(self._whole):
            valid[..., self._whole, :] &= values[..., self._whole, :] % 1 == 0
        if valid.all(where=where):
            return None
        place = tuple(np.argwhere(~valid & where)[0])
        variable = self._variables[place[-2]]
        span = "outside {:g} to {:g}".format(*variable.span) if variable.bounded else "not finite"
        return f"{variable.name} = {values[place]:g}, {span}"
