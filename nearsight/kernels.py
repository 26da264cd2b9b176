"""Compiled loops: a decorator that reads their types from annotations, and the commonest types."""

import contextlib
import functools
import hashlib
import inspect
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_type_hints

import numba
import numba.extending
import numpy as np
from numpy.typing import DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK = 4096
"""A kernel that makes several passes takes this many copies at a time, to stay in the cache."""


def reads(dtype: DTypeLike, axes: int) -> object:
    """The type of a contiguous array that a kernel only reads."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), axes, "C", readonly=True)


def writes(dtype: DTypeLike, axes: int) -> object:
    """The type of a contiguous array that a kernel changes."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), axes, "C")


def kernel(function: Function) -> Function:
    """Compile on import, for the annotated types only, and cache the result on disk.

    Compiling on import lets forked agents share one copy of the machine code. A kernel does not
    hold the GIL, so threads can run kernels side by side.
    """
    scalars = {int: numba.int64, float: numba.float32, bool: numba.boolean}
    choices = [
        get_args(hint)[1:] or [scalars[hint]]
        for name, hint in get_type_hints(function, include_extras=True).items()
        if name != "return"
    ]
    # Arguments that offer the same kinds of number, such as a state and the next, take the same.
    offers = [tuple(getattr(kind, "dtype", kind) for kind in each) for each in choices]
    distinct = list(dict.fromkeys(offers))
    signatures = [
        tuple(
            each[picks[distinct.index(offer)]] for each, offer in zip(choices, offers, strict=True)
        )
        for picks in itertools.product(*(range(len(offer)) for offer in distinct))
    ]
    # numba names its cache files after this, and by itself notices only edits to one file.
    function.__qualname__ += f"_{_dependency_hash(function)}"
    compiled = numba.njit(error_model="numpy", nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # With nowhere to write, compile each time.
        compiled.enable_caching()
    for signature in signatures:
        compiled.compile(signature)
    compiled.disable_compile()
    return cast(Function, compiled)


def _dependency_hash(function: Callable[..., Any]) -> str:
    """A hash of the files of a kernel and of its helpers, and of the constants that they use."""
    digest, files, waiting = hashlib.sha256(), set(), [(function.__code__, function.__globals__)]
    for code, namespace in waiting:
        files.add(code.co_filename)
        waiting += [(each, namespace) for each in code.co_consts if inspect.iscode(each)]
        for value in map(namespace.get, code.co_names):
            helper = getattr(value, "__wrapped__", None)
            if inspect.isfunction(helper):
                if all(helper.__code__ is not known for known, _ in waiting):
                    waiting.append((helper.__code__, helper.__globals__))
            elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
                digest.update(repr(value).encode())
    for content in sorted(map(_read, files)):
        digest.update(content)
    return digest.hexdigest()[:12]


@functools.cache
def _read(file: str) -> bytes:
    return Path(file).read_bytes()


def inline(function: Function) -> Function:
    """Mark a helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@inline
def larger(one: Any, other: Any) -> Any:
    """One instruction, where max() takes several in order to heed NaN."""
    return one if one > other else other


intrinsic = cast(Callable[[object], Callable[..., Any]], numba.extending.intrinsic)
"""Mark a helper that is written in LLVM's instructions."""

Key = Annotated[Any, numba.uint64]
Keys = Annotated[NDArray[np.uint64], reads(np.uint64, 1)]
Floats = Annotated[NDArray[np.float32], reads(np.float32, 1)]
Flags = Annotated[NDArray[np.bool_], reads(np.bool_, 1)]
Integers = Annotated[NDArray[np.int64], reads(np.int64, 1)]
# Unsigned, so that numba does not test each index for a negative one.
Indices = Annotated[NDArray[np.uint32], reads(np.uint32, 1)]
ShortestIndices = Annotated[NDArray[Any], reads(np.uint16, 1), reads(np.uint32, 1)]
"""In 16 bits where they fit, as twice as many then go in a vector."""
