"""The release, taken from the git history, to be timed beside this version."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE, RELEASE_ALSO_NEEDS = "0bb2e81", "msgspec"


def check_out_release(folder: Path) -> Path:
    for command in (
        ["git", "clone", "--quiet", ROOT, folder],
        ["git", "-C", folder, "checkout", "--quiet", RELEASE],
        [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, RELEASE_ALSO_NEEDS],
        [sys.executable, "-m", "compileall", "-q", folder],
    ):
        subprocess.run(command, check=True)
    compiling = [
        subprocess.Popen(
            [sys.executable, "-P", "-m", "launcher.precompile"],
            env=os.environ | {"PYTHONPATH": str(each)},
        )
        for each in (folder, ROOT)
    ]
    if any([each.wait() for each in compiling]):  # noqa: C419 - both must be waited for
        raise RuntimeError("The kernels did not compile.")
    return folder
