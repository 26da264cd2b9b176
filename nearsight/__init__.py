"""Decentralised multi-agent reinforcement learning: how far must each agent see?

docs/python-api.md describes these names. Each loads on first use, so that importing is instant.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearsight.api.functions import check_learner, check_world, parallel_env, run
    from nearsight.api.run import Run, open_run
    from nearsight.errors import BadInput, RunFailed
    from nearsight.learner import Episode, Learner
    from nearsight.settings.validation import InputFile, Section
    from nearsight.specs import Brief, Variable
    from nearsight.view import NOBODY, Letter, Outcome, View
    from nearsight.world import Layout, LocalModel, State, World

__all__ = [
    "NOBODY",
    "BadInput",
    "Brief",
    "Episode",
    "InputFile",
    "Layout",
    "Learner",
    "Letter",
    "LocalModel",
    "Outcome",
    "Run",
    "RunFailed",
    "Section",
    "State",
    "Variable",
    "View",
    "World",
    "check_learner",
    "check_world",
    "open_run",
    "parallel_env",
    "run",
]

_HOMES = ("errors", "api.functions", "settings.validation", "specs", "view", "world", "learner")
"""The quickest to load come first."""


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if name in vars(module := importlib.import_module(f"nearsight.{home}")):
            return getattr(module, name)
    raise AttributeError(f"module 'nearsight' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
