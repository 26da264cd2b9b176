"""The trace as the server appends it. docs/traces.md describes the tables that it ends up as."""

import struct
from typing import Any

import numpy as np

FORMAT = 2
"""Format 1 has only whole-number states and actions."""
SERVER = -1
UNKNOWN = -1
"""The round, episode or tick of a message that has none."""

PHASES = ("control", "training", "evaluation")
KINDS = (
    *("welcome", "begin", "tick", "inbox", "save", "load"),
    *("ready", "act", "post", "done", "chunk"),
    *("hello", "wait", "refused", "bye", "failed", "repeat", "letter"),
    "rewind",  # Not a message: all earlier rows from this round on were undone by a recovery.
)

CONTEXT = struct.Struct("<qiqbB")
MESSAGE = struct.Struct("<BhhdQIQQQQ")
ROW = np.dtype(
    [
        *(("round", "<i8"), ("episode", "<i4"), ("tick", "<i8"), ("batch", "i1"), ("phase", "u1")),
        *(("kind", "u1"), ("sender", "<i2"), ("receiver", "<i2"), ("time", "<f8")),
        *(("bytes", "<u8"), ("count", "<u4")),
        *(("delivered", "<u8"), ("lost", "<u8"), ("late", "<u8"), ("refused", "<u8")),
    ]
)
RECORD = struct.Struct("<qqQ")
"""What comes before each round's contents: its number, its tick and their size."""
REWIND = -2
"""In place of the tick, where a recovery went back to that round."""

DESCRIPTION = "trace.json"
DESCRIPTION_KEYS = (
    *("began", "agents", "variables", "actions", "links", "moving"),
    *("contents_dropped_from_round", "totals_from_round"),
)
MESSAGES = "messages.parquet"
CONTENTS = "contents.parquet"
ROWS_LOG = ".rows"
CONTENTS_LOG = ".contents"


def losses(description: dict[str, Any]) -> dict[str, int | None]:
    """The round from which the trace left out each thing, or None where it kept all."""
    return {key: at for key, at in description.items() if key.endswith("_from_round")}
