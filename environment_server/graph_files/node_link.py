"""Node-link JSON, as networkx and D3 write it."""

import json
import re
from dataclasses import replace
from typing import Any

import networkx as nx

from environment_server.graph_files.network import (
    Network,
    check_nesting,
    check_node_count,
    from_networkx,
)
from nearsight.errors import BadInput

STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')


def parse_node_link(text: str) -> Network:
    check_nesting(STRING.sub("", text), ("[{", "]}"))
    try:
        document = json.loads(text)
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from error
    if not isinstance(document, dict) or ("edges" in document) == ("links" in document):
        raise BadInput('not node-link JSON, which has "nodes" and either "edges" or "links"')
    links_key = "edges" if "edges" in document else "links"
    nodes = _objects(document, "nodes")
    check_node_count(len(nodes))
    for number, link in enumerate(_objects(document, links_key), start=1):
        if "source" not in link or "target" not in link:
            raise BadInput(f'link number {number} needs a "source" and a "target"')
    directed = document.get("directed")
    if directed not in (True, False, None):
        raise BadInput(f'"directed" is {directed!r}; it must be true or false, without quotes')
    try:
        # Read as directed to keep each link's ends in order, for files that do not say.
        graph = nx.node_link_graph(document | {"directed": True}, edges=links_key)
        declared = nx.node_link_graph({"nodes": nodes, "edges": []}, edges="edges")
    except (TypeError, ValueError) as error:
        raise BadInput(f"not valid node-link JSON: {error}") from error
    if len(declared) < len(nodes):
        raise BadInput("two nodes have the same id")
    network = from_networkx(graph, list(declared))
    return replace(network, directed=None if directed is None else bool(directed))


def _objects(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = document.get(key)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise BadInput(f'not node-link JSON: "{key}" must be a list of objects')
    return items
