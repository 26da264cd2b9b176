"""Which variables of those in a roster are shown, where that is not all of them.

What is withheld reads as zero, and rosters keep their shape, so a trained policy still fits.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.plan import Plan
from environment_server.scope import Scope
from nearsight.view import NOBODY, AnyStates, Roster

Shown = NDArray[np.bool_]
"""[slot, variable, copy], or one column for all copies."""


def sources_in(roster: Roster, moving: bool) -> NDArray[Any]:
    """The source of each slot's flows, or NOBODY for the agent's own slot and for empty ones."""
    sources = np.where(
        roster.agents == NOBODY, NOBODY, roster.distances.astype(int) if moving else roster.agents
    )
    sources[0] = NOBODY
    return sources


class Withholding:
    def __init__(self, plan: Plan, scope: Scope) -> None:
        self._plan, self._scope = plan, scope
        self._variables = len(plan.layout.variables)
        self._kept: defaultdict[int, dict[int, Shown]] = defaultdict(dict)
        for reader, source, variable in scope.flows or ():
            kept = self._kept[reader].setdefault(source, np.zeros(self._variables, np.bool_))
            kept[variable] = True
        self._cut = defaultdict[int, list[int]](list)
        for source, reader in plan.sight_cuts:
            self._cut[reader].append(source)
        self._unless_missed: list[Shown] = []

    def shown(
        self, rosters: Sequence[Roster], states: AnyStates, rng: np.random.Generator
    ) -> list[Shown] | None:
        plan = self._plan
        if self._scope.flows is None and not plan.sight_cuts and not plan.misses:
            return None
        if plan.neighbourhood.moving or not self._unless_missed:
            self._unless_missed = [self._listed_and_uncut(*each) for each in enumerate(rosters)]
        if not plan.misses:
            return self._unless_missed
        spotted = plan.misses.rosters(states, self._scope.states, rng)
        return [
            shown & (roster.agents[:, None] == seen.agents).any(axis=1, keepdims=True)
            for shown, roster, seen in zip(self._unless_missed, rosters, spotted, strict=True)
        ]

    def listed(self, reader: int, roster: Roster) -> Shown:
        """What the scope's flows let through."""
        sources = sources_in(roster, self._plan.neighbourhood.moving)[:, None]
        shown = np.full((len(roster), self._variables, sources.shape[2]), self._scope.flows is None)
        shown[0] = True
        for source, variables in self._kept[reader].items():
            shown |= (sources == source) & variables[:, None]
        return shown

    def _listed_and_uncut(self, reader: int, roster: Roster) -> Shown:
        return self.listed(reader, roster) & ~np.isin(roster.agents, self._cut[reader])[:, None]
