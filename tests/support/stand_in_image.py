"""A base image made from this machine's Python, and the wheels, so that no registry is needed."""

import re
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
from pathlib import Path

from support.running import ROOT

IMAGE = f"nearsight-test-base:{sysconfig.get_python_version()}"
# What manylinux wheels expect of any system.
SYSTEM_LIBRARIES = r"lib(stdc\+\+|gcc_s|z|m|rt|dl|pthread|util|nss_dns|nss_files|resolv)\.so\.\d+"


def ensure_base_image():
    if subprocess.run(["docker", "image", "inspect", IMAGE], capture_output=True).returncode == 0:
        return IMAGE
    python = Path(sys._base_executable).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    binaries = [python, Path("/bin/sh"), *library.glob("lib-dynload/*.so")]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    cache = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    files = {*re.findall(r"(/\S+) \(0x", listing), str(python), "/bin/sh"}
    files |= {found[0] for found in re.findall(rf"=> (\S+/{SYSTEM_LIBRARIES})$", cache, re.M)}
    files |= set(map(str, Path("/usr/share/python-wheels").glob("*")))  # Debian's ensurepip

    def wanted(entry):
        skipped = {"site-packages", "test", "__pycache__", "idlelib"}
        return None if skipped & set(Path(entry.name).parts) or entry.name.endswith(".a") else entry

    command = [
        "docker",
        "import",
        "--change",
        "ENV PATH=/usr/local/bin:/bin LANG=C.UTF-8",
        "-",
        IMAGE,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as docker:
        with tarfile.open(fileobj=docker.stdin, mode="w|", dereference=True) as tar:
            for file in sorted(files):
                tar.add(file)
            tar.add(library, filter=wanted)
            tar.addfile(_entry("usr/local/bin/python", type=tarfile.SYMTYPE, linkname=str(python)))
            tar.addfile(_entry("tmp", type=tarfile.DIRTYPE, mode=0o1777))
        docker.stdin.close()
    assert docker.returncode == 0
    return IMAGE


def _entry(name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry


def download_wheels(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = project["project"]["dependencies"] + project["build-system"]["requires"]
    needed.append("editables")  # which hatchling asks for only as it builds
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary", ":all:"]
    subprocess.run([*pip, "--dest", folder, *needed], check=True)
