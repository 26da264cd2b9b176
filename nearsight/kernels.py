"""Compiled loops: a decorator that reads their types from annotations, and their random bits."""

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


intrinsic = cast(Callable[[object], Callable[..., Any]], numba.extending.intrinsic)
"""Mark a helper that is written in LLVM's instructions."""

Key = Annotated[Any, numba.uint64]
Keys = Annotated[NDArray[np.uint64], reads(np.uint64, 1)]
Floats = Annotated[NDArray[np.float32], reads(np.float32, 1)]
Flags = Annotated[NDArray[np.bool_], reads(np.bool_, 1)]
Integers = Annotated[NDArray[np.int64], reads(np.int64, 1)]
# Unsigned, so that numba does not test each index for a negative one.
Indices = Annotated[NDArray[np.uint32], reads(np.uint32, 1)]


def fresh_key(rng: np.random.Generator) -> Key:
    """A key for `draw`. Use each for one call of a kernel."""
    return np.uint64(rng.bit_generator.random_raw())


@inline
def scramble(bits: Key) -> Key:
    """SplitMix64's finaliser: a bijection in which each input bit moves every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_bits(key: Key, counter: int) -> Key:
    """Draws share no state, so loops over them vectorise, and threads can share the work."""
    return scramble(key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15))


@inline
def uniform(bits: np.uint32) -> Any:
    """A number in [0, 1). Near zero it has steps of 2⁻³¹, so rare events keep their probability."""
    return np.float32(np.int32(bits >> np.uint32(1))) * np.float32(2.0**-31 * (1 - 2.0**-24))


@inline
def draw(key: Key, counter: int) -> Any:
    return uniform(np.uint32(random_bits(key, counter)))


@inline
def fill_with_bits(block: NDArray[np.uint32], key: Key, first: int) -> None:
    """Bits for `uniform`, at half the cost of `draw`. The block's length and `first` are even."""
    words = block.view(np.uint64)
    for place in range(len(words)):
        words[place] = random_bits(key, first // 2 + place)


@inline
def sample_index(weights: NDArray[np.float64], mark: float) -> Any:
    """Sample in proportion to `weights`, given a uniform draw from 0 to their sum.

    Rounding cannot make it return an index whose weight is zero.
    """
    sampled = np.uint64(0)
    for index in range(np.uint64(len(weights))):
        sampled = np.uint64(index) if mark >= 0 and weights[index] else sampled
        mark -= weights[index]
    return sampled
