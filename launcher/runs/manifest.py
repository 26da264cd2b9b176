"""run.json: what a run folder records besides its settings."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

import environment_server
from agent.code_hash import hash_of_package
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.system.files import write_json


class KeptCode(BaseModel):
    sha256: str
    """Of a plug-in and the modules that it imports from beside it."""
    origin: str | None = None
    """The file that was copied. None for a package, which is not copied."""


class Manifest(BaseModel):
    format: int
    nearsight: str
    id: str
    steps: int
    extensions: list[int]
    starts: int
    fingerprint: str
    code: dict[str, KeptCode] = Field(default_factory=dict)
    """By the copy's path within the folder, or by the name that a setting gives a package."""
    widened: dict[str, Any] = Field(default_factory=dict)
    """The learner's defaults that let agents see or mail more."""
    unconfined: str = "release 0.1 began this run"
    """Why the agents were not confined at some start. Empty if they always were."""
    build: str = ""
    """What `this_build` was when the run began."""
    evaluation_of: str = ""
    """The run whose policies this folder evaluated, if it did no training of its own."""

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        try:
            return cls.model_validate(run.manifest)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInput(
                f"{run.manifest_file} is damaged. {first['loc'][0]}: {first['msg']}. Reports and "
                "the trace do not need it."
            ) from None

    def write(self, run: RunFolder) -> None:
        write_json(run.manifest_file, self.model_dump())


def this_build() -> str:
    """Tells apart edited copies of one version."""
    return hash_of_package()[:16] + hash_of_package(Path(environment_server.__file__).parent)[:16]


def fingerprint(run: RunFolder) -> str:
    """A hash of the settings and inputs that must not change. Plug-ins' folders are left out."""
    table = run.settings
    table.pop("cluster", None)
    text = re.sub(
        r'"[^"]*/([^"/]*\.py:\w+)"', r"\1", json.dumps(table, sort_keys=True, default=str)
    )
    digest = hashlib.sha256(text.encode())
    for path in sorted(run.inputs_folder.glob("*/[!.]*")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
