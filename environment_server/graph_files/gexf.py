"""GEXF, through networkx."""

import io
from xml.etree import ElementTree

import networkx as nx

from environment_server.graph_files.network import Network, check_node_count, from_networkx
from nearsight.errors import BadInput

NEEDED = {
    "gexf": ("version",),
    "graph": ("defaultedgetype",),
    "nodes": (),
    "node": ("id", "label"),
    "edges": (),
    "edge": ("source", "target", "type"),
}


def parse_gexf(text: str) -> Network:
    try:
        root = ElementTree.fromstring(text)
        if (kind := _kind(root)) != "gexf":
            raise BadInput(f"not GEXF: the outermost element is <{kind}>")
        if len(root.findall("{*}graph")) != 1 or root.find(".//{*}node/{*}nodes") is not None:
            raise BadInput("it must hold exactly 1 graph, with no nested nodes")
        ids = [node.get("id", "") for node in root.findall("{*}graph/{*}nodes/{*}node")]
        if "" in ids:
            raise BadInput(f"node number {ids.index('') + 1} has no id")
        check_node_count(len(ids))
        _keep_only_the_network(root)
        graph = nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
    except (ElementTree.ParseError, nx.NetworkXError, ValueError, RecursionError) as error:
        raise BadInput(f"not valid GEXF: {error}") from error
    return from_networkx(graph, ids)


def _keep_only_the_network(root: ElementTree.Element) -> None:
    """networkx refuses attributes that it cannot parse, and links that differ from the default."""
    for element in list(root.iter()):
        element[:] = [child for child in element if _kind(child) in NEEDED]
        needed = NEEDED.get(_kind(element), ())
        element.attrib = {key: value for key, value in element.items() if key in needed}
    [graph], links = root.findall("{*}graph"), root.findall("{*}graph/{*}edges/{*}edge")
    kinds = [link.get("type", graph.get("defaultedgetype", "undirected")) for link in links]
    for kind in set(kinds) - {"directed", "undirected", "mutual"}:
        raise BadInput(f"a link has the type {kind!r:.40}, not directed, undirected or mutual")
    directed = "directed" in kinds
    graph.set("defaultedgetype", "directed" if directed else "undirected")
    for link, kind in zip(links, kinds, strict=True):
        link.set(
            "type",
            "mutual" if directed and kind != "directed" else graph.get("defaultedgetype", ""),
        )


def _kind(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
