"""Reads the .dpomdp format of the MADP toolbox, and its SDMS dialect."""

import math
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import BadInput
from nearsight.limits import MAX_ACTIONS, MAX_VALUES
from nearsight.settings.validation import suggest
from nearsight.system.files import errors_name, read_text

FloatArray = NDArray[np.float64]
Names = tuple[str, ...]

MAX_FILE_BYTES = 64 * 2**20
MOST_AGENTS = 16
MOST_ENTRIES = 2**25
"""In any one of the tables T, O and R."""
MOST_WRITES = 2**30
"""Wildcards let a short line fill a whole table, so the total is limited too."""
LARGEST_NUMBER = 1e30
ROUNDING = 1e-3

_WORD = re.compile(r'"[^"]*"|#.*|:|[^\s:#"]+|"')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_INDEX = re.compile(r"\d{1,9}", re.ASCII)


@dataclass(frozen=True)
class Model:
    """Joint actions and joint observations are numbered with the last agent fastest."""

    agents: Names
    states: Names
    actions: Sequence[Names]
    observations: Sequence[Names]
    discount: float
    start: FloatArray
    transitions: FloatArray
    """[joint action, state, next state]"""
    emissions: FloatArray
    """[joint action, next state, joint observation]"""
    rewards: FloatArray
    """[joint action, state]: the mean over next states and observations."""


def read_model(path: Path) -> Model:
    with errors_name(path):
        return parse_model(read_text(path, MAX_FILE_BYTES, may_be_gzipped=True))


def parse_model(text: str) -> Model:
    parser = _Parser(text)
    try:
        return parser.model()
    except BadInput as error:
        raise BadInput(f"line {parser.line}: {error}") from None


class _Line(NamedTuple):
    number: int
    fields: list[list[str]]
    """Its words, split at each colon."""


def _split(line: str) -> list[list[str]]:
    fields: list[list[str]] = [[]]
    for word in _WORD.findall(line):
        if word == ":":
            fields.append([])
        elif word[0] != "#":
            fields[-1].append(word.strip('"') or word)
    return fields


class _Axis:
    """States, joint actions or joint observations: a list of names for each component."""

    def __init__(self, kind: str, parts: Sequence[Names]) -> None:
        self._kind, self._parts = kind, parts
        self._places = [{name: place for place, name in enumerate(part)} for part in parts]
        self._known: dict[Names, NDArray[np.intp]] = {}
        self.size = math.prod(map(len, parts))

    def find(self, words: Sequence[str]) -> NDArray[np.intp]:
        if (key := tuple(words)) not in self._known:
            self._known[key] = self._find(key)
        return self._known[key]

    def name(self, index: int) -> str:
        places = np.unravel_index(index, list(map(len, self._parts)))
        return " ".join(part[place] for part, place in zip(self._parts, places, strict=True))

    def _find(self, words: Names) -> NDArray[np.intp]:
        if len(words) == len(self._parts):
            found = np.zeros(1, np.intp)
            for word, places in zip(words, self._places, strict=True):
                found = np.add.outer(found * len(places), self._one(word, places, len(places)))
            return found.ravel()
        if len(words) == 1 and (words[0] == "*" or _INDEX.fullmatch(words[0])):
            return self._one(words[0], {}, self.size)
        raise BadInput(f"{' '.join(words)!r:.60} should name {len(self._parts)} {self._kind}(s)")

    def _one(self, word: str, places: dict[str, int], size: int) -> NDArray[np.intp]:
        if word == "*":
            return np.arange(size)
        if word in places:
            return np.array([places[word]])
        if not _INDEX.fullmatch(word):
            hint = suggest(word, list(places)[:50])
            raise BadInput(f"there is no {self._kind} {word!r:.60}. {hint}")
        if int(word) >= size:
            raise BadInput(f"there is no {self._kind} {word}: they go from 0 to {size - 1}")
        return np.array([int(word)])


