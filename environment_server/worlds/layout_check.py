"""Checks the fixed parts of a world before anything relies on them."""

import math
from collections.abc import Iterator
from numbers import Integral

from nearsight.errors import BadInput
from nearsight.limits import MAX_ACTIONS, MAX_AGENTS, MAX_VALUES, MAX_VARIABLES
from nearsight.specs import Variable, action_variables
from nearsight.world import Layout, World


def check_layout(world: World) -> None:
    layout = getattr(world, "layout", None)
    faults = _faults(layout) if isinstance(layout, Layout) else ["__init__ must set self.layout"]
    for fault in faults:
        raise BadInput(f"{type(world).__name__}: {fault}.")


def _faults(layout: Layout) -> Iterator[str]:
    agents = len(layout.agents)
    if not 1 <= agents <= MAX_AGENTS:
        yield f"there are {agents} agents, and there must be 1 to {MAX_AGENTS}"
    if len(set(layout.agents)) < agents or not all(isinstance(n, str) for n in layout.agents):
        yield "agents' names must be strings, all different"
    if not isinstance(layout.variables, tuple | list):
        yield "variables must be a tuple, which needs a comma if it holds only one"
    if not 1 <= len(layout.variables) <= MAX_VARIABLES:
        yield f"there must be 1 to {MAX_VARIABLES} state variables"
    if len({variable.name for variable in layout.variables}) < len(layout.variables):
        yield "the state variables' names must all differ"
    for variable in layout.variables:
        yield from _variable_faults(variable)
    if layout.own_variables is not None:
        if len(layout.own_variables) != agents:
            yield "own_variables must hold the names of each agent's variables"
        for name in set().union(*layout.own_variables) - {each.name for each in layout.variables}:
            yield f"own_variables names {name!r}, which is not among the variables"
    if len(layout.actions) != agents or not all(
        isinstance(a, tuple | list) for a in layout.actions
    ):
        yield "actions must hold one tuple of names for each agent"
    if not all(1 <= len(names) <= MAX_ACTIONS for names in layout.actions):
        yield f"each agent must have 1 to {MAX_ACTIONS} actions"
    for own in layout.actions:
        if all(isinstance(each, Variable) and each.is_real for each in own):
            yield from (fault for each in action_variables(own) for fault in _variable_faults(each))
        elif not all(isinstance(name, str) for name in own):
            yield "actions' names must be strings, unless each is a Variable.real"
    bounds = layout.reward_range
    if not (len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf):
        yield f"reward_range is {bounds}, and must be two finite numbers, the lower first"
    if layout.horizon is not None and layout.horizon < 1:
        yield f"the horizon is {layout.horizon}, and must be at least 1, or None"
    if not 0 <= layout.discount <= 1:
        yield f"the discount is {layout.discount}, and must be from 0 to 1"
    if layout.discount == 1 and not layout.horizon:
        yield "a discount of 1 needs a horizon at which episodes end (world.horizon)"
    if layout.graph is not None and set(layout.graph) != set(range(agents)):
        yield f"the graph's nodes must be the agents' indices, 0 to {agents - 1}"


def _variable_faults(variable: Variable) -> Iterator[str]:
    if variable.bounds is not None:
        if not variable.bounds[0] <= variable.bounds[1]:
            yield f"{variable.name} has the bounds {variable.bounds}, and the lower must come first"
        if variable.size or variable.labels or variable.wraps:
            yield f"{variable.name} is real, so it cannot have a size or labels, or wrap"
        return
    if len(variable.labels) not in (0, variable.size):
        yield f"{variable.name} has {variable.size} values but {len(variable.labels)} labels"
    if not (isinstance(variable.size, Integral) and 1 <= variable.size <= MAX_VALUES):
        yield f"{variable.name} has {variable.size} values, not an int from 1 to {MAX_VALUES}"
