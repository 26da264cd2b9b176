"""Random numbers for kernels. Each comes from a key and its place, whichever thread draws it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import Key, inline

GENERATORS, OUTPUTS_IN_A_ROW = 16, 4
"""With these as constants, the compiler keeps the generators side by side in vector registers."""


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
def block_of_bits(key: Key, place: int, count: int) -> NDArray[np.uint32]:
    """At least `count` inputs for `uniform`, at an eighth of the cost of as many calls of `draw`.

    They come from Doty-Humphrey's SFC64, which needs no multiplication, seeded by `random_bits`.
    """
    states, stride = np.empty(3 * GENERATORS, np.uint64), GENERATORS * OUTPUTS_IN_A_ROW
    for word in range(len(states)):
        states[word] = random_bits(key, place * len(states) + word)
    words = np.empty(-(-count // (2 * stride)) * stride, np.uint64)
    for first in range(0, len(words), stride):
        outputs = words[first:]
        for lane in range(GENERATORS):
            a, b, c = states[lane], states[GENERATORS + lane], states[2 * GENERATORS + lane]
            for turn in range(OUTPUTS_IN_A_ROW):
                output = a + b + np.uint64(first // GENERATORS + turn)
                rotated = c << np.uint64(24) | c >> np.uint64(40)
                a, b, c = b ^ b >> np.uint64(11), c + (c << np.uint64(3)), rotated + output
                outputs[turn * GENERATORS + lane] = output
            states[lane], states[GENERATORS + lane], states[2 * GENERATORS + lane] = a, b, c
    return words.view(np.uint32)


@inline
def sample_index(weights: NDArray[Any], mark: float) -> Any:
    """Sample in proportion to `weights`, given a uniform draw from 0 to their sum.

    Rounding cannot make it return an index whose weight is zero.
    """
    sampled = np.uint64(0)
    for index in range(np.uint64(len(weights))):
        sampled = np.uint64(index) if mark >= 0 and weights[index] else sampled
        mark -= weights[index]
    return sampled
