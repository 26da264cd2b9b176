"""Reaches into nested tables of settings by dotted key."""

from collections.abc import Callable, Mapping
from typing import Any

from nearsight.errors import BadInput
from nearsight.settings.toml_files import TomlTable


def section_of(table: TomlTable, key: str) -> TomlTable:
    """The table that holds a dotted key, made if need be."""
    for name in key.split(".")[:-1]:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise BadInput(f"{name} = {table!r:.60}: should be a table, as in {key} = ...")
    return table


def fill(table: TomlTable, defaults: Mapping[str, Any]) -> None:
    for key, value in defaults.items():
        section_of(table, key).setdefault(key.rpartition(".")[2], value)


def replace_leaves(table: TomlTable, replacement: Callable[[str, Any], Any]) -> TomlTable:
    """A copy with `replacement(key, value)` for each value. An item of a list goes by its index."""

    def replaced(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: replaced(f"{key}.{name}", each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [replaced(f"{key}.{index}", each) for index, each in enumerate(value)]
        return replacement(key, value)

    return {name: replaced(name, value) for name, value in table.items()}


def leaves(table: TomlTable) -> dict[str, Any]:
    found: dict[str, Any] = {}
    replace_leaves(table, found.setdefault)
    return found
