"""What each agent was allowed to receive in an episode, worked out again for the audit.

Settings decide wherever they can. Only a search or pruning takes its limits from the trace.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.needs import FlowNames
from nearsight.run_folder import RunFolder
from nearsight.settings.experiment import Experiment
from nearsight.trace.rounds import RecordedRound, variables_of
from nearsight.view import NOBODY, Roster


class Permitted:
    def __init__(self, run: RunFolder, experiment: Experiment, description: dict[str, Any]) -> None:
        self._view, self._mail = view, mail = experiment.view, experiment.mail
        self._moving, self._variables = description["moving"], len(description["variables"])
        names = FlowNames(description["agents"], variables_of(description), self._moving)
        self._listed = set(names.read(run.folder / view.only)) if view.only else None
        self._sight_cuts = names.links("view.cut", view.cut)
        self.mail_cuts = names.links("mail.cut", mail.cut)
        self.may_be_stale = bool(view.miss) and view.when_missed == "last seen"

    def begin(self, first: RecordedRound) -> None:
        """Take on the limits of the episode that starts with this round."""
        view = self._view
        distance, narrowed, pruned = first.scope or (first.sight.states, None, None)
        if view.distance != "auto":
            distance, narrowed = view.first_distance, None
        self.sight = replace(
            view.sight(distance), states=distance if narrowed is None else narrowed
        )
        self.mail_reach = self._mail.reach(distance)
        flows: set[Any] | None = self._listed
        if view.prune and pruned is not None:
            flows = {flow for flow in map(tuple, pruned) if flows is None or flow in flows}
        self._all_flows, self._flows = flows is None, defaultdict[tuple[int, int], list[int]](list)
        for reader, source, variable in flows or ():
            self._flows[reader, variable].append(source)
        self.hides_some = bool(
            flows is not None or self._sight_cuts or self.may_be_stale or narrowed is not None
        )

    def shown(self, agent: int, roster: Roster) -> NDArray[np.bool_]:
        """[slot, variable, copy], or one column for all copies."""
        others = roster.agents
        present = (others != NOBODY) & (roster.distances <= self.sight.states)
        present &= ~np.isin(others, [one for one, to in self._sight_cuts if to == agent])
        if self._all_flows:
            return np.stack([present] * self._variables, axis=1)
        sources = roster.distances if self._moving else others
        listed = (np.isin(sources, self._flows[agent, n]) for n in range(self._variables))
        return np.stack([present & (each | (others == agent)) for each in listed], axis=1)
