"""Graphviz DOT, through pydot.

networkx's conversion is not used: it drops subgraphs, and makes a node of every port.
"""

import re
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

from environment_server.graph_files.network import Network, check_nesting, check_node_count
from nearsight.errors import BadInput

# pydot's parser is slow, and each level of braces doubles its work.
MAX_DOT_BYTES = 128 * 2**10
MAX_DOT_NESTING = 4

QUOTED = r'"(?:[^"\\]|\\[\s\S])*+"?'
HTML = r"<(?:[^<>]|<[^<>]*>)*+>"
COMMENT = r"//.*|#.*|/\*[\s\S]*?(?:\*/|\Z)"
STRING_OR_COMMENT = re.compile(f"{QUOTED}|{HTML}|{COMMENT}")
ID = rf"(?:{QUOTED}|{HTML}|[\w.]++)"
LINK_END = re.compile(rf"(?:--|->)\s*({ID})(?::{ID})*|({ID})(?::{ID})*(?=\s*-[->])|{ID}|{COMMENT}")
ID_BEFORE_PORT = re.compile(rf"{QUOTED}|{HTML}|[^:]*")


def parse_dot(text: str) -> Network:
    if len(text.encode()) > MAX_DOT_BYTES:
        raise BadInput(f"DOT files are limited to {MAX_DOT_BYTES // 2**10} KiB; use GraphML")
    syntax = STRING_OR_COMMENT.sub(lambda match: " " + "\n" * match[0].count("\n"), text)
    check_nesting(syntax, ("{", "}"), MAX_DOT_NESTING)
    # A count from below, to spare most oversized graphs the wait for pydot.
    link_ends = {_unquoted(target or source) for target, source in LINK_END.findall(text)}
    check_node_count(len(link_ends - {""}))
    graph = _only_graph(text)
    directed = graph["type"] == "digraph"
    wrong_link = "--" if directed else "->"
    if wrong_link in syntax:  # pydot takes either for the other
        line = syntax.count("\n", 0, syntax.index(wrong_link)) + 1
        raise BadInput(f"line {line}: '{wrong_link}' is not allowed in a {graph['type']}")
    links: list[tuple[str, str]] = []
    labels: dict[Hashable, str] = {}
    _collect(graph, labels, links, {})
    return Network(labels, links, directed)


def _only_graph(text: str) -> Mapping[str, Any]:
    # Imported late, because building the grammar would slow the start of every run.
    with warnings.catch_warnings(action="ignore"):  # pydot uses pyparsing's deprecated names
        from pydot.dot_parser import GraphParser
    from pyparsing import ParseBaseException

    try:
        # pydot.graph_from_dot_data prints its errors, and ignores whatever follows a graph.
        graphs = GraphParser.parser.parse_string(text, parse_all=True)
    except ParseBaseException as error:
        raise BadInput(
            f"line {error.lineno}: cannot read {error.line[:60]!r}. Either it is not DOT, or it "
            "has a form that is not supported, such as the list of nodes in 'a, b -> c' or ';' "
            "between attributes"
        ) from error
    except (AssertionError, RecursionError, TypeError) as error:
        raise BadInput(f"this DOT cannot be read: {error}") from error
    if len(graphs) != 1:
        raise BadInput(f"it holds {len(graphs)} graphs; exactly 1 is needed")
    graph: Mapping[str, Any] = graphs[0].obj_dict
    return graph


def _collect(
    graph: Mapping[str, Any],
    labels: dict[Hashable, str],
    links: list[tuple[str, str]],
    subgraphs: dict[str, list[str]],
) -> list[str]:
    """Add a graph's or subgraph's nodes and links, and return the ids of its nodes."""

    def ids_at(end: str | Mapping[str, Any]) -> list[str]:
        if not isinstance(end, str):
            return _collect(end, labels, links, subgraphs)
        node = _unquoted(ID_BEFORE_PORT.findall(end)[0])
        labels.setdefault(node, "")
        return [node]

    statements = [
        statement
        for kind in ("nodes", "edges", "subgraphs")
        for namesakes in graph[kind].values()
        for statement in namesakes
    ]
    # A subgraph that is named again keeps the nodes that it had.
    name = _unquoted(graph["name"]) if graph["type"] == "subgraph" else ""
    members: list[str] = subgraphs.setdefault(name, []) if name else []
    for statement in sorted(statements, key=lambda statement: statement["sequence"]):
        if "points" in statement:
            sources, targets = map(ids_at, statement["points"])
            check_node_count(len(labels))
            links += [(source, target) for source in sources for target in targets]
            members += sources + targets
        elif "nodes" in statement:
            members += ids_at(statement)
        elif statement["name"].lower() not in ("node", "edge", "graph"):  # these set defaults
            [node] = ids_at(statement["name"])
            members.append(node)
            label = statement["attributes"].get("label")
            if label and not label.startswith("<"):  # an HTML label is a drawing, not a name
                labels[node] = re.sub(r"\\[nlr]", " ", _unquoted(label)).replace(r"\N", node)
    return list(dict.fromkeys(members))


def _unquoted(word: str) -> str:
    return word[1:-1].replace(r"\"", '"') if word.startswith('"') else word
