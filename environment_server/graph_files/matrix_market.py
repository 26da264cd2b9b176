"""Matrix Market, through scipy. An entry in row i and column j is a link from i to j."""

import io
import re

from environment_server.graph_files.network import Network, check_node_count
from nearsight.errors import BadInput

NOT_NUMBERS = re.compile(r"^[-+.eE0-9 \t]*+(?:[^%\n]|(?<=[^ \t\n])%)", re.MULTILINE)


def parse_matrix_market(text: str) -> Network:
    from scipy import io as scipy_io  # Imported late, as it would slow the start of every run.
    from scipy import sparse

    if stray := NOT_NUMBERS.search(text):  # scipy would read 0,5 as 0, and drop that link.
        line = text.count("\n", 0, stray.end()) + 1
        raise BadInput(f"not valid Matrix Market: line {line} holds more than numbers")
    content = f"{text.strip()}\n".encode()
    try:
        rows, columns, entries, _, _, symmetry = scipy_io.mminfo(io.BytesIO(content))
        if rows != columns:
            raise BadInput(f"its matrix is {rows} × {columns}, and a network's must be square")
        check_node_count(rows)
        if not rows or entries > max(rows**2, len(content)):
            raise BadInput(f"it announces {rows} rows and {entries} entries")
        sources, targets = sparse.coo_array(scipy_io.mmread(io.BytesIO(content))).nonzero()
    except (ValueError, OverflowError, RuntimeError) as error:
        raise BadInput(f"not valid Matrix Market: {error}") from error
    links = list(zip((sources + 1).tolist(), (targets + 1).tolist(), strict=True))
    return Network(dict.fromkeys(range(1, rows + 1), ""), links, directed=symmetry == "general")
