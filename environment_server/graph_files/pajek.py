"""Pajek.

networkx's reader is not used: it merges vertices that share a label, and takes the heading of
a second section of links for a link.
"""

import re
from collections.abc import Hashable

from environment_server.graph_files.network import Network, check_node_count
from nearsight.errors import BadInput

WORD = re.compile(r'"[^"]*"|\S+')
RELATION = re.compile(r"\d+:")
ONE_WAY_SECTIONS = ("*arcs", "*arcslist", "*matrix")
TWO_WAY_SECTIONS = ("*edges", "*edgeslist")


def parse_pajek(text: str) -> Network:
    labels: dict[Hashable, str] = {}
    links: list[tuple[int, int]] = []
    directed = False
    section = ""
    matrix_row = first_mode = 0
    for number, line in enumerate(text.split("\n"), start=1):
        words = WORD.findall(line)
        if not words or words[0].startswith("%"):
            continue
        try:
            if words[0].startswith("*"):
                _check_matrix_is_whole(section, matrix_row, first_mode or len(labels))
                section, matrix_row = words[0].lower(), 0
                if section == "*vertices" and not labels:
                    # Vertices need no line of their own.
                    labels = dict.fromkeys(range(1, _vertex_count(words) + 1), "")
                    first_mode = _vertex(words[2], len(labels)) if words[2:] else 0
                elif section not in ("*network", *ONE_WAY_SECTIONS, *TWO_WAY_SECTIONS):
                    raise BadInput(f"unexpected section {words[0]}")
            elif not labels:
                raise BadInput("a Pajek file starts with *Vertices and their number")
            elif section == "*vertices":
                labels[_vertex(words[0], len(labels))] = "".join(words[1:2]).strip('"')
            else:
                matrix_row += 1
                found = _links(section, words, matrix_row, len(labels), first_mode)
                links += found
                if section in ONE_WAY_SECTIONS and not (first_mode and section == "*matrix"):
                    directed = True
                else:
                    links += [(target, source) for source, target in found]
        except (BadInput, ValueError) as error:
            raise BadInput(f"line {number}: {error}") from error
    _check_matrix_is_whole(section, matrix_row, first_mode or len(labels))
    return Network(labels, links, directed)


def _check_matrix_is_whole(section: str, rows_read: int, rows: int) -> None:
    if section == "*matrix" and rows_read < rows:
        raise BadInput(f"the matrix ends before it has {rows} rows")


def _vertex_count(words: list[str]) -> int:
    if len(words) < 2 or not words[1].isdecimal():
        raise BadInput("*Vertices needs the number of vertices")
    check_node_count(int(words[1]))
    return int(words[1])


def _vertex(word: str, count: int) -> int:
    if not word.isdecimal() or not 1 <= int(word) <= count:
        raise BadInput(f"{word!r} is not a vertex number from 1 to {count}")
    return int(word)


def _links(
    section: str, words: list[str], matrix_row: int, count: int, first_mode: int
) -> list[tuple[int, int]]:
    if section == "*matrix":
        # A two-mode matrix has rows for the first kind of vertex, and columns for the second.
        rows, columns = first_mode or count, count - first_mode
        if len(words) != columns or matrix_row > rows:
            raise BadInput(f"the matrix must have {rows} rows of {columns} numbers")
        numbered = enumerate(words, start=first_mode + 1)
        return [(matrix_row, column) for column, word in numbered if float(word)]
    if RELATION.fullmatch(words[0]) and words[1:]:
        words = words[1:]
    if not section.endswith("list"):
        if len(words) < 2:
            raise BadInput("a link needs two vertex numbers")
        words = words[:2]  # the rest is the weight and how to draw the link
    source, *targets = (_vertex(word, count) for word in words)
    return [(source, target) for target in targets]
