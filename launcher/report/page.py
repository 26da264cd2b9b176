"""What a page is made of, and how it and its figures are written."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import jinja2
import vl_convert

from launcher.results.frames import as_frame, write_csv
from nearsight.system.files import atomically

Row = dict[str, Any]

INK, FAINT, PALE, BLUE, ORANGE = "#1f2933", "#687482", "#e3e7eb", "#2563b0", "#e07b16"
COLOURS = [
    BLUE,
    ORANGE,
    "#2e9470",
    "#c2456b",
    "#7c5cbf",
    "#8a6238",
    "#3aa9c9",
    "#a3a320",
    FAINT,
    INK,
]
THEME = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "range": {"category": COLOURS},
    "title": {"anchor": "start", "fontSize": 13, "color": INK},
    "axis": {
        **{"labelFontSize": 12, "labelColor": FAINT, "titleFontSize": 12, "titleColor": INK},
        **{"titleFontWeight": "normal", "titlePadding": 8},
        **{"gridColor": "#eef0f3", "domainColor": "#b8c0c9", "tickColor": "#b8c0c9"},
    },
    "legend": {"labelFontSize": 12, "titleFontSize": 12, "labelLimit": 420, "symbolOpacity": 1},
}
RENDERERS: dict[str, Callable[[str], bytes]] = {
    "pdf": lambda spec: vl_convert.vegalite_to_pdf(spec),
    "svg": lambda spec: vl_convert.vegalite_to_svg(spec).encode(),
    "png": lambda spec: vl_convert.vegalite_to_png(spec, scale=2),
}
FORMATS = (*RENDERERS, "csv")


@dataclass(frozen=True)
class Figure:
    """A chart whose data go by name. Users' text is only ever data, never a field or a formula."""

    name: str
    chart: alt.TopLevelMixin
    tables: Mapping[str, Sequence[Row]]
    """The first is the one that is exported."""

    @property
    def spec(self) -> dict[str, Any]:
        return self.chart.to_dict(validate=False) | {"datasets": self.tables, "config": THEME}


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Tile(NamedTuple):
    label: str
    figure: str
    detail: str


class Part(NamedTuple):
    heading: str
    text: str
    figures: Sequence[Figure] = ()
    table: TextTable | None = None


class Page(NamedTuple):
    title: str
    lead: str
    tiles: Sequence[Tile]
    parts: Sequence[Part]

    @property
    def figures(self) -> list[Figure]:
        return [figure for part in self.parts for figure in part.figures]


def write_page(page: Page, path: Path) -> Path:
    """As HTML or Markdown, by the suffix."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=jinja2.select_autoescape(),
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    template = templates.get_template(f"page{path.suffix}")
    with atomically(path) as file:
        file.write(template.render(page=page, vega=vl_convert.javascript_bundle).encode())
    return path


def export(figure: Figure, folder: Path, kind: str) -> Path:
    folder.mkdir(exist_ok=True)
    path = folder / f"{figure.name}.{kind}"
    if kind == "csv":
        write_csv(as_frame(next(iter(figure.tables.values())), []), path)
    else:
        with atomically(path) as file:
            file.write(RENDERERS[kind](json.dumps(figure.spec)))
    return path
