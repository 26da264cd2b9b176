"""Installs what a server and an agent need. The Dockerfile runs this file by itself.

The project is installed as editable, so its source can be copied in afterwards.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

ONLY_FOR_REPORTS = "altair", "jinja2", "pandas", "vl-convert-python"


def install(source: Path) -> None:
    project = tomllib.loads((source / "pyproject.toml").read_text())
    needed = [
        each
        for each in project["project"]["dependencies"]
        if re.split(r"[^\w-]", each)[0] not in ONLY_FOR_REPORTS
    ]
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        (source / package).mkdir()
        (source / package / "__init__.py").touch()
    (source / project["project"]["readme"]).touch()
    pip = [sys.executable, "-m", "pip", "--no-cache-dir"]
    subprocess.run([*pip, "install", "--no-compile", *needed], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--editable", source], check=True)
    subprocess.run([*pip, "uninstall", "--yes", "pip", "setuptools"], check=True)
    for tests in sorted(Path(sysconfig.get_path("purelib")).rglob("tests"), reverse=True):
        shutil.rmtree(tests)


if __name__ == "__main__":
    install(Path(sys.argv[1]))
