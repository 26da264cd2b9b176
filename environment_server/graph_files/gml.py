"""GML, through networkx."""

import re

import networkx as nx

from environment_server.graph_files.network import (
    Network,
    check_nesting,
    check_node_count,
    from_networkx,
)
from nearsight.errors import BadInput

STRING_OR_COMMENT = re.compile(r'"[^"]*"|#.*')


def parse_gml(text: str) -> Network:
    syntax = STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]), text)
    check_nesting(syntax, ("[", "]"))
    check_node_count(len(re.findall(r"\bnode\s*\[", syntax)))
    opening = re.search(r"\bgraph\s*\[", syntax)
    if opening is None:
        raise BadInput("not GML: there is no 'graph ['")
    # Many published files have parallel links without the flag that networkx demands for them.
    flagged = f"{text[: opening.end()]} multigraph 1 {text[opening.end() :]}"
    try:
        # Keyed by id, because labels repeat.
        graph = nx.parse_gml(flagged, label="id")
    except (nx.NetworkXError, AttributeError, IndexError, TypeError, ValueError) as error:
        cause = re.sub(r"at \((\d+), \d+\)$", r"on line \1", str(error))
        raise BadInput(f"not valid GML: {cause}") from error
    return from_networkx(graph, list(graph))
