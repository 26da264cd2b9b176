"""controllers export, draw and value, and logs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from launcher.commands.options import AsJson, Folder, Sets, TrustCode, answering, opened
from launcher.experiments.given import GivenSettings, parse_overrides
from nearsight.errors import BadInput

if TYPE_CHECKING:
    from agent.controllers.controller import Controller
    from environment_server.plan import Plan

app = typer.Typer()
controllers = typer.Typer(help="Export, draw and value controllers.", no_args_is_help=True)
app.add_typer(controllers, name="controllers")

Source = Annotated[
    Path | None,
    typer.Argument(
        metavar="[DIR|FILE]", help="A finished run, or an experiment that sets learner.file."
    ),
]
NewFile = Annotated[Path, typer.Option("--out", metavar="FILE", help="The file to make.")]


@controllers.command()
def export(
    out: NewFile, source: Source = None, sets: Sets = None, trust_code: TrustCode = False
) -> None:
    """Write the controllers as a file that can be edited, run and improved."""
    from launcher.controllers.text import as_toml

    plan, team = _load(source, sets, trust_code)
    _create(out, as_toml(list(zip(plan.briefs(), team, strict=True))).encode())


@controllers.command()
def draw(
    out: NewFile, source: Source = None, sets: Sets = None, trust_code: TrustCode = False
) -> None:
    """Draw the controllers as state diagrams, for Graphviz (.dot) or Mermaid (.mmd)."""
    from launcher.controllers.text import as_dot, as_mermaid

    styles = {".dot": as_dot, ".gv": as_dot, ".mmd": as_mermaid}
    if out.suffix.lower() not in styles:
        raise BadInput(f"--out {out}: the name must end in one of {', '.join(styles)}.")
    plan, team = _load(source, sets, trust_code)
    _create(out, styles[out.suffix.lower()](list(zip(plan.briefs(), team, strict=True))).encode())


@controllers.command()
def value(
    source: Source = None, sets: Sets = None, trust_code: TrustCode = False, as_json: AsJson = False
) -> None:
    """Work out the controllers' exact value on a dpomdp world."""
    from environment_server.worlds.dpomdp.world import Dpomdp
    from launcher.controllers.exact_value import exact_value

    with answering(as_json, lambda found: print(f"value {found['value']:.6f}")) as answer:
        plan, team = _load(source, sets, trust_code)
        if not isinstance(plan.world, Dpomdp):
            raise BadInput("Only the dpomdp world has exact values. Estimate with: nearsight run")
        answer["value"] = exact_value(plan.world, team)


@app.command()
def logs(folder: Folder, out: NewFile, trust_code: TrustCode = False) -> None:
    """Write the episodes that a run recorded to an .npz file, for learner.logs."""
    from agent.controllers.logs import pack_logs
    from launcher.controllers.saved import saved_logs
    from launcher.runs.saved_agents import SavedAgents

    saved = SavedAgents(opened(folder, trust_code))
    _create(out, pack_logs(saved_logs(saved), saved.plan.briefs()))


def _load(
    source: Path | None, sets: list[str] | None, trust_code: bool
) -> tuple["Plan", list["Controller"]]:
    from agent.controllers.controller_file import read_controllers
    from launcher.controllers.saved import saved_controllers
    from launcher.experiments.planning import make_plan
    from launcher.runs.saved_agents import SavedAgents

    if source and source.is_dir():
        if sets:
            raise BadInput("--set goes with an experiment file, and a run's settings are fixed.")
        saved = SavedAgents(opened(source, trust_code))
        return saved.plan, saved_controllers(saved)
    given = GivenSettings.read(source, parse_overrides(sets or []))
    own = given.table.get("learner")
    if not (isinstance(own, dict) and "file" in own):
        raise BadInput("Name a run folder, or set learner.file to a file of controllers.")
    own.setdefault("name", "controller")
    plan = make_plan(given)
    return plan, read_controllers(plan.experiment.learner["file"], plan.briefs())


def _create(path: Path, content: bytes) -> None:
    from nearsight.system.files import atomically

    if path.exists():
        raise BadInput(f"{path} already exists, and is never overwritten. Choose another --out.")
    try:
        with atomically(path) as file:
            file.write(content)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
