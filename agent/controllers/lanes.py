"""Eight doubles as one vector, for kernels whose rows are too short for numba to vectorise.

Lanes add to each other and multiply with each other. Arrays are flat, and no place is checked.
PoEM's sweeps run two to four times as fast with these as with plain numba loops.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 8
_intrinsic = cast(Callable[[object], Callable[..., Any]], intrinsic)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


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
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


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


def _address(builder: Any, data: Any, place: Any) -> Any:
    return builder.bitcast(builder.gep(data, [place]), _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def emit(builder: Any, data: Any, place: Any) -> Any:
        return builder.load(_address(builder, data, place), align=8)

    return _instruction(_LANES, emit, array, types.intp)


@_intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(builder: Any, data: Any, place: Any, lanes: Any) -> Any:
        builder.store(lanes, _address(builder, data, place), align=8)
        return lanes

    return _instruction(_LANES, emit, array, types.intp, _LANES)


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    def emit(builder: Any, number: Any) -> Any:
        lanes = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
        return lanes

    return _instruction(_LANES, emit, types.float64)


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        parts = [builder.extract_element(lanes, ir.IntType(32)(lane)) for lane in range(LANES)]
        while half := len(parts) // 2:
            parts = list(map(builder.fadd, parts[:half], parts[half:]))
        return parts[0]

    return _instruction(types.float64, emit, _LANES)


@_intrinsic
def where(_: Any, test: Any, lanes: Any) -> Any:
    """Zero in each lane where `test` is."""

    def emit(builder: Any, test: Any, lanes: Any) -> Any:
        zero = ir.Constant(_VECTOR, None)
        return builder.select(builder.fcmp_ordered("!=", test, zero), lanes, zero)

    return _instruction(_LANES, emit, _LANES, _LANES)


def _define(operation: Callable[..., Any], name: str) -> None:
    def typed(_: Any, one: Any, other: Any) -> Any:
        return _instruction(_LANES, lambda builder, *two: getattr(builder, name)(*two), one, other)

    apply = _intrinsic(typed)
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
