"""A run's settings, checked to be those that it ran with, and brought up to today's format."""

import atexit
import functools
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from launcher.experiments.given import GivenSettings, Provenance
from launcher.runs.manifest import KeptCode, Manifest, fingerprint
from launcher.runs.saved_files import with_saved_files
from launcher.runs.trust import check_trusted
from nearsight.errors import BadInput
from nearsight.plugin_code import code_of
from nearsight.run_folder import RunFolder
from nearsight.settings.named_files import NamedFile


def saved_settings(
    run: RunFolder, loading: Collection[str] = ("world", "learner")
) -> GivenSettings:
    """The code that the sections in `loading` name must be trusted."""
    manifest = Manifest.read(run)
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
    files: list[str] = []

    def located(file: NamedFile, kept: KeptCode | None) -> str:
        files.append(file.key)
        return _unchanged_code(file, kept) if kept else file.spelled(file.path)

    table = with_saved_files(run, located)
    check_trusted(run, loading)
    if manifest.format == 1:
        table["search"]["narrow"] = False
    if manifest.format == 1 and "graph" in table["world"] and ":" not in table["world"]["name"]:
        table["world"]["literal"] = True
    return GivenSettings(table, run.folder, provenance=Provenance(files, manifest.widened))


def _unchanged_code(file: NamedFile, kept: KeptCode) -> str:
    """Prefer the original, since it may read data files beside it."""
    original = file.spelled(kept.origin)
    if (code := code_of(original)) and code.digest == kept.sha256:
        return original
    if (code := code_of(file.spelled(file.path))) and code.digest == kept.sha256:
        return file.spelled(code.copy_to(_clean_folder(code.root)))
    raise BadInput(f"{file.path} or a module that it imports was edited or removed. Undo that.")


@functools.cache
def _clean_folder(original: Path) -> Path:
    """Python would also load bytecode from a run folder, and no hash vouches for that."""
    folder = Path(tempfile.mkdtemp(prefix="nearsight-code-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
