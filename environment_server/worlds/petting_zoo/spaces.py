"""What actions and observations share: Gymnasium itself, and the bounds of its spaces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import BadInput, RunFailed

try:
    import gymnasium
    from gymnasium import spaces
except ModuleNotFoundError:
    raise BadInput("This world needs PettingZoo: pip install 'nearsight[pettingzoo]'") from None

__all__ = ["broken_contract", "entry_bounds", "gymnasium", "spaces"]


def broken_contract(what: str) -> RunFailed:
    return RunFailed(f"The environment breaks PettingZoo's contract: {what}.")


def entry_bounds(space: Any) -> NDArray[np.float64]:
    """The lowest and highest value of each entry, as [entry, 2]."""
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = space.start, space.start + count - 1
    return np.stack([np.ravel(low), np.ravel(high)], axis=1).astype(np.float64)
