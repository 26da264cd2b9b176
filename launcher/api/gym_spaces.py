"""A world's variables and actions as Gymnasium's spaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearsight.errors import BadInput
from nearsight.specs import LARGEST_REAL, OwnActions, Variable, action_variables

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ModuleNotFoundError:
    raise BadInput("parallel_env needs PettingZoo: pip install 'nearsight[pettingzoo]'") from None

__all__ = ["ParallelEnv", "action_space", "spaces", "states_space"]


def action_space(own: OwnActions) -> Any:
    parts = action_variables(own)
    return _box([each.span for each in parts]) if parts[0].is_real else spaces.Discrete(len(own))


def states_space(variables: Sequence[Variable], agents: int) -> Any:
    """For [agent, variable]. It holds zero, as empty slots do, and any relative value."""
    if not any(each.is_real for each in variables):
        return spaces.MultiDiscrete(np.tile([each.size for each in variables], (agents, 1)))
    spans = []
    for each in variables:
        low, high = each.span
        low, high = (low - high, high - low) if each.relative and each.is_real else (low, high)
        spans.append((min(low, 0), max(high, 0)))
    return _box([spans] * agents)


def _box(spans: Any) -> Any:
    bounds = np.array(spans, np.float64)
    bounds = np.where(abs(bounds) < LARGEST_REAL, bounds, np.copysign(np.inf, bounds))
    return spaces.Box(*np.moveaxis(bounds.astype(np.float32), -1, 0))
