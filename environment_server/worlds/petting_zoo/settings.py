"""The [world] table of an outside environment."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from environment_server.worlds.networks import Topology
from environment_server.worlds.petting_zoo.observations import ObservationSettings
from nearsight.limits import MAX_VALUES
from nearsight.plugins import FunctionName
from nearsight.settings.validation import InputFile, Probability

AXES = ("x", "y", "z")
Cells = Annotated[int, Field(ge=1, le=MAX_VALUES // 2)]


class EnvironmentSettings(ObservationSettings):
    """All that a process needs to build and run environments."""

    env: FunctionName
    options: dict[str, Any] = Field(default_factory=dict)
    position: FunctionName | None = None
    grid: Annotated[list[Cells], Field(min_length=1, max_length=len(AXES))] | None = None
    results: list[str] | None = None


class AdapterSettings(EnvironmentSettings):
    topology: Topology | None = None
    graph: InputFile | None = None
    literal: bool | None = None
    links: FunctionName | None = None
    isolate: bool | None = None
    discount: Probability = 0.9
    horizon: Annotated[int, Field(ge=1, le=10**6)] | None = None
    reward_range: Annotated[list[float], Field(min_length=2, max_length=2)] = [-1e9, 1e9]  # noqa: RUF012

    @model_validator(mode="after")
    def _one_measure_of_distance(self) -> Self:
        if sum(map(bool, (self.topology, self.graph, self.links, self.position))) != 1:
            raise ValueError("say who is near whom with one of topology, graph, links and position")
        if bool(self.position) != bool(self.grid):
            raise ValueError("position and grid go together")
        return self
