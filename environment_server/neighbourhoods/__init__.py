"""Who is in sight of whom: the paper's `neigh`. Sight is symmetric and includes oneself."""

from environment_server.neighbourhoods.hops import Hops
from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.errors import BadInput
from nearsight.settings.experiment import ViewSettings
from nearsight.world import Layout


def neighbourhood_for(layout: Layout, view: ViewSettings) -> Neighbourhood:
    # The moving kinds are imported late, so that other runs do not wait for their kernels.
    if view.variables:
        from environment_server.neighbourhoods.norm import Norm

        return Norm(layout, view)
    if layout.graph is None:
        raise BadInput("This world has no graph. Name the variables to measure in view.variables.")
    if view.through or view.miss:
        from environment_server.neighbourhoods.paths import Paths

        return Paths(layout, view, layout.graph)
    return Hops(layout.graph)
