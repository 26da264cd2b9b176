"""Where an episode's agents are drawn on one tick: on their network, or on a map."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from launcher.report.network import SIGHT, by_sight, sight_formula
from launcher.report.page import BLUE, FAINT, INK, ORANGE
from launcher.report.placing import Placed
from nearsight.specs import Variable

PAGE_WIDTH = 880
LEVELS = ["#f1f4f6", "#fbe9b7", "#f9d27a", "#f6b042", "#ea8030", "#d4502a", "#a8261f", "#5e1212"]
MOST_SHAPES = MOST_LEVELS = 8


def on_network(now: alt.Chart, description: dict[str, Any], first: Variable, placed: Placed) -> Any:
    """Colour is the first variable, shape is the action, and the outline says who is in sight."""
    beside: dict[str, Any] = {
        "orient": "right" if placed.width < 700 else "bottom",
        "direction": "vertical",
    }
    if first.labels and first.size <= MOST_LEVELS:
        scale = alt.Scale(
            domain=list(first.labels),
            range=[LEVELS[n * 7 // max(first.size - 1, 1)] for n in range(first.size)],
        )
        state, fill = "labels[0][datum.state[0]]", alt.Fill("first:O", scale=scale)
    else:
        state = "datum.state[0]"
        fill = alt.Fill("first:Q", scale=alt.Scale(range=LEVELS))
    outlines = alt.Scale(domain=list(SIGHT[:2]), range=[ORANGE, BLUE])
    agents = now.transform_calculate(
        x=f"{placed.places[:, 0].tolist()}[datum.id]",
        y=f"{placed.places[:, 1].tolist()}[datum.id]",
        first=state,
        sight=sight_formula("datum.slot >= 0"),
    ).encode(*placed.axes)
    actions = list(dict.fromkeys(name for own in description["actions"] for name in own))
    by_shape = len(actions) <= MOST_SHAPES and not any(description.get("real_actions", ()))
    shape = alt.Shape(
        "does:N",
        scale=alt.Scale(domain=actions),
        legend=alt.Legend(title="action", symbolFillColor=FAINT, **beside),
    )
    size = 330 if placed.few else 50
    layers = [
        placed.lines("#d5dae0"),
        agents.transform_filter("datum.slot >= 0")
        .mark_circle(size=3.2 * size, fillOpacity=0, strokeWidth=2.5, opacity=1)
        .encode(
            alt.Stroke(
                "sight:N",
                scale=outlines,
                legend=alt.Legend(title="sight", symbolFillColor="white", **beside),
            )
        ),
        agents.mark_point(size=size, opacity=1, stroke=FAINT, strokeWidth=0.7).encode(
            fill.legend(title=first.name, **beside),
            *([shape] if by_shape else []),
            tooltip=["agent:N", "does:N", "earns:N"],
        ),
        agents.transform_filter("true" if placed.few else "datum.id == agent")
        .mark_text(dy=-24, color=INK, fontSize=11, limit=110)
        .encode(text="agent:N"),
    ]
    return alt.layer(*layers, width=placed.width, height=placed.height)


def on_map(now: alt.Chart, variables: Sequence[Variable]) -> Any:
    """Agents at their first two variables, which are those that distance measures if it has two."""
    across, down = variables[0], variables[1] if len(variables) > 1 else Variable("", 1)

    def along(variable: Variable) -> dict[str, Any]:
        if variable.is_real:
            return {"title": variable.name, "scale": alt.Scale(zero=False)}
        scale = alt.Scale(domain=[-0.5, variable.size - 0.5], nice=False, reverse=variable is down)
        ticks = list(range(0, variable.size, variable.size // 24 + 1))
        return {"title": variable.name, "scale": scale, "axis": alt.Axis(values=ticks, format="d")}

    agents = now.transform_calculate(
        x="datum.state[0]",
        y="datum.state[1] || 0",
        sight=sight_formula("datum.slot >= 0"),
        caption="datum.agent + ': ' + datum.does",
    ).encode(alt.X("x:Q", **along(across)), alt.Y("y:Q", **along(down)))
    return alt.layer(
        agents.mark_circle(size=300, opacity=0.9).encode(color=by_sight(), tooltip="agent:N"),
        agents.mark_text(dx=12, align="left", color=INK, limit=110).encode(text="caption:N"),
    ).properties(
        title="Who is in sight", width=PAGE_WIDTH - 60, height=min(30 * down.size, 320) or 320
    )
