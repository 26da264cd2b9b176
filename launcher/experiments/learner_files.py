"""Decides which files a learner is given, and whether the server loads its code."""

from pathlib import Path
from typing import Any

from agent.hooks import Description
from launcher.experiments.given import GivenSettings
from nearsight.errors import BadInput
from nearsight.plugin_code import code_of
from nearsight.settings.dotted import leaves, replace_leaves
from nearsight.settings.named_files import named_files
from nearsight.settings.toml_files import TomlTable
from nearsight.settings.validation import missing_file


def with_files(description: Description, given: GivenSettings, confined: bool) -> TomlTable:
    """The learner's settings with their files found. Only the user can name one for it."""
    table, users = {"learner": description["settings"]}, leaves(given.table)
    if given.provenance:
        users = {key: users[key] for key in given.provenance.files if key in users}
    code_files = {file.key for file in named_files(table)}

    def found(key: str, value: Any) -> Any:
        if key not in (*description["data_files"], *code_files):
            return value
        if confined and not isinstance(users.get(key), str | Path):
            raise BadInput(
                f"{key}: the learner chose the file {value!s:.200} for itself. Name it with "
                f"--set {key}=..., or set cluster.confine = false."
            )
        if key in code_files:
            return users.get(key, value)
        folder = given.folder_of(".".join(key.split(".")[:2]))
        if not (path := folder / Path(users.get(key, value)).expanduser()).is_file():
            raise BadInput(f"{key}: there is no file {missing_file(path)}")
        return path.resolve()

    settings: TomlTable = replace_leaves(table, found)["learner"]
    return {key: value for key, value in settings.items() if key != "name"}


def loaded_with_the_world(learner: str, world: TomlTable) -> bool:
    """Whether the learner's own file is one that the server imports for the world's sake."""
    if not (code := code_of(learner)):
        return False
    names = (name for name in world.values() if isinstance(name, str) and ":" in name)
    worlds = {each.root / path for each in filter(None, map(code_of, names)) for path in each.files}
    return code.root / next(iter(code.files)) in worlds
