"""Eight numbers as one vector, for kernels whose rows are too short for numba to vectorise.

Lanes add to each other and multiply with each other. Arrays are flat, and no place is checked.
Kernels run two to four times as fast with these as with plain numba loops.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from nearsight.kernels import intrinsic

LANES = 8
_INT = ir.IntType(32)


def room_for(*shape: int) -> NDArray[np.float64]:
    """An empty array whose last axis is rounded up to whole vectors, each in one cache line."""
    shape = *shape[:-1], shape[-1] + -shape[-1] % LANES
    spare = np.empty(math.prod(shape) + LANES)
    first = -spare.ctypes.data // spare.itemsize % LANES
    return spare[first : first - LANES].reshape(shape)


def zeros(*shape: int) -> NDArray[np.float64]:
    (room := room_for(*shape)).fill(0)
    return room


def padded(table: NDArray[np.float64]) -> NDArray[np.float64]:
    copy = zeros(*table.shape)
    copy[..., : table.shape[-1]] = table
    return copy


class _Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype


register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), LANES)
    )
)


def _instruction(result: Any, emit: Callable[..., Any], *given: Any) -> Any:
    """An intrinsic's signature, and its code: `emit` takes the builder and the arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        )
        return emit(builder, *arguments)

    return result(*given), generate


def _address(builder: Any, data: Any, place: Any, count: int = LANES) -> Any:
    vector = ir.VectorType(data.type.pointee, count)
    return builder.bitcast(builder.gep(data, [place]), vector.as_pointer())


def _vector(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(numbers[0].type, len(numbers)), None)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INT(lane))
    return vector


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def emit(builder: Any, data: Any, place: Any) -> Any:
        return builder.load(_address(builder, data, place), align=4)

    return _instruction(_Lanes(array.dtype), emit, array, types.intp)


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(builder: Any, data: Any, place: Any, lanes: Any) -> Any:
        builder.store(lanes, _address(builder, data, place), align=4)
        return lanes

    return _instruction(lanes, emit, array, types.intp, lanes)


@intrinsic
def add_pair(_: Any, records: Any, index: Any, field: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring fields of a record of float32, with one load and one store."""

    def emit(builder: Any, data: Any, index: Any, field: Any, *pair: Any) -> Any:
        fields = builder.bitcast(builder.gep(data, [index]), ir.FloatType().as_pointer())
        address = _address(builder, fields, field, 2)
        added = builder.fadd(builder.load(address, align=4), _vector(builder, list(pair)))
        builder.store(added, address, align=4)
        return field

    return _instruction(types.intp, emit, records, types.uintp, types.intp, *[types.float32] * 2)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    return _instruction(_Lanes(number), lambda builder, x: _vector(builder, [x] * LANES), number)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        parts = [builder.extract_element(lanes, _INT(lane)) for lane in range(LANES)]
        while half := len(parts) // 2:
            parts = list(map(builder.fadd, parts[:half], parts[half:]))
        return parts[0]

    return _instruction(lanes.dtype, emit, lanes)


@intrinsic
def where(_: Any, test: Any, lanes: Any) -> Any:
    """Zero in each lane where `test` is."""

    def emit(builder: Any, test: Any, lanes: Any) -> Any:
        zero = ir.Constant(lanes.type, None)
        return builder.select(builder.fcmp_ordered("!=", test, zero), lanes, zero)

    return _instruction(lanes, emit, lanes, lanes)


def _define(operation: Callable[..., Any], name: str) -> None:
    def typed(_: Any, one: Any, other: Any) -> Any:
        return _instruction(one, lambda builder, *two: getattr(builder, name)(*two), one, other)

    apply = intrinsic(typed)
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
