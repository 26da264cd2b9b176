"""The contents of a trace as tidy tables: `truth`, `views` and `letters`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nearsight.trace.rounds import RecordedRound, real_actions_of, recorded_rounds, variables_of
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
            **_last_actions(now.actions, agent, copy),
            "last_reward": np.nan if now.rewards is None else now.rewards.ravel(),
            **dict(enumerate(now.states[agent, :, copy].T)),
        }


def _last_actions(actions: NDArray[Any] | None, agent: NDArray[Any], copy: NDArray[Any]) -> Columns:
    """Real actions have a column for each number. A column that is left out is NaN."""
    if actions is None:
        return {}
    numbers = np.atleast_2d(actions[agent, ..., copy].T)
    return {"last_action": numbers[0], **{f"last_action_{n}": row for n, row in enumerate(numbers)}}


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
        for letter, label in zip(inbox, now.labels[receiver], strict=True):
            number, copy = np.nonzero(np.broadcast_to(letter.arrived, letter.data.shape))
            yield {
                "copy": copy,
                "round": now.round,
                "label": np.array(label, object),
                "sender": letter.sender,
                "receiver": receiver,
                "late": letter.late,
                "number": number,
                "value": letter.data[number, copy].astype(float),
            }


TABLES: dict[str, tuple[Callable[[RecordedRound], Iterator[Columns]], tuple[str, ...]]] = {
    "truth": (_truth, ("agent", "last_action", "last_reward")),
    "views": (_views, ("agent", "seen", "distance")),
    "letters": (_letters, ("sender", "receiver", "late", "number", "value", "round", "label")),
}


def contents_frame(folder: Path, table: str) -> Any:
    """A pandas data frame, with agents, states and actions by name."""
    description, (rows_of, own_columns) = describe(folder), TABLES[table]
    variables = variables_of(description) if table != "letters" else ()
    real = real_actions_of(description)
    numbers = [f"last_action_{n}" for n in range(max(map(len, real)) * (table == "truth"))]
    names: list[str | int] = ["tick", "copy", *own_columns, *numbers, *range(len(variables))]
    parts: Columns = {name: [np.zeros(0, int)] for name in names}
    for now in recorded_rounds(folder):
        for rows in rows_of(now):
            rows |= {"tick": now.tick, "copy": rows["copy"] + now.first_copy}
            for name in names:
                parts[name].append(np.broadcast_to(rows.get(name, np.nan), len(rows["copy"])))
    columns = {name: np.concatenate(values) for name, values in parts.items()}

    if "last_action" in columns:
        most = max(map(len, description["actions"]))
        actions = [[*own, *[None] * (most + 1 - len(own))] for own in description["actions"]]
        unnamed = (
            np.isnan(columns["last_action"]) | np.array(list(map(bool, real)))[columns["agent"]]
        )
        chosen = np.where(unnamed, -1, columns["last_action"]).astype(int)
        columns["last_action"] = np.array(actions)[columns["agent"], chosen]
    for name in {"agent", "seen", "sender", "receiver"} & set(columns):
        columns[name] = np.array(description["agents"], object)[columns[name]]
    for index, variable in enumerate(variables):
        values = columns.pop(index).astype(np.float32 if variable.is_real else int)
        name = f"state_{variable.name}" if variable.name in columns else variable.name
        columns[name] = np.array(variable.labels, object)[values] if variable.labels else values
    return pd.DataFrame(columns)
