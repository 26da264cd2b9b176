"""Controllers as TOML files that people write and read. docs/controllers.md has the format."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from agent.controllers.controller import Controller, Probabilities, move_shape
from nearsight.errors import BadInput
from nearsight.settings.toml_files import TomlTable, read_toml
from nearsight.settings.validation import Probability, Section, suggest
from nearsight.specs import Brief, Variable
from nearsight.system.files import errors_name

FORMAT: Literal[1] = 1
MAX_FILE_BYTES = 32 * 2**20
ROUNDING = 1e-3
"""How far from 1 a set of probabilities may add up, so that 0.3333 will do for a third."""

Name = str | int
Names = Name | list[Name]
Pick = Name | dict[str, Probability]
"""One name, or a probability for each of several."""


class Rule(Section):
    after: Names | None = None
    when: dict[str, Names] = Field(default_factory=dict)
    go: Pick


class Node(Section):
    do: Pick
    next: list[Rule] = Field(default_factory=list)


class Entry(Section):
    agents: Names | None = None
    start: Pick
    next: list[Rule] = Field(default_factory=list)
    node: Annotated[dict[str, Node], Field(min_length=1)]


class ControllerFile(Section):
    format: Literal[1] = FORMAT
    controller: list[Entry]


def read_controllers(path: Path, briefs: Sequence[Brief]) -> list[Controller]:
    """Each agent's controller, or BadInput with the file, the place in it and the cause."""
    table = read_toml(path, MAX_FILE_BYTES)
    with errors_name(path):
        entries, agents = _parse(table).controller, [brief.name for brief in briefs]
        owners = [_indices(entry.agents, agents, "agent") for entry in entries]
        controllers = []
        for brief in briefs:
            own = [entry for entry, ids in zip(entries, owners, strict=True) if brief.id in ids]
            if len(own) != 1:
                raise BadInput(f"agent {brief.name} has {len(own)} controllers, and needs one.")
            controllers.append(_build(own[0], brief))
    return controllers


def labels_of(variable: Variable) -> Sequence[str]:
    return variable.labels or [str(value) for value in range(variable.size)]


def _parse(table: TomlTable) -> ControllerFile:
    if table.get("format", FORMAT) != FORMAT:
        raise BadInput(f"it has format {table['format']!r:.20}, not {FORMAT}.")
    try:
        return ControllerFile.model_validate(table)
    except ValidationError as error:
        # Of the complaints about a union's members, the deepest is about the one that was meant.
        detail = max(error.errors(), key=lambda d: (d["type"] == "extra_forbidden", len(d["loc"])))
        parts = (part for part in detail["loc"] if not str(part).startswith(("dict[", "list[")))
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in parts)
        cause = "unknown key" if detail["type"] == "extra_forbidden" else detail["msg"]
        raise BadInput(f"{place}: {cause}.") from None


def _build(entry: Entry, brief: Brief) -> Controller:
    names = list(entry.node)
    move, choice = np.zeros(move_shape(brief, len(names))), []
    for index, (name, node) in enumerate(entry.node.items()):
        try:
            choice.append(_probabilities(node.do, brief.actions, "action"))
            move[:, :, index] = _moves([*entry.next, *node.next], index, names, brief)
        except BadInput as error:
            raise BadInput(f"agent {brief.name}, node {name}: {error}") from None
    return Controller(
        _probabilities(entry.start, names, "node"), np.array(choice), move, tuple(names)
    )


def _moves(rules: Sequence[Rule], node: int, names: Sequence[str], brief: Brief) -> Probabilities:
    """The first rule that matches wins, and with none the controller stays where it is."""
    sizes = [variable.size for variable in brief.variables]
    moves = np.zeros((len(brief.actions), *sizes, len(names)))
    moves[..., node] = 1
    for rule in reversed(rules):
        moves[np.ix_(*_matches(rule, brief))] = _probabilities(rule.go, names, "node")
    return moves.reshape(len(brief.actions), -1, len(names))


def _matches(rule: Rule, brief: Brief) -> Iterator[NDArray[np.intp]]:
    known = [variable.name for variable in brief.variables]
    wanted = {_index(name, known, "variable"): values for name, values in rule.when.items()}
    yield _indices(rule.after, brief.actions, "action")
    for place, variable in enumerate(brief.variables):
        yield _indices(wanted.get(place), labels_of(variable), f"{variable.name} value")


def _probabilities(pick: Pick, known: Sequence[str], kind: str) -> Probabilities:
    probabilities = np.zeros(len(known))
    given: Iterable[tuple[Name, float]] = pick.items() if isinstance(pick, dict) else [(pick, 1)]
    for name, probability in given:
        probabilities[_index(name, known, kind)] += probability
    if abs(probabilities.sum() - 1) > ROUNDING:
        raise BadInput(f"the probabilities in {pick} add up to {probabilities.sum():g}, not 1.")
    probabilities /= probabilities.sum()
    return probabilities


def _indices(names: Names | None, known: Sequence[str], kind: str) -> NDArray[np.intp]:
    if names is None:
        return np.arange(len(known))
    listed = names if isinstance(names, list) else [names]
    return np.array([_index(name, known, kind) for name in listed], np.intp)


def _index(name: Name, known: Sequence[str], kind: str) -> int:
    if str(name) in known:
        return known.index(str(name))
    alike = [place for place, each in enumerate(known) if _folded(each) == _folded(str(name))]
    if len(alike) != 1:
        raise BadInput(f"there is no {kind} {name!r:.60}. {suggest(str(name), known[:50])}")
    return alike[0]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
