"""Adds to a plan the flows that `view.only` lists, and the links that are cut."""

from dataclasses import replace
from pathlib import Path

from environment_server.neighbourhoods import misses_for
from environment_server.plan import Plan
from launcher.experiments.given import GivenSettings
from nearsight.errors import BadInput
from nearsight.settings.validation import missing_file
from nearsight.specs import distance_name


def needs_file(given: GivenSettings, named: Path) -> Path:
    if not (path := given.folder_of("view.only") / named.expanduser()).is_file():
        raise BadInput(f"view.only: there is no file {missing_file(path)}")
    return path.resolve()


def restricted(plan: Plan) -> Plan:
    view, mail, names = plan.experiment.view, plan.experiment.mail, plan.flow_names
    if view.only and view.distance == "auto":
        raise BadInput("view.only lists what agents see, so view.distance needs a number.")
    plan = replace(
        plan,
        flows=names.read(view.only) if view.only else None,
        sight_cuts=names.links("view.cut", view.cut),
        mail_cuts=names.links("mail.cut", mail.cut),
        misses=misses_for(plan.layout, view, plan.world.workers),
    )
    distance = view.first_distance
    for flow in plan.flows or ():
        if not (
            flow.source <= distance
            if plan.neighbourhood.moving
            else _near(plan, *flow[:2], distance)
        ):
            reader, source, _ = names.of(flow)
            raise BadInput(
                f"{view.only}: {source} is out of the sight of {reader} at distance "
                f"{distance_name(distance)}. Raise view.distance."
            )
    for setting, cuts, reach in (
        ("view.cut", plan.sight_cuts, distance),
        ("mail.cut", plan.mail_cuts, mail.reach(distance)),
    ):
        for one, other in sorted(cuts):
            if one == other or not (view.distance == "auto" or _near(plan, one, other, reach)):
                ends = " to ".join(plan.layout.agents[each] for each in (one, other))
                raise BadInput(
                    f"{setting}: nothing passes from {ends}, so there is nothing to cut."
                )
    return plan


def _near(plan: Plan, one: int, other: int, distance: int) -> bool:
    rosters = plan.neighbourhood.fixed(distance)
    return not rosters or other in rosters[one].agents
