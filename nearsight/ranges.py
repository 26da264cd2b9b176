"""Range checks for arrays that compiled loops will use as indices."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import Floats, Integers, kernel, reads
from nearsight.view import States

Bytes = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]


@kernel
def states_fit(states: States, sizes: Integers) -> bool:
    for agent in range(states.shape[0]):
        for variable in range(states.shape[1]):
            seen = states[agent, variable]
            largest = seen[0]
            for copy in range(len(seen)):
                largest = max(largest, seen[copy])
            if largest >= sizes[variable]:
                return False
    return True


@kernel
def bytes_fit(values: Bytes, size: int) -> bool:
    flat = values.ravel()
    largest = np.uint8(0)
    for place in range(len(flat)):
        largest = max(largest, flat[place])
    return bool(largest < size)


@kernel
def all_finite(values: Floats) -> bool:
    finite = True
    for place in range(len(values)):
        finite &= abs(values[place]) < np.float32(np.inf)
    return finite
