"""Calls a learner's hooks before a run. They are told neither the seed nor the world's settings.

For a plug-in, these functions run in a confined process, so they return only plain data.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import JsonValue, validate_call
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from agent.learners import find_learner
from nearsight.errors import BadInput, RunFailed
from nearsight.learner import AdaptsDefaults, ReadsFiles
from nearsight.plugins import blamed
from nearsight.protocol.saved_state import pack_arrays
from nearsight.settings.dotted import fill
from nearsight.settings.experiment import Experiment
from nearsight.settings.named_files import named_files
from nearsight.settings.toml_files import TomlTable
from nearsight.settings.validation import no_files_here, validate
from nearsight.specs import Brief


class Description(TypedDict):
    defaults: dict[str, JsonValue]
    settings: dict[str, JsonValue]
    """The [learner] table, checked and with its defaults filled in."""
    data_files: list[str]
    """The dotted keys of the settings that name files."""
    measures_value_change: bool
    handles_macro_actions: bool


def describe(name: str, own: TomlTable, fallback: Mapping[str, Any]) -> Description:
    """`own` is the user's [learner] table, and `fallback` comes after the learner's defaults."""
    kind, table = find_learner(name), {"learner": copy.deepcopy(own)}
    with blamed(f"{name} failed to start."):
        stated = kind.defaults_given(own) if issubclass(kind, AdaptsDefaults) else kind.defaults
        defaults = to_jsonable_python(_by_dotted_key(stated))
        fill(table, {key: each for key, each in defaults.items() if key.startswith("learner.")})
        fill(table, fallback)
        checked = validate(kind.Settings, table["learner"], "learner.", no_files_here)
        settings = checked.model_dump(exclude_none=True)
        return Description(
            defaults=defaults,
            settings=to_jsonable_python(settings),
            data_files=[each.key for each in named_files({"learner": settings}) if not each.member],
            measures_value_change=bool(kind.measures_value_change),
            handles_macro_actions=bool(kind.handles_macro_actions),
        )


@validate_call
def check(experiment: Experiment, briefs: Sequence[Brief], in_sight: int | None) -> list[bytes]:
    """Let the learner refuse the experiment. If it takes files, return each agent's first state."""
    own = dict(experiment.learner)
    kind = find_learner(name := own.pop("name"))
    with blamed(f"{name} failed to start."):
        settings = validate(kind.Settings, own, "learner.")
        own = settings.model_dump(exclude_none=True)  # Its files are paths again.
        shown = experiment.model_copy(update={"learner": {"name": name, **own}}, deep=True)
        kind(briefs[0], copy.deepcopy(settings)).check(shown, in_sight)
        if all(file.member for file in named_files(own)):
            return []
        if not issubclass(kind, ReadsFiles):
            raise BadInput(f"{name} takes a file, and must define read_files.")
        return [pack_arrays(state) for state in kind.read_files(settings, briefs)]


def call_hook(name: str, *arguments: Any) -> tuple[str, object]:
    """Return the result, or the kind and the text of an error."""
    hooks: dict[str, Callable[..., object]] = {"describe": describe, "check": check}
    try:
        return "result", hooks[name](*arguments)
    except BadInput as error:
        return "BadInput", str(error)
    except RunFailed as error:
        return "RunFailed", str(error)


def _by_dotted_key(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """{"view": {"distance": 2}} means the same as {"view.distance": 2}."""
    dotted: dict[str, Any] = {}
    for key, value in defaults.items():
        is_section = "." not in key and isinstance(value, Mapping)
        dotted |= {f"{key}.{k}": each for k, each in value.items()} if is_section else {key: value}
    return dotted