class _Parser:
    def __init__(self, text: str) -> None:
        lines = map(_Line._make, enumerate(map(_split, re.split(r"\r\n?|\n", text)), 1))
        self._lines = deque(line for line in lines if line.fields != [[]])
        self._writes = 0
        self.line = 1
        """Where the fault is, if one is raised."""

    def model(self) -> Model:
        agents = _names(self._header("agents"), "agents", MOST_AGENTS)
        (discount,) = _numbers(self._header("discount"), 1, probabilities=True)
        values = " ".join(self._header("values")).lower()
        if values not in ("reward", "cost"):
            raise BadInput(f"values should be reward or cost, not {values!r:.60}")
        states = _names(self._header("states"), "states", math.isqrt(MOST_ENTRIES))
        state = _Axis("state", [states])
        start = self._start(state)
        actions = self._per_agent("actions", len(agents), MAX_ACTIONS)
        observations = self._per_agent("observations", len(agents), MAX_VALUES // MOST_AGENTS - 1)
        action, observation = _Axis("action", actions), _Axis("observation", observations)
        moves, emissions, rewards = self._tables(action, state, observation)
        if rewards.shape[3] > 1:
            rewards = np.einsum("ato,asto->ast", emissions, rewards)[..., None]
        if rewards.shape[2] > 1:
            rewards = np.einsum("ast,asto->aso", moves, rewards)
        mean = rewards.reshape(action.size, state.size) * (1 if values == "reward" else -1)
        return Model(
            agents, states, actions, observations, float(discount), start, moves, emissions, mean
        )

    def _take(self, expected: str) -> list[list[str]]:
        if not self._lines:
            raise BadInput(f"the file ends where {expected} should follow")
        self.line, fields = self._lines.popleft()
        return fields

    def _continuation(self) -> list[str]:
        """The words on the lines up to the next one that has a colon."""
        words = []
        while self._lines and len(self._lines[0].fields) == 1:
            words += self._lines.popleft().fields[0]
        return words

    def _keyed(self, *keys: str) -> tuple[str, list[str]]:
        first, *rest = self._take(f"'{keys[0]}:'")
        if (key := " ".join(first).lower()) not in keys or len(rest) != 1:
            raise BadInput(f"expected '{keys[0]}:', not {' '.join(first)!r:.60}")
        return key, rest[0]

    def _header(self, key: str) -> list[str]:
        return self._keyed(key)[1] + self._continuation()

    def _start(self, state: _Axis) -> FloatArray:
        key, words = self._keyed("start", "start include", "start exclude")
        words, start = words + self._continuation(), np.zeros(state.size)
        if key != "start":
            for word in words:
                start[state.find([word])] = 1
            start = start if key == "start include" else 1 - start
            start /= max(start.sum(), 1)
        elif len(words) != 1 or words[0].lower() == "uniform":
            start = _block(words, [state.size], probabilities=True)
        elif state.size == 1 and _NUMBER.fullmatch(words[0]) and float(words[0]) == 1:
            start[0] = 1
        else:
            start[state.find(words)] = 1
        if abs(start.sum() - 1) > ROUNDING:
            raise BadInput(
                f"the probabilities of the start states add up to {start.sum():g}, not 1"
            )
        start /= start.sum()
        return start

    def _per_agent(self, key: str, agents: int, most: int) -> list[Names]:
        same_line = self._keyed(key)[1]
        lists = [_names(same_line, key, most)] if same_line else []
        while len(lists) < agents:
            words, *rest = self._take(f"a line of {key} for each agent")
            if rest:
                raise BadInput(f"{key} needs a line for each of the {agents} agents")
            lists.append(_names(words, key, most))
        return lists

    def _tables(
        self, action: _Axis, state: _Axis, seen: _Axis
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        axes = {
            "T": (action, state, state),
            "O": (action, state, seen),
            "R": (action, state, state, seen),
        }
        tables = {key: np.zeros(_within_limit([a.size for a in axes[key]], key)) for key in "TO"}
        tables["R"] = np.zeros((action.size, state.size, 1, 1))  # It grows only if it has to.
        last_lines = {key: np.zeros((action.size, state.size), np.int64) for key in tables}
        while self._lines:
            first, *fields = self._take("an entry")
            if (key := " ".join(first).upper()) not in axes or not fields:
                raise BadInput(f"expected T:, O: or R:, not {' '.join(first)!r:.60}")
            places, values = self._entry(key, fields, axes[key])
            tables[key] = self._written(tables[key], axes[key], places, values)
            last_lines[key][np.ix_(*places[:2])] = self.line
        for key in "TO":
            sums = tables[key].sum(axis=2, keepdims=True)
            for joint, row, _ in np.argwhere(abs(sums - 1) > ROUNDING)[:1].tolist():
                self.line = int(last_lines[key][joint, row]) or self.line
                raise BadInput(
                    f"the probabilities in {key}: {action.name(joint)} : {state.name(row)} "
                    f"add up to {sums[joint, row, 0]:g}, not 1"
                )
            tables[key] /= sums
        return tables["T"], tables["O"], tables["R"]

    def _entry(
        self, key: str, fields: list[list[str]], axes: Sequence[_Axis]
    ) -> tuple[list[NDArray[np.intp]], FloatArray]:
        """The places that an entry names, and its values for the axes that it leaves open."""
        below = self._continuation()
        *named, words = (
            [*fields, []] if below and fields[-1] and len(fields) < len(axes) else fields
        )
        if not 1 <= len(named) <= len(axes):
            raise BadInput(f"{key} takes 1 to {len(axes)} fields, a colon, and then its numbers")
        places = [axis.find(field) for axis, field in zip(axes, named, strict=False)]
        shape = [axis.size for axis in axes[len(named) :]]
        if key == "R" and len(named) == 2 and len(words) == 1 and not below:
            shape = [1, 1]  # SDMS writes R: action : state : reward.
        return places, _block(words + below, shape, probabilities=key != "R")

    def _written(
        self,
        table: FloatArray,
        axes: Sequence[_Axis],
        places: list[NDArray[np.intp]],
        values: FloatArray,
    ) -> FloatArray:
        spans = []
        for depth, axis in enumerate(axes):
            named = depth < len(places)
            varies = (
                len(places[depth]) < axis.size if named else values.shape[depth - len(axes)] > 1
            )
            if varies and table.shape[depth] < axis.size:
                _within_limit([table.size, axis.size], "R")
                table = table.repeat(axis.size, axis=depth)
            spans.append(places[depth] if named and varies else np.arange(table.shape[depth]))
        self._writes += math.prod(map(len, spans))
        if self._writes > MOST_WRITES:
            raise BadInput(f"the entries so far set more than {MOST_WRITES:,} numbers")
        table[np.ix_(*spans)] = values
        return table


def _within_limit(shape: list[int], key: str) -> list[int]:
    if math.prod(shape) > MOST_ENTRIES:
        raise BadInput(f"{key} would hold more than the limit of {MOST_ENTRIES:,} numbers")
    return shape


def _names(words: list[str], kind: str, most: int) -> Names:
    counted = len(words) == 1 and _NUMBER.fullmatch(words[0])
    count = float(words[0]) if counted else float(len(words))
    if not (1 <= count <= most and count.is_integer()):
        raise BadInput(f"there are {count:g} {kind}, and there must be 1 to {most}")
    if len(set(words)) < len(words) or "*" in words:
        raise BadInput(f"the names of {kind} must all differ, and none may be *")
    return tuple(map(str, range(int(count)))) if counted else tuple(words)


def _block(words: list[str], shape: list[int], probabilities: bool) -> FloatArray:
    keyword = words[0].lower() if len(words) == 1 and shape and probabilities else None
    if keyword == "uniform":
        return np.broadcast_to(1 / shape[-1], shape).copy()
    if keyword == "identity" and len(shape) == 2 and shape[0] == shape[1]:
        return np.eye(shape[0])
    return _numbers(words, math.prod(shape), probabilities).reshape(shape)


def _numbers(words: list[str], count: int, probabilities: bool) -> FloatArray:
    low, high = (0, 1) if probabilities else (-LARGEST_NUMBER, LARGEST_NUMBER)
    for word in words:
        if not _NUMBER.fullmatch(word):
            raise BadInput(f"{word!r:.60} is not a number")
        if not low <= float(word) <= high:
            raise BadInput(f"{word:.60} is outside the range of {low:g} to {high:g}")
    if len(words) != count:
        raise BadInput(f"found {len(words)} numbers where {count} are needed")
    return np.array(list(map(float, words)))
