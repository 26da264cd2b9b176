"""Turns the given settings into a checked plan, with every default filled in."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agent import hooks
from agent.hooks import Description
from agent.learner_source import learner_hash
from environment_server import watchdog
from environment_server.mail import partition_sides
from environment_server.neighbourhoods import neighbourhood_for
from environment_server.plan import Plan
from environment_server.worlds import find_world
from environment_server.worlds.layout_check import check_layout
from launcher.experiments.given import DEFAULT_LEARNER, DEFAULT_WORLD, GivenSettings
from launcher.experiments.inspector import IN_THIS_PROCESS, Inspector, Subject
from launcher.experiments.learner_defaults import permitted, widening
from launcher.experiments.learner_files import loaded_with_the_world, with_files
from launcher.experiments.restrictions import needs_file, restricted
from launcher.experiments.sizes import check_copies, copies_that_fit, default_sizes
from launcher.experiments.tuned import tuned_defaults
from nearsight.errors import BadInput
from nearsight.learner import macro_actions_refused
from nearsight.plugins import blamed, canonical
from nearsight.settings.dotted import fill
from nearsight.settings.experiment import ClusterSettings, Experiment
from nearsight.settings.named_files import named_files
from nearsight.settings.toml_files import TomlTable
from nearsight.settings.validation import validate
from nearsight.system.resources import usable_cores
from nearsight.workers import Workers
from nearsight.world import World

MOST_DEFAULT_WORKERS = 8


def make_world(given: GivenSettings) -> tuple[World, TomlTable]:
    """The world, and its table of settings with every default filled in."""
    if "sweep" in given.table:
        raise BadInput("This file has a [sweep] table. Run it with: nearsight sweep")
    cluster = validate(Experiment, given.table).cluster
    watchdog.expect(cluster.timeout)
    name, table = _named(given, given.table, "world", DEFAULT_WORLD)
    kind = find_world(name)
    settings = validate(kind.Settings, table, "world.", lambda key: given.folder_of(f"world.{key}"))
    watchdog.mark(watchdog.INIT)
    try:
        with blamed(f"{name} failed to start."):
            world = kind(copy.deepcopy(settings))  # It may change the tables that it is given.
    finally:
        watchdog.mark(watchdog.NO_CALL)
    check_layout(world)
    cores = usable_cores() if world.slow else max(usable_cores() // 2, 1)  # Agents need the rest.
    world.use_workers(Workers(cluster.workers or min(cores, MOST_DEFAULT_WORKERS)))
    return world, {"name": name, **settings.model_dump(exclude_none=True)}


def make_plan(given: GivenSettings, inspector: Inspector = IN_THIS_PROCESS) -> Plan:
    """The learner's code runs only where the inspector runs it."""
    world, world_table = make_world(given)
    name, own = _named(given, given.table, "learner", DEFAULT_LEARNER)
    cluster = validate(Experiment, given.table).cluster
    unconfined = _why_unconfined(cluster, name, world_table)
    subject = Subject(name, not unconfined, cluster.timeout)

    tuned = tuned_defaults(world_table["name"], name)
    fallback = world.defaults(name) | tuned
    for_learner = {key: each for key, each in fallback.items() if key.startswith("learner.")}
    learner = inspector.ask(subject, partial(hooks.describe, name, own, for_learner), Description)
    defaults = {} if given.provenance else permitted(name, learner["defaults"])
    table = _filled(given, fallback if world.slow else tuned, defaults, fallback)
    without, within = (validate(Experiment, each) for each in (_filled(given, fallback), table))
    widened = given.provenance.widened if given.provenance else widening(without, within)

    neighbourhood = neighbourhood_for(world.layout, within.view, world.workers)
    in_sight = neighbourhood.most_in_sight(within.view.first_distance)
    most_copies = copies_that_fit(world.layout, in_sight or 1)
    fill(table, default_sizes(within, world.layout, most_copies, neighbourhood.moving))
    table["world"] = world_table
    table["learner"] = {"name": name} | with_files(learner, given, subject.confined)
    if within.view.only:
        table["view"]["only"] = needs_file(given, within.view.only)
    experiment = validate(Experiment, table)

    plan = Plan(experiment, world, neighbourhood, (), learner_hash(name), widened, unconfined)
    plan = restricted(plan)
    partition_sides(plan)
    check_copies(experiment, most_copies)
    _check_schedule(plan, learner)
    return replace(plan, first_states=_checked_by_learner(plan, in_sight, subject, inspector))


def _why_unconfined(cluster: ClusterSettings, learner: str, world: TomlTable) -> str:
    if loaded_with_the_world(learner, world):
        return "the server loads the learner's file, because the world needs it"
    return "" if cluster.confine else "cluster.confine is false"


def _filled(given: GivenSettings, *defaults: Mapping[str, Any]) -> TomlTable:
    table = copy.deepcopy(given.table)
    fill(table, {"view.reward": "global"} if validate(Experiment, table).training.record else {})
    for each in defaults:
        fill(table, each)
    return table


def _checked_by_learner(
    plan: Plan, in_sight: int | None, subject: Subject, inspector: Inspector
) -> list[bytes]:
    """Return each agent's first state, if the learner's settings name files."""
    secrets_removed = {"seed": 0, "world": {"name": plan.experiment.world["name"]}}
    public = replace(plan, experiment=plan.experiment.model_copy(update=secrets_removed))
    files = [file.path for file in named_files(plan.experiment.learner) if not file.member]
    briefs = public.briefs() if files else [public.brief(0)]
    check = partial(hooks.check, public.experiment, briefs, in_sight)
    states = inspector.ask(replace(subject, files=files), check, list[bytes])
    if len(states) != len(briefs) * bool(files):
        raise BadInput(f"{subject.learner}: read_files must return one state for each agent.")
    return states


def _check_schedule(plan: Plan, learner: Description) -> None:
    training, view = plan.experiment.training, plan.experiment.view
    name = plan.experiment.learner["name"]
    if plan.experiment.search.stop == "paper" and not learner["measures_value_change"]:
        raise BadInput(f'search.stop = "paper" compares tables, which {name} does not keep.')
    if view.distance == "auto" and (training.restarts > 1 or training.offline_rounds):
        raise BadInput("Restarts and offline rounds need a number for view.distance.")
    if view.prune and (training.restarts > 1 or training.offline_rounds or not training.steps):
        raise BadInput("view.prune needs training.steps, with no restarts or offline rounds.")
    if training.record and view.reward != "global":
        raise BadInput(
            'training.record logs the team\'s reward, so it needs view.reward = "global".'
        )
    if training.record and plan.brief(0).has_real_values:
        raise BadInput("training.record keeps logs for poem, which needs whole numbers.")
    if training.record and not training.steps:
        raise BadInput("training.record needs training.steps: the number of steps to record.")
    if plan.layout.macro_actions and not learner["handles_macro_actions"]:
        raise macro_actions_refused(name)


def _named(
    given: GivenSettings, table: TomlTable, section: str, default: str
) -> tuple[str, TomlTable]:
    own = dict(table.get(section, {}))
    name = own.pop("name", default)
    if not isinstance(name, str):
        raise BadInput(f"{section}.name = {name!r:.60}: should be a string")
    return canonical(name, given.folder_of(f"{section}.name")), own
