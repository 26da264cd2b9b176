"""The contents of a trace as tidy tables: `truth`, `views` and `letters`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearsight.trace.rounds import RecordedRound, recorded_rounds, variables_of
from nearsight.trace.sql import describe
from nearsight.view import NOBODY

Columns = dict[str | int, Any]
"""A number stands for the state variable with that index."""


def _truth(now: RecordedRound) -> Iterator[Columns]:
    if now.views:
        agent, copy = np.indices(now.states[:, 0].shape).reshape(2, -1)
        yield {
            "copy": copy,
            "agent": agent,
            "last_action": -1 if now.actions is None else now.actions.ravel().astype(int),
            "last_reward": np.nan if now.rewards is None else now.rewards.ravel(),
            **dict(enumerate(now.states[agent, :, copy].T)),
        }


def _views(now: RecordedRound) -> Iterator[Columns]:
    for agent, view in enumerate(now.views):
        shape = len(view.roster), view.copies
        seen = np.broadcast_to(view.roster.agents, shape)
        slot, copy = np.nonzero(seen != NOBODY)
        yield {
            "copy": copy,
            "agent": agent,
            "seen": seen[slot, copy],
            "distance": np.broadcast_to(view.roster.distances, shape)[slot, copy].astype(int),
            **dict(enumerate(view.states[slot, :, copy].T)),
        }


def _letters(now: RecordedRound) -> Iterator[Columns]:
    for receiver, inbox in enumerate(now.inboxes):
        for letter in inbox:
            number, copy = np.nonzero(np.broadcast_to(letter.arrived, letter.data.shape))
            yield {
                "copy": copy,
                "sender": letter.sender,
                "receiver": receiver,
                "late": letter.late,
                "number": number,
                "value": letter.data[number, copy].astype(float),
            }


TABLES: dict[str, tuple[Callable[[RecordedRound], Iterator[Columns]], tuple[str, ...]]] = {
    "truth": (_truth, ("agent", "last_action", "last_reward")),
    "views": (_views, ("agent", "seen", "distance")),
    "letters": (_letters, ("sender", "receiver", "late", "number", "value")),
}


def contents_frame(folder: Path, table: str) -> Any:
    """A pandas data frame, with agents, states and actions by name."""
    description, (rows_of, own_columns) = describe(folder), TABLES[table]
    variables = variables_of(description) if table != "letters" else ()
    names: list[str | int] = ["tick", "copy", *own_columns, *range(len(variables))]
    parts: Columns = {name: [np.zeros(0, int)] for name in names}
    for now in recorded_rounds(folder):
        for rows in rows_of(now):
            rows |= {"tick": now.tick, "copy": rows["copy"] + now.first_copy}
            for name, values in rows.items():
                parts[name].append(np.broadcast_to(values, len(rows["copy"])))
    columns = {name: np.concatenate(values) for name, values in parts.items()}

    if "last_action" in columns:
        most = max(map(len, description["actions"]))
        actions = [[*own, *[None] * (most + 1 - len(own))] for own in description["actions"]]
        columns["last_action"] = np.array(actions)[columns["agent"], columns["last_action"]]
    for name in {"agent", "seen", "sender", "receiver"} & set(columns):
        columns[name] = np.array(description["agents"], object)[columns[name]]
    for index, variable in enumerate(variables):
        values = columns.pop(index)
        name = f"state_{variable.name}" if variable.name in columns else variable.name
        columns[name] = np.array(variable.labels, object)[values] if variable.labels else values
    return pd.DataFrame(columns)
