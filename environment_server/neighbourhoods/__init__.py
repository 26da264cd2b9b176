"""Who is in sight of whom: the paper's `neigh`. Sight is symmetric and includes oneself."""

from environment_server.neighbourhoods.hops import Hops
from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.errors import BadInput
from nearsight.settings.experiment import ViewSettings
from nearsight.workers import Workers
from nearsight.world import Layout


def neighbourhood_for(layout: Layout, view: ViewSettings, workers: Workers) -> Neighbourhood:
    """Without misses, if those who are missed keep their place."""
    if view.when_missed == "absent":
        return _kind(layout, view, workers)
    if view.variables or view.through:
        raise BadInput(
            'view.when_missed = "last seen" needs hops in a graph, with no view.through.'
        )
    return _kind(layout, view.model_copy(update={"miss": 0.0}), workers)


def misses_for(layout: Layout, view: ViewSettings, workers: Workers) -> Neighbourhood | None:
    return _kind(layout, view, workers) if view.miss and view.when_missed == "last seen" else None


def _kind(layout: Layout, view: ViewSettings, workers: Workers) -> Neighbourhood:
    # The moving kinds are imported late, so that other runs do not wait for their kernels.
    if view.variables:
        from environment_server.neighbourhoods.norm import Norm

        return Norm(layout, view, workers)
    if layout.graph is None:
        raise BadInput("This world has no graph. Name the variables to measure in view.variables.")
    if view.through or view.miss:
        from environment_server.neighbourhoods.paths import Paths

        return Paths(layout, view, workers, layout.graph)
    return Hops(layout.graph)
