"""The base of every table of settings, and its validation with errors written for users."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from nearsight.errors import BadInput


class Section(BaseModel):
    """A table of an experiment file. Unknown keys and wrong types are errors."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_type_it(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, float) and value.is_integer():
            return int(value)  # steps = 5e7
        annotation = cls.model_fields[info.field_name or ""].annotation
        kinds = map(get_origin, (annotation, *get_args(annotation)))
        if isinstance(value, list) and tuple in kinds:
            return tuple(value)  # TOML and the wire have only lists.
        choices = _choices(annotation)
        if isinstance(value, str) and value.strip().lower() in choices:
            return value.strip().lower()
        return value


def _choices(annotation: object) -> Iterator[str]:
    for part in get_args(annotation):
        yield from [part] if isinstance(part, str) else _choices(part)


def no_files_here(key: str) -> Path:
    """A `folder_of` for agents, which get only the names of input files."""
    return Path()


def folder_for(info: ValidationInfo) -> Path:
    """Where a path in the setting that is being checked starts from."""
    return Path(info.context(info.field_name)) if info.context else Path.cwd()


def missing_file(path: Path) -> str:
    """A path for an error message. In a Windows one, TOML has read \\n and \\t as escapes."""
    if "\\" in repr(str(path)):
        return f"{str(path)!r} (write paths with forward slashes)"
    return str(path)


def _existing_file(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    if info.context is no_files_here:
        return Path(value)
    path = folder_for(info) / Path(value).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {missing_file(path)}")
    return path.resolve()


InputFile = Annotated[Path, BeforeValidator(_existing_file)]
"""A file named in the settings. The run folder keeps a copy of it."""
Probability = Annotated[float, Field(ge=0, le=1)]

S = TypeVar("S", bound=Section)


def validate(
    section: type[S],
    table: Mapping[str, Any],
    prefix: str = "",
    folder_of: Callable[[str], Path] | None = None,
) -> S:
    """Check a table, or raise BadInput. `folder_of(key)` is where that key's path starts from."""
    try:
        return section.model_validate(table, context=folder_of)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for detail in error.errors():
            key, complaint = _complaint(section, prefix, detail)
            problems.setdefault(key, []).append(complaint)
        lines = (f"{key}: {' or '.join(complaints)}" for key, complaints in problems.items())
        raise BadInput("\n".join(lines)) from None


def _complaint(section: type[Section], prefix: str, detail: Mapping[str, Any]) -> tuple[str, str]:
    name, *rest = detail["loc"] or [""]
    if detail["type"] == "extra_forbidden" and not rest:
        return prefix + name, f"unknown key. {suggest(name, section.model_fields, prefix)}"
    inner = section.model_fields[name].annotation if name in section.model_fields else None
    if rest and isinstance(inner, type) and issubclass(inner, Section):
        return _complaint(inner, f"{prefix}{name}.", {**detail, "loc": rest})
    if detail["type"] == "value_error":
        return (prefix + name).rstrip("."), str(detail["ctx"]["error"])
    if detail["type"] == "missing":
        return prefix + name, "needs a value"
    expected = "should be a table" if detail["type"] == "model_type" else detail["msg"]
    return f"{prefix}{name} = {detail['input']!r:.60}", expected.removeprefix("Input ")


def suggest(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = list(known)
    spellings = {name.lower(): name for name in names}
    for nearest in difflib.get_close_matches(wrong.lower(), spellings, n=1):
        return f"Did you mean {prefix}{spellings[nearest]}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
