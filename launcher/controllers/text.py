"""Writes controllers out for people: as a file that can be read back, and as a state diagram."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.controllers.controller import Controller, Probabilities
from agent.controllers.controller_file import FORMAT, labels_of
from nearsight.settings.inline_toml import inline, key
from nearsight.specs import Brief

Team = Sequence[tuple[Brief, Controller]]
Pick = dict[str, float]
Box = tuple[tuple[int, ...], ...]
"""A set of actions, and a set of values for each variable."""

FAINTEST_EDGE = 0.05
MOST_CONDITIONS = 4


class Rule(NamedTuple):
    after: list[str]
    when: dict[str, list[str]]
    go: Pick


def as_toml(team: Team) -> str:
    lines = [f"format = {FORMAT}"]
    for brief, controller in team:
        start = _pick(controller.start, controller.names)
        lines += ["", "[[controller]]", f"agents = {inline(brief.name)}", f"start = {_one(start)}"]
        # Every branch is kept, even after actions that only noise would take.
        every_action = np.ones_like(controller.choice, np.bool_)
        for node, name in enumerate(controller.names):
            do = _pick(controller.choice[node], brief.actions)
            lines += ["", f"[controller.node.{key(name)}]", f"do = {_one(do)}", "next = ["]
            for after, when, go in _rules(brief, controller, node, every_action[node]):
                parts = [f"after = {inline(_any_of(after))}"] * bool(after)
                conditions = {variable: _any_of(values) for variable, values in when.items()}
                parts += [f"when = {inline(conditions)}"] * bool(when)
                lines.append(f"    {{ {', '.join([*parts, f'go = {_one(go)}'])} }},")
            lines.append("]")
    return "\n".join(lines) + "\n"


def as_dot(team: Team) -> str:
    def quoted(text: str) -> str:
        escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        return '"' + escaped.replace("\n", "\\n") + '"'

    lines = ["digraph {", "  rankdir=LR; node [shape=box, style=rounded];"]
    for brief, controller in team:
        nodes, edges = _diagram(brief, controller)
        lines += [f"  subgraph cluster_{brief.id} {{", f"    label={quoted(brief.name)};"]
        lines += [f"    {node} [label={quoted(label)}];" for node, label in nodes.items()]
        lines += [f"    {a} -> {b} [label={quoted(label)}];" for (a, b), label in edges.items()]
        lines.append("  }")
    return "\n".join([*lines, "}"]) + "\n"


def as_mermaid(team: Team) -> str:
    def quoted(text: str) -> str:
        escaped = re.sub(r"[^\w\s,:=%-]", lambda found: f"#{ord(found[0])};", text)
        return '"' + (escaped.replace("\n", "<br>") or " ") + '"'

    lines = ["flowchart LR"]
    for brief, controller in team:
        nodes, edges = _diagram(brief, controller)
        lines.append(f"  subgraph agent{brief.id}[{quoted(brief.name)}]")
        lines += [f"    {node}({quoted(label)})" for node, label in nodes.items()]
        lines += [f"    {a} -->|{quoted(label)}| {b}" for (a, b), label in edges.items()]
        lines.append("  end")
    return "\n".join(lines) + "\n"


def _diagram(
    brief: Brief, controller: Controller
) -> tuple[dict[str, str], dict[tuple[str, str], str]]:
    """The labels of the nodes that can be reached, and of the edges between them."""
    ids = {name: f"a{brief.id}n{node}" for node, name in enumerate(controller.names)}
    nodes, edges = {f"a{brief.id}start": "start"}, dict[tuple[str, str], list[str]]()
    waiting = [(f"a{brief.id}start", Rule([], {}, _pick(controller.start, controller.names)))]
    for source, rule in waiting:
        for name, probability in _likely(rule.go).items():
            tests = ({"after": rule.after} if rule.after else {}) | rule.when
            condition = [f"{key} = {' or '.join(values)}" for key, values in tests.items()]
            fallback = ["otherwise"] * any(a == source and b for (a, _), b in edges.items())
            label = ", ".join(condition or fallback * (probability == 1))
            edges.setdefault((source, ids[name]), []).append(_with_probability(label, probability))
            if ids[name] not in nodes:
                choice = controller.choice[node := controller.names.index(name)]
                do = _likely(_pick(choice, brief.actions))
                nodes[ids[name]] = "\n".join(
                    [name, *itertools.starmap(_with_probability, do.items())]
                )
                taken = np.isin(brief.actions, list(do))
                waiting += [(ids[name], each) for each in _rules(brief, controller, node, taken)]
    for labels in edges.values():
        if len(labels) > MOST_CONDITIONS:
            labels[MOST_CONDITIONS - 1 :] = [f"and {len(labels) - MOST_CONDITIONS + 1} more cases"]
    return nodes, {edge: "\n".join(labels) for edge, labels in edges.items()}


def _likely(pick: Pick) -> Pick:
    least = min(FAINTEST_EDGE, max(pick.values()))
    return {name: probability for name, probability in pick.items() if probability >= least}


def _with_probability(label: str, probability: float) -> str:
    return label if probability == 1 else f"{label} {probability:.0%}".strip()


def _rules(
    brief: Brief, controller: Controller, node: int, actions: NDArray[np.bool_]
) -> Iterator[Rule]:
    """A node's moves after these actions. Only the last rule, the commonest move, overlaps any."""
    known = [brief.actions, *map(labels_of, brief.variables)]
    cases = itertools.product(np.flatnonzero(actions).tolist(), *(range(len(k)) for k in known[1:]))
    rows = controller.move[actions, :, node].reshape(-1, len(controller.names))
    moves = list(map(tuple, rows.tolist()))
    ((commonest, _),) = Counter(moves).most_common(1)
    boxes: dict[tuple[float, ...], list[Box]] = {}
    for case, move in zip(cases, moves, strict=True):
        if move != commonest:
            boxes.setdefault(move, []).append(tuple((value,) for value in case))
    sizes = [actions.sum(), *map(len, known[1:])]
    for move, own in boxes.items():
        for box in _merged(own):
            after, *values = (
                [names[value] for value in side] if len(side) < size else []
                for side, names, size in zip(box, known, sizes, strict=True)
            )
            when = {v.name: each for v, each in zip(brief.variables, values, strict=True) if each}
            yield Rule(after, when, _pick(np.array(move), controller.names))
    yield Rule([], {}, _pick(np.array(commonest), controller.names))


def _merged(boxes: list[Box]) -> list[Box]:
    """Join boxes that differ along just one axis, for each axis in turn."""
    for axis in range(len(boxes[0])):
        sides: dict[Box, tuple[int, ...]] = {}
        for box in boxes:
            rest = box[:axis] + box[axis + 1 :]
            sides[rest] = sides.get(rest, ()) + box[axis]
        boxes = [(*rest[:axis], side, *rest[axis:]) for rest, side in sides.items()]
    return boxes


def _pick(probabilities: Probabilities, names: Sequence[str]) -> Pick:
    return {
        name: probability
        for name, probability in zip(names, probabilities.tolist(), strict=True)
        if probability
    }


def _one(pick: Pick) -> str:
    return inline(next(iter(pick)) if len(pick) == 1 else pick)


def _any_of(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names
