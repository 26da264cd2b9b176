"""Picks a parser by the file's extension and turns its result into a graph of agents."""

from __future__ import annotations

import functools
import logging
import unicodedata
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

import networkx as nx

from environment_server.graph_files.dot import parse_dot
from environment_server.graph_files.gexf import parse_gexf
from environment_server.graph_files.gml import parse_gml
from environment_server.graph_files.graphml import parse_graphml
from environment_server.graph_files.matrix_market import parse_matrix_market
from environment_server.graph_files.network import Network, check_node_count
from environment_server.graph_files.node_link import parse_node_link
from environment_server.graph_files.pajek import parse_pajek
from environment_server.graph_files.rows import parse_csv, parse_edge_list
from nearsight.errors import BadInput
from nearsight.system.files import errors_name, read_text

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 8 * 2**20

PARSERS: dict[str, Callable[[str], Network]] = {
    ".graphml": parse_graphml,
    ".xml": parse_graphml,
    ".gml": parse_gml,
    ".json": parse_node_link,
    ".dot": parse_dot,
    ".gv": parse_dot,
    ".net": parse_pajek,
    ".pajek": parse_pajek,
    ".gexf": parse_gexf,
    ".mtx": parse_matrix_market,
}
TABLE_PARSERS: dict[str, Callable[[str, bool], Network]] = {
    ".txt": parse_edge_list,
    ".edges": parse_edge_list,
    ".edgelist": parse_edge_list,
    ".el": parse_edge_list,
    ".csv": parse_csv,
    ".tsv": parse_csv,
}


def read_graph(path: Path, directed: bool | None = None, literal: bool = False) -> nx.DiGraph[str]:
    """Return who influences whom, with the agents' names as nodes, in file order.

    `directed` and `literal` are the user's settings; None follows the file. An undirected
    link gives both arcs. Parallel links count once and self-loops not at all.
    Raises BadInput, naming the file and the cause.
    """
    with errors_name(path):
        graph = _graph_of_agents(_parse(path, literal), directed)
    _announce(f"Read {path.name}: {describe_graph(graph)}.")
    return graph


def describe_graph(graph: nx.DiGraph[str]) -> str:
    mutual = sum(graph.has_edge(target, source) for source, target in graph.edges)
    counts = {"two-way link": mutual // 2, "one-way link": len(graph.edges) - mutual}
    links = [_counted(count, kind) for kind, count in counts.items() if count]
    return ", ".join([_counted(len(graph), "node"), *(links or ["no links"])])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@functools.cache
def _announce(what_was_read: str) -> None:
    """Only once, though a sweep reads its file for every cell."""
    log.info("%s", what_was_read)


def _parse(path: Path, literal: bool) -> Network:
    if (suffix := path.suffix.lower()) not in (known := [*PARSERS, *TABLE_PARSERS]):
        raise BadInput(f"a graph file's name must end in one of {', '.join(known)}")
    text = read_text(path, MAX_FILE_BYTES)
    if "\0" in text:
        raise BadInput("the file holds zero bytes, so it is not text. Save it as UTF-8.")
    if not text.strip():
        raise BadInput("the file is empty")
    return PARSERS[suffix](text) if suffix in PARSERS else TABLE_PARSERS[suffix](text, literal)


def _graph_of_agents(network: Network, directed: bool | None) -> nx.DiGraph[str]:
    if not network.labels:
        raise BadInput("the graph has no nodes")
    check_node_count(len(network.labels))
    if directed and network.directed is False:
        # The order of an undirected link's ends is an accident of whatever wrote the file.
        raise BadInput("the file's links have no direction, but world.directed is true")
    one_way = network.directed if directed is None else directed

    names = _unique_names(network.labels)
    arcs = [(names[source], names[target]) for source, target in network.links if source != target]
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(names.values())
    graph.add_edges_from(arcs)
    if not one_way:
        graph.add_edges_from((target, source) for source, target in arcs)
    return graph


def _unique_names(labels: Mapping[Hashable, str]) -> dict[Hashable, str]:
    """Repeats become "name (2)", "name (3)" and so on, skipping names that the file uses."""
    wanted = {node: _tidy(label) or _tidy(str(node)) or "unnamed" for node, label in labels.items()}
    in_file = set(wanted.values())
    last_number: dict[str, int] = {}
    names = {}
    for node, name in wanted.items():
        number = last_number.get(name, 0) + 1
        while number > 1 and f"{name} ({number})" in in_file:
            number += 1
        last_number[name] = number
        names[node] = name if number == 1 else f"{name} ({number})"
    return names


def _tidy(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    # Names are printed and saved, which control codes and half surrogate pairs would break.
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise BadInput(f"the name {name!r} has an unprintable character")
    return name
