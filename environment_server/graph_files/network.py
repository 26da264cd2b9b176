"""What every format is parsed into, and the checks that the formats share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import networkx as nx

from nearsight.errors import BadInput
from nearsight.limits import MAX_AGENTS

MAX_NESTING = 32


@dataclass(frozen=True)
class Network:
    labels: Mapping[Hashable, str]  # by node id, in file order; "" for a node without one
    links: Sequence[tuple[Hashable, Hashable]]
    directed: bool | None  # None when the file does not say


def from_networkx(graph: nx.Graph[Any], declared_ids: Sequence[Hashable]) -> Network:
    """`declared_ids` exposes what networkx lets pass: it merges twins and invents link ends."""
    declared = Counter(declared_ids)
    for node in graph:
        if declared[node] == 0:
            raise BadInput(f"a link names the node {node!r}, which the file does not declare")
        if declared[node] > 1:
            raise BadInput(f"two nodes have the id {node!r}")
    labels = {node: _label(attributes) for node, attributes in graph.nodes(data=True)}
    return Network(labels, list(graph.edges()), graph.is_directed())


def _label(attributes: Mapping[str, object]) -> str:
    for key in ("label", "Label", "name", "Name"):
        value = attributes.get(key)
        if isinstance(value, str | int | float) and value != "":
            return str(value)
    return ""


def check_node_count(count: int) -> None:
    if count > MAX_AGENTS:
        raise BadInput(f"it has at least {count} nodes, and the limit is {MAX_AGENTS} agents")


def check_nesting(syntax: str, brackets: tuple[str, str], limit: int = MAX_NESTING) -> None:
    """`syntax` is the file's text without its strings and comments."""
    opening, closing = brackets
    steps = (1 if mark in opening else -1 for mark in syntax if mark in opening or mark in closing)
    if any(depth > limit for depth in accumulate(steps)):
        raise BadInput(f"its brackets are nested more than {limit} deep")
