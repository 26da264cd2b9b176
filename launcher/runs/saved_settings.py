"""A run's settings, checked to be those that it ran with, and brought up to today's format."""

from pathlib import Path

from launcher.experiments.given import GivenSettings
from launcher.runs.manifest import KeptCode, Manifest, fingerprint
from nearsight.errors import BadInput
from nearsight.plugin_code import code_of
from nearsight.run_folder import RunFolder
from nearsight.settings.named_files import NamedFile, replace_files


def saved_settings(run: RunFolder) -> GivenSettings:
    manifest, folder = Manifest.read(run), run.folder.absolute()
    if fingerprint(run) != manifest.fingerprint:
        raise BadInput(
            f"{run.settings_file} or an input was edited or damaged after the run began, and no "
            "longer fits its checkpoints. Undo that. To extend the run: --set training.steps=..."
        )
    for name, kept in manifest.code.items():
        if kept.origin is None and (code := code_of(name)) and code.digest != kept.sha256:
            raise BadInput(
                f"{name} has changed since this run began. Put back the version that it ran. A run "
                'folder keeps a copy only of plug-ins that are named as "file.py:Name".'
            )
    kept_at = {folder / name: kept for name, kept in manifest.code.items()}
    table = replace_files(run.settings, lambda file: _source(file, kept_at.get(file.path)), folder)
    if manifest.format == 1 and "graph" in table["world"] and ":" not in table["world"]["name"]:
        table["world"]["literal"] = True
    return GivenSettings(table, run.folder)


def _source(file: NamedFile, kept: KeptCode | None) -> str:
    """Prefer the original while it is unchanged, since it may read data files beside it."""
    if kept is None:
        return file.spelled(file.path)
    for name in (file.spelled(Path(path)) for path in (kept.origin or file.path, file.path)):
        if (code := code_of(name)) and code.digest == kept.sha256:
            return name
    raise BadInput(f"{file.path} or a module that it imports was edited or removed. Undo that.")
