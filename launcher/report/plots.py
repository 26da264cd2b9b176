"""Charts of numbers: estimates with intervals, and learning curves."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from launcher.report.page import BLUE, FAINT, Figure, Row
from launcher.results.estimates import Estimate

WIDTH, WIDE, HEIGHT = 400, 890, 240
SHORT_NUMBERS = "format(datum.value, abs(datum.value) < 1 ? '~g' : '~s')"


def mark(series: str, x: object, estimate: Estimate) -> Row:
    """With no interval, both ends are at the centre, so nothing is drawn."""
    numbers = (estimate.centre if each is None else each for each in estimate)
    return {"series": series, "x": x, **dict(zip(estimate._fields, numbers, strict=True))}


def by_series(rows: Sequence[Row], width: int = WIDTH) -> Any:
    """One colour for each series, in the order given. A lone series needs no legend."""
    names = list(dict.fromkeys(row["series"] for row in rows))
    if len(names) == 1:
        return alt.value(BLUE)
    columns = max(1, width // (6 * max(map(len, names)) + 30))
    legend = alt.Legend(orient="bottom", columns=columns, symbolType="circle")
    return alt.Color("series:N", title=None, scale=alt.Scale(domain=names), legend=legend)


def categories(title: str, order: Sequence[int | str]) -> alt.X:
    scale = alt.Scale(type="point", padding=0.4, domain=list(order))
    return alt.X("x:O", title=title, scale=scale, axis=alt.Axis(labelAngle=0, labelOverlap=True))


def amounts(title: str, from_zero: bool = False) -> alt.X:
    axis = alt.Axis(tickCount=6, labelExpr=SHORT_NUMBERS, labelOverlap=True)
    return alt.X(
        "x:Q", title=title, scale=alt.Scale(zero=from_zero, nice=False, padding=24), axis=axis
    )


def estimates(
    name: str, rows: Sequence[Row], x: alt.X, y_title: str, optimum: float | None = None
) -> Figure:
    """Rows made by `mark`, as a line for each series with a bar for each interval."""
    y_scale = alt.Scale(zero=len(rows) == 1, nice=False, padding=20)
    y = alt.Y("centre:Q", title=y_title, scale=y_scale, axis=alt.Axis(tickCount=6))
    base = alt.Chart(alt.NamedData("marks")).encode(x=x, color=by_series(rows))
    numbers = [alt.Tooltip(f"{field}:Q", format=".4~f") for field in ("centre", "low", "high")]
    # Over categories, series stand side by side so that equal ones do not hide each other.
    names = list(dict.fromkeys(row["series"] for row in rows))
    gap = min(7, 30 / len(names)) if x["shorthand"] == "x:O" else 0
    aside = alt.ExprRef(f"{gap} * (indexof(series, datum.series) - {(len(names) - 1) / 2})")
    layers = [
        base.mark_line(strokeWidth=2, xOffset=aside).encode(y=y),
        base.mark_rule(strokeWidth=1.5, xOffset=aside).encode(
            y=alt.Y("low:Q", title=y_title), y2="high:Q"
        ),
        base.mark_circle(size=60, opacity=1, xOffset=aside).encode(
            y=y, tooltip=["series:N", "x:N", *numbers]
        ),
    ]
    if optimum is not None:
        level = alt.Chart(alt.NamedData("optimum")).encode(y=alt.Y("centre:Q", title=y_title))
        layers += [
            level.mark_rule(strokeDash=[5, 4], color=FAINT),
            level.mark_text(text="exact optimum", x="width", dy=-8, align="right", color=FAINT),
        ]
    chart = alt.layer(*layers, width=WIDTH, height=HEIGHT).add_params(
        alt.param(name="series", value=names)
    )
    return Figure(name, chart, {"marks": rows, "optimum": [{"centre": optimum}]})


def ranking(name: str, rows: Sequence[Row], x_title: str) -> Figure:
    """One line of the chart for each series."""
    axis = alt.Axis(labelLimit=480, grid=True, ticks=False, domain=False, labelPadding=8)
    base = alt.Chart(alt.NamedData("marks")).encode(
        y=alt.Y("series:N", sort=None, title=None, axis=axis)
    )
    scale = alt.Scale(zero=False, padding=14)
    chart = alt.layer(
        base.mark_rule(color=BLUE).encode(alt.X("low:Q", title=x_title, scale=scale), x2="high:Q"),
        base.mark_circle(color=BLUE, size=60, opacity=1).encode(alt.X("centre:Q", title=x_title)),
    )
    return Figure(name, chart.properties(width=WIDTH, height=alt.Step(22)), {"marks": rows})


def curves(
    rows: Sequence[Row],
    name: str = "learning",
    title: str = "return of a training episode",
    width: int = WIDE,
) -> Figure:
    """Rows made by `mark`, whose x is the step and whose interval, if any, becomes a band."""
    x = alt.X("x:Q", title="world steps", axis=alt.Axis(labelExpr=SHORT_NUMBERS, tickCount=8))
    base = alt.Chart(alt.NamedData("marks")).encode(x=x, color=by_series(rows, width))
    scale, axis = alt.Scale(zero=False), alt.Axis(tickCount=6)
    chart = alt.layer(
        base.mark_area(opacity=0.15).encode(alt.Y("low:Q", title=title, scale=scale), y2="high:Q"),
        base.mark_line(strokeWidth=1.5, point=len(rows) < 80).encode(
            alt.Y("centre:Q", title=title, axis=axis)
        ),
    )
    return Figure(name, chart.properties(width=width, height=HEIGHT), {"marks": rows})
