"""The networks that worlds run on: a named topology, or a graph file."""

import math
from typing import Annotated, Any, Literal, Self

import networkx as nx
from pydantic import Field, model_validator

from environment_server.graph_files import read_graph
from nearsight.errors import BadInput
from nearsight.limits import MAX_AGENTS
from nearsight.settings.validation import InputFile, Section

AgentCount = Annotated[int, Field(ge=1, le=MAX_AGENTS)]
Topology = Literal["ring", "two-way-ring", "line", "star", "grid", "torus", "complete"]


def numbered(agents: int) -> list[str]:
    return [str(agent) for agent in range(agents)]


class NetworkSettings(Section):
    agents: AgentCount | None = None
    topology: Topology | None = None
    graph: InputFile | None = None
    directed: bool | None = None
    literal: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _ring_of_four_unless_a_file(cls, table: dict[str, object]) -> dict[str, object]:
        return table if "graph" in table else {"agents": 4, "topology": "ring", **table}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.graph and self.topology:
            raise ValueError("give either graph or topology, not both")
        if self.directed is not None and not self.graph:
            raise ValueError("directed applies only to a graph file")
        return self

    def network(self) -> tuple[list[str], "nx.DiGraph[int]"]:
        """The agents' names, and arcs from each agent's index to those that it influences."""
        if self.graph:
            named = read_graph(self.graph, self.directed, bool(self.literal))
            if self.agents not in (None, len(named)):
                raise BadInput(
                    f"world.agents is {self.agents}, but {self.graph.name} has {len(named)} nodes."
                )
            return list(named), _by_index(named)
        assert self.agents and self.topology
        return numbered(self.agents), _by_index(_shape(self.topology, self.agents))


def _by_index(graph: "nx.Graph[Any]") -> "nx.DiGraph[int]":
    arcs: nx.DiGraph[Any] = nx.DiGraph(nx.convert_node_labels_to_integers(graph))
    arcs.remove_edges_from(list(nx.selfloop_edges(arcs)))
    return arcs


def _shape(topology: Topology, agents: int) -> Any:
    match topology:
        case "ring":
            return nx.cycle_graph(agents, nx.DiGraph)
        case "two-way-ring":
            return nx.cycle_graph(agents)
        case "line":
            return nx.path_graph(agents)
        case "complete":
            return nx.complete_graph(agents)
        case "star":
            return nx.star_graph(agents - 1)
        case "grid" | "torus":
            rows = max(n for n in range(1, math.isqrt(agents) + 1) if agents % n == 0)
            if rows == 1 and agents > 3:
                raise BadInput(
                    f"{agents} agents fill no {topology} but a single row. "
                    f"Try {agents - 1} or {agents + 1}."
                )
            return nx.grid_2d_graph(rows, agents // rows, periodic=topology == "torus")
