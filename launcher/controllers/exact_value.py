"""The exact value of a team of controllers on a dpomdp world."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from agent.controllers.controller import Controller
from environment_server.worlds.dpomdp.world import Dpomdp
from nearsight.errors import BadInput

TAIL = 1e-14
MOST_LINKS = 2**25
MOST_WORK = 2**35


def exact_value(world: Dpomdp, controllers: Sequence[Controller]) -> float:
    """Follow the Markov chain over the state and every agent's node."""
    chain, ticks = _chain(world, controllers).T.tocsr(), world.layout.ticks_until(TAIL)
    if ticks * max(chain.nnz, 2**12) > MOST_WORK:
        raise _too_large()
    choices = _jointly([each.choice for each in controllers])
    rewards = (choices @ world.problem.rewards).T.ravel()
    distribution = _jointly([world.problem.start, *(each.start for each in controllers)])
    value = 0.0
    for tick in range(ticks):
        value += world.layout.discount**tick * float(distribution @ rewards)
        distribution = chain @ distribution
    return value


def _chain(world: Dpomdp, controllers: Sequence[Controller]) -> Any:
    model, links, parts = world.problem, 0, []
    nodes = math.prod(len(each.start) for each in controllers)
    if nodes * max(model.rewards.shape) > MOST_LINKS:
        raise _too_large()
    for joint, actions in enumerate(np.ndindex(*map(len, model.actions))):
        moves = sparse.csr_array(model.transitions[joint])
        for seen in np.flatnonzero(model.emissions[joint].any(axis=0)):
            own = zip(controllers, actions, world.published[:, 0, seen], strict=True)
            factors: list[Any] = [moves * model.emissions[joint, :, seen]]
            factors += [sparse.coo_array(c.choice[:, [m]] * c.move[m, o]) for c, m, o in own]
            factors[0].eliminate_zeros()
            if (links := links + math.prod(each.nnz for each in factors)) > MOST_LINKS:
                raise _too_large()
            parts.append(reduce(lambda a, b: sparse.kron(a, b, format="coo"), factors))
    data, rows, columns = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("data", "row", "col")
    )
    return sparse.coo_array((data, (rows, columns)), shape=parts[0].shape)


def _jointly(tables: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    return reduce(lambda a, b: np.asarray(np.kron(a, b), np.float64), tables)


def _too_large() -> BadInput:
    return BadInput("This is too large to value exactly. Estimate it with: nearsight run")
