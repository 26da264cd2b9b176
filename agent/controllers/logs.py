"""Recorded episodes, one log for each agent, and the .npz file that holds a team's logs."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import BadInput
from nearsight.specs import Brief, state_dtype

FORMAT = 1
SAVED = "log/"
"""What the names of a log's arrays start with, in an agent's saved state."""


@dataclass(frozen=True)
class Log:
    """One agent's side of some episodes. Those that ended early are padded with zeros."""

    states: NDArray[Any]
    """[episode, tick, variable]: the agent's own variables before it acted."""
    actions: NDArray[np.uint8]
    """[episode, tick]"""
    chances: NDArray[np.float32]
    """[episode, tick]: how likely the action was to be chosen. Zero where none was chosen."""
    rewards: NDArray[np.float32]
    """[episode, tick]: the team's mean reward."""

    def __len__(self) -> int:
        return len(self.actions)

    def select(self, episodes: NDArray[np.intp]) -> Self:
        return type(self)(*(array[episodes] for array in vars(self).values()))

    def arrays(self, prefix: str = SAVED) -> dict[str, NDArray[Any]]:
        return {prefix + name: array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, saved: Mapping[str, NDArray[Any]], prefix: str = SAVED) -> Self | None:
        names = [prefix + field.name for field in fields(cls)]
        return cls(*(saved[name] for name in names)) if all(n in saved for n in names) else None

    @classmethod
    def of_ticks(cls, ticks: Sequence[tuple[NDArray[Any], ...]]) -> Self:
        """From each tick's states, actions, chances and rewards, with copies on the first axis."""
        return cls(*(np.stack(column, axis=1) for column in zip(*ticks, strict=True)))

    @classmethod
    def joined(cls, logs: Sequence[Self]) -> Self:
        ticks = max(log.actions.shape[1] for log in logs)

        def padded(array: NDArray[Any]) -> NDArray[Any]:
            return np.pad(array, [(0, 0), (0, ticks - array.shape[1]), (0, 0)][: array.ndim])

        columns = zip(*(vars(log).values() for log in logs), strict=True)
        return cls(*(np.concatenate(list(map(padded, column))) for column in columns))


def pack_logs(logs: Sequence[Log], briefs: Sequence[Brief]) -> bytes:
    arrays: dict[str, Any] = {"format": np.array(FORMAT)}
    for log, brief in zip(logs, briefs, strict=True):
        arrays |= log.arrays(f"{brief.name}/") | {f"{brief.name}/action_names": brief.actions}
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def read_logs(path: Path, briefs: Sequence[Brief]) -> list[Log]:
    """Each agent's log, checked so that compiled loops can index with it."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > sum(brief.memory_limit for brief in briefs):
            raise BadInput(f"{path} unpacks to {size >> 20} MB. Raise cluster.memory_mb.")
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(array) for name, array in file.items()}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"{path} is not a whole .npz file of logs: {error}") from None
    if not np.array_equal(arrays.get("format", 0), FORMAT):
        raise BadInput(f"{path} does not hold logs of format {FORMAT}.")
    if (logged := sum(name.endswith("/actions") for name in arrays)) != len(briefs):
        raise BadInput(f"{path} logs {logged} agents, and this world has {len(briefs)}.")
    logs: list[Log] = []
    for brief in briefs:
        log = Log.from_arrays(arrays, f"{brief.name}/")
        if log is None:
            raise BadInput(f"{path} has no whole log for agent {brief.name}.")
        if not np.array_equal(arrays.get(f"{brief.name}/action_names", ()), brief.actions):
            raise BadInput(f"{path}: agent {brief.name}'s action_names are not this world's.")
        for fault in _faults(log, brief, logs[0] if logs else log):
            raise BadInput(f"{path}: in the log of agent {brief.name}, {fault}.")
        dtypes = state_dtype(brief.variables), np.uint8, np.float32, np.float32
        pairs = zip(vars(log).values(), dtypes, strict=True)
        logs.append(Log(*(array.astype(dtype, order="C", copy=False) for array, dtype in pairs)))
    return logs


def _faults(log: Log, brief: Brief, first: Log) -> Iterator[str]:
    shape, sizes = first.actions.shape, [variable.size for variable in brief.variables]
    if len(shape) != 2 or 0 in shape:
        yield "actions must be [episode, tick], and not empty"
    low, high = np.float32(min(brief.reward_range[0], 0)), np.float32(max(brief.reward_range[1], 0))
    slack = 1e-5 * (high - low)  # A mean in 32 bits can round past the range.
    for name, needed, kinds, least, most in [
        ("states", (*shape, len(sizes)), "iub", 0, np.subtract(sizes, 1)),
        ("actions", shape, "iub", 0, len(brief.actions) - 1),
        ("chances", shape, "iubf", 0, 1),
        ("rewards", shape, "iubf", low - slack, high + slack),
    ]:
        array = getattr(log, name)
        if array.shape != needed or array.dtype.kind not in kinds:
            yield f"{name} are {array.dtype} with shape {array.shape}, where {needed} is needed"
        if not ((least <= array) & (array <= most)).all():
            yield f"{name} go outside the range of {least} to {most}"
    if not np.allclose(log.rewards, first.rewards, rtol=1e-6):
        yield "rewards differ from the first agent's, and all must log the team's reward"
