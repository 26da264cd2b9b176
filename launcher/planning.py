"""Turns a request into a checked plan, with every default filled in. No agent has started yet."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent.learners import find_learner
from environment_server.neighbourhoods import neighbourhood_for
from environment_server.plan import Plan
from environment_server.post_office import partition_sides
from environment_server.worlds import find_world
from launcher.experiment_file import Request, Table, section_of
from nearsight.description import state_dtype
from nearsight.errors import BadInput
from nearsight.layout_check import check_layout
from nearsight.learner import Learner
from nearsight.limits import MAX_MESSAGE_BYTES, MAX_SIGHTINGS, MAX_TICKS
from nearsight.macro_actions import refusal_of_macro_actions
from nearsight.plugins import blamed, canonical
from nearsight.saved_state import pack_arrays
from nearsight.sections import Section, validate
from nearsight.settings import Experiment
from nearsight.world import Layout, World

FEWEST_TICKS = 700
FEWEST_HORIZONS = 35
"""Values spread back one step per tick, however many copies there are."""
FEWEST_EPISODES = 14
"""Exploration falls once an episode."""
MOST_DEFAULT_COPIES = 2**19
AGENT_STEPS_PER_TICK = 2**22
HEADROOM = 16
"""Learning from a view takes many times its size in working memory."""
EVALUATED_AGENT_EPISODES = 2**18


def make_world(request: Request) -> tuple[World, str, Section]:
    if "sweep" in request.table:
        raise BadInput("This file has a [sweep] table. Run it with: nearsight sweep")
    validate(Experiment, request.table)
    name, table = _named(request, request.table, "world", "sysadmin")
    kind = find_world(name)
    settings = validate(
        kind.Settings, table, "world.", lambda key: request.folder_of(f"world.{key}")
    )
    with blamed(f"{name} failed to start."):
        world = kind(settings)
    check_layout(world)
    return world, name, settings


def make_plan(request: Request) -> Plan:
    world, world_name, world_settings = make_world(request)
    learner_name, given = _named(request, request.table, "learner", "pja")
    learner = find_learner(learner_name)

    table = copy.deepcopy(request.table)
    _fill(table, {"view.reward": "global"} if validate(Experiment, table).training.record else {})
    _fill(table, learner.defaults_given(given))
    _fill(table, world.defaults(learner_name))
    view = validate(Experiment, table).view
    neighbourhood = neighbourhood_for(world.layout, view)
    in_sight = neighbourhood.most_in_sight(view.first_distance)
    most_copies = _most_copies(world.layout, in_sight or 1)
    _fill(table, _sizes(validate(Experiment, table), world.layout, most_copies))
    _, own = _named(request, table, "learner", learner_name)
    settings = validate(
        learner.Settings, own, "learner.", lambda k: request.folder_of(f"learner.{k}")
    )
    table["world"] = {"name": world_name, **world_settings.model_dump(exclude_none=True)}
    table["learner"] = {"name": learner_name, **settings.model_dump(exclude_none=True)}
    experiment = validate(Experiment, table)

    plan = Plan(experiment, world, neighbourhood)
    partition_sides(plan)
    _check_copies(experiment, most_copies)
    if experiment.search.stop == "paper" and not learner.measures_value_change:
        raise BadInput(
            f'search.stop = "paper" compares tables, which {learner_name} does not keep.'
        )
    _check_schedule(plan, learner)
    with blamed(f"{learner_name} failed to start."):
        learner(plan.brief(0), settings).check(experiment, in_sight)
    if any(isinstance(value, Path) for value in experiment.learner.values()):
        states = learner.read_files(settings, plan.briefs())
        return replace(plan, first_states=[pack_arrays(state) for state in states])
    return plan


def _check_schedule(plan: Plan, learner: type[Learner]) -> None:
    training, view, name = (
        plan.experiment.training,
        plan.experiment.view,
        plan.experiment.learner["name"],
    )
    if view.distance == "auto" and (training.restarts > 1 or training.offline_rounds):
        raise BadInput("Restarts and offline rounds need a number for view.distance.")
    if training.offline_rounds and not learner.learns_offline:
        raise BadInput(f"training.offline_rounds: {name} learns only by acting. Use poem.")
    if training.record and view.reward != "global":
        raise BadInput(
            'training.record logs the team\'s reward, so it needs view.reward = "global".'
        )
    if training.record and not training.steps:
        raise BadInput("training.record needs training.steps: the number of steps to record.")
    if plan.layout.macro_actions and not learner.handles_macro_actions:
        raise refusal_of_macro_actions(name)


def _named(request: Request, table: Table, section: str, default: str) -> tuple[str, Table]:
    own = dict(table.get(section, {}))
    name = own.pop("name", default)
    if not isinstance(name, str):
        raise BadInput(f"{section}.name = {name!r:.60}: should be a string")
    return canonical(name, request.folder_of(f"{section}.name")), own


def _fill(table: Table, defaults: Mapping[str, Any]) -> None:
    for key, value in defaults.items():
        section_of(table, key).setdefault(key.rpartition(".")[2], value)


def _sizes(experiment: Experiment, layout: Layout, most_copies: int) -> dict[str, int]:
    agents = len(layout.agents)
    widest = min(MOST_DEFAULT_COPIES, AGENT_STEPS_PER_TICK // agents, most_copies // HEADROOM)
    # The team's mean return varies less in a larger team, so it needs fewer episodes.
    episodes = min(max(EVALUATED_AGENT_EPISODES // agents, 256), 2**16)
    training, longest = experiment.training, int(layout.horizon or MAX_TICKS)
    own_length = "episode_ticks" in training.model_fields_set or not layout.horizon
    episode_ticks = training.episode_ticks if own_length else longest
    horizon = round(1 / max(1 - layout.discount, 1 / longest))
    ticks = max(FEWEST_TICKS, FEWEST_HORIZONS * horizon, FEWEST_EPISODES * episode_ticks)
    return {
        "training.copies": _power_of_two(min(training.steps // ticks, widest)),
        "training.episode_ticks": episode_ticks,
        "evaluation.episodes": episodes,
        "evaluation.copies": min(episodes, most_copies),
    }


def _power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)


def _most_copies(layout: Layout, in_sight: int) -> int:
    per_slot = len(layout.variables) * state_dtype(layout.variables).itemsize + 1
    in_one_message = MAX_MESSAGE_BYTES // (in_sight * per_slot + 8)
    return max(min(in_one_message, MAX_SIGHTINGS // (in_sight * len(layout.agents))), 1)


def _check_copies(experiment: Experiment, most: int) -> None:
    for key, copies in [
        ("training.copies", experiment.training.copies),
        ("evaluation.copies", min(experiment.evaluation.copies, experiment.evaluation.episodes)),
    ]:
        if copies > most:
            raise BadInput(
                f"{key} = {copies}: with this many agents in sight, the most that fit is {most}."
            )
