"""GraphML, through networkx."""

import warnings
from xml.etree import ElementTree

import networkx as nx

from environment_server.graph_files.network import Network, check_node_count, from_networkx
from nearsight.errors import BadInput


def parse_graphml(text: str) -> Network:
    try:
        ids = _declared_ids(root := ElementTree.fromstring(text))
        for key in root.findall("{*}key[@attr.type]"):
            key.set("attr.type", "string")  # networkx refuses types that it does not know.
        text = ElementTree.tostring(root, "unicode")
        # The warnings are about ports and attribute types, neither of which matters here.
        with warnings.catch_warnings(action="ignore"):
            graph = nx.parse_graphml(text, force_multigraph=True)
    except (
        ElementTree.ParseError,
        nx.NetworkXError,
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise BadInput(f"not valid GraphML: {error}") from error
    return from_networkx(graph, ids)


def _declared_ids(root: ElementTree.Element) -> list[str]:
    kind = root.tag.rpartition("}")[2]
    if kind != "graphml":
        raise BadInput(f"not GraphML: the outermost element is <{kind}>")
    # networkx would read the first graph and drop the others without a word.
    graph_count = len(root.findall(".//{*}graph"))
    if graph_count != 1:
        raise BadInput(f"it holds {graph_count} graphs, counting nested ones; exactly 1 is needed")
    ids = [node.get("id", "") for node in root.findall("{*}graph/{*}node")]
    if "" in ids:
        raise BadInput(f"node number {ids.index('') + 1} has no id")
    check_node_count(len(ids))
    return ids
