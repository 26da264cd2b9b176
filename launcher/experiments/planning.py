"""Turns the given settings into a checked plan, with every default filled in."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agent.learner_source import learner_hash
from agent.learners import find_learner
from environment_server import watchdog
from environment_server.mail import partition_sides
from environment_server.neighbourhoods import neighbourhood_for
from environment_server.plan import Plan
from environment_server.worlds import find_world
from environment_server.worlds.layout_check import check_layout
from launcher.experiments.given import GivenSettings, section_of
from launcher.experiments.sizes import check_copies, copies_that_fit, default_sizes
from launcher.experiments.tuned import tuned_defaults
from nearsight.errors import BadInput
from nearsight.learner import AdaptsDefaults, Learner, ReadsFiles, macro_actions_refused
from nearsight.plugins import blamed, canonical
from nearsight.protocol.saved_state import pack_arrays
from nearsight.settings.experiment import Experiment
from nearsight.settings.named_files import named_files
from nearsight.settings.toml_files import TomlTable
from nearsight.settings.validation import validate
from nearsight.world import World


def make_world(given: GivenSettings) -> tuple[World, TomlTable]:
    """The world, and its table of settings with every default filled in."""
    if "sweep" in given.table:
        raise BadInput("This file has a [sweep] table. Run it with: nearsight sweep")
    watchdog.expect(validate(Experiment, given.table).cluster.timeout)
    name, table = _named(given, given.table, "world", "sysadmin")
    kind = find_world(name)
    settings = validate(kind.Settings, table, "world.", lambda key: given.folder_of(f"world.{key}"))
    watchdog.mark(watchdog.INIT)
    try:
        with blamed(f"{name} failed to start."):
            world = kind(copy.deepcopy(settings))  # It may change the tables that it is given.
    finally:
        watchdog.mark(watchdog.NO_CALL)
    check_layout(world)
    return world, {"name": name, **settings.model_dump(exclude_none=True)}


def make_plan(given: GivenSettings) -> Plan:
    world, world_table = make_world(given)
    learner_name, learner_table = _named(given, given.table, "learner", "pja")
    learner = find_learner(learner_name)

    table = copy.deepcopy(given.table)
    _fill(table, {"view.reward": "global"} if validate(Experiment, table).training.record else {})
    _fill(table, _defaults(learner, learner_table))
    _fill(table, tuned_defaults(world_table["name"], learner_name))
    _fill(table, world.defaults(learner_name))
    view = validate(Experiment, table).view
    neighbourhood = neighbourhood_for(world.layout, view)
    in_sight = neighbourhood.most_in_sight(view.first_distance)
    most_copies = copies_that_fit(world.layout, in_sight or 1)
    _fill(table, default_sizes(validate(Experiment, table), world.layout, most_copies))
    _, own = _named(given, table, "learner", learner_name)
    settings = validate(
        learner.Settings, own, "learner.", lambda k: given.folder_of(f"learner.{k}")
    )
    table["world"] = world_table
    table["learner"] = {"name": learner_name, **settings.model_dump(exclude_none=True)}
    experiment = validate(Experiment, table)

    plan = Plan(experiment, world, neighbourhood, learner_hash=learner_hash(learner_name))
    partition_sides(plan)
    check_copies(experiment, most_copies)
    if experiment.search.stop == "paper" and not learner.measures_value_change:
        raise BadInput(
            f'search.stop = "paper" compares tables, which {learner_name} does not keep.'
        )
    _check_schedule(plan, learner)
    with blamed(f"{learner_name} failed to start."):
        learner(plan.brief(0), copy.deepcopy(settings)).check(copy.deepcopy(experiment), in_sight)
    if any(not file.member for file in named_files({"learner": experiment.learner})):
        if not issubclass(learner, ReadsFiles):
            raise BadInput(f"{learner_name} takes a file, and must define read_files.")
        states = learner.read_files(settings, plan.briefs())
        return replace(plan, first_states=[pack_arrays(state) for state in states])
    return plan


def _defaults(learner: type[Learner], own: TomlTable) -> dict[str, Any]:
    return learner.defaults_given(own) if issubclass(learner, AdaptsDefaults) else learner.defaults


def _check_schedule(plan: Plan, learner: type[Learner]) -> None:
    training, view, name = (
        plan.experiment.training,
        plan.experiment.view,
        plan.experiment.learner["name"],
    )
    if view.distance == "auto" and (training.restarts > 1 or training.offline_rounds):
        raise BadInput("Restarts and offline rounds need a number for view.distance.")
    if training.record and view.reward != "global":
        raise BadInput(
            'training.record logs the team\'s reward, so it needs view.reward = "global".'
        )
    if training.record and not training.steps:
        raise BadInput("training.record needs training.steps: the number of steps to record.")
    if plan.layout.macro_actions and not learner.handles_macro_actions:
        raise macro_actions_refused(name)


def _named(
    given: GivenSettings, table: TomlTable, section: str, default: str
) -> tuple[str, TomlTable]:
    own = dict(table.get(section, {}))
    name = own.pop("name", default)
    if not isinstance(name, str):
        raise BadInput(f"{section}.name = {name!r:.60}: should be a string")
    return canonical(name, given.folder_of(f"{section}.name")), own


def _fill(table: TomlTable, defaults: Mapping[str, Any]) -> None:
    for key, value in defaults.items():
        section_of(table, key).setdefault(key.rpartition(".")[2], value)
