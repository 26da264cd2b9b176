"""Finds the source files behind a plug-in, without running any of them."""

import ast
import codecs
import functools
import hashlib
import importlib.util
import re
import site
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from nearsight.errors import BadInput

MOST_FILES = 10_000
ANY_MODULE = "*"


@dataclass(frozen=True)
class Code:
    """A module, and the modules under the same folder that it imports, directly or not."""

    root: Path
    files: Mapping[Path, bytes]
    """By path within `root`, with the plug-in's own file first."""

    @property
    def digest(self) -> str:
        """The same wherever the folder is, and whatever its line ends or its first file's name."""
        (_, own), *imported = self.files.items()
        digest = hashlib.sha256()
        for path, content in [(Path(), own), *sorted(imported)]:
            digest.update(hashlib.sha256(path.as_posix().encode(errors="replace")).digest())
            plain = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            digest.update(hashlib.sha256(plain).digest())
        return digest.hexdigest()

    @property
    def imported(self) -> set[str]:
        """Every name that these files may import, other than by a relative path."""
        sources = (content for path, content in self.files.items() if path.suffix == ".py")
        found = (each for source in sources for each in _imports(source))
        return {
            name for level, name in found if not level and name.partition(".")[0].isidentifier()
        }

    def copy_to(self, folder: Path) -> Path:
        """Return the copy of the plug-in's own file."""
        for path, content in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder / next(iter(self.files))


def code_of(name: str) -> Code | None:
    """For `file.py:Member` or `package:Member`. None if there is no such source."""
    source = name.rpartition(":")[0]
    if source.endswith(".py"):
        return code_of_file(Path(source)) if Path(source).is_file() else None
    if (root := package_root(name)) and (files := list(_module_files(root, source))):
        return _with_imports(root, files[::-1], source.partition(".")[0] * is_installed(root))
    return None


def code_of_file(path: Path) -> Code:
    return _with_imports(path.parent, [Path(path.name)], "")


def package_root(name: object) -> Path | None:
    """For a name such as `package.module:Member`: the folder that holds the package."""
    parts = re.fullmatch(r"(\w+)[\w.]*(?<!\.py):\w+", name) if isinstance(name, str) else None
    try:
        spec = importlib.util.find_spec(parts[1]) if parts else None
    except ValueError:  # A module that was made in memory.
        return None
    places = [*(spec.submodule_search_locations or []), spec.origin] if spec else []
    return (
        Path(places[0]).parent if places and places[0] and Path(places[0]).is_absolute() else None
    )


def is_installed(folder: Path) -> bool:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(folder.is_relative_to(each) for each in libraries)


def _with_imports(root: Path, first: list[Path], only_package: str) -> Code:
    files: dict[Path, bytes] = {}
    waiting = list(first)
    for path in waiting:
        if path in files:
            continue
        try:
            files[path] = (root / path).read_bytes()
        except OSError as error:
            raise BadInput(f"Cannot read {root / path}: {error.strerror}.") from None
        if len(files) > MOST_FILES:
            raise BadInput(f"{root / first[0]} imports more than {MOST_FILES:,} files beside it.")
        for level, name in _imports(files[path]) if path.suffix == ".py" else ():
            package = path.parts[: len(path.parts) - level] if level else ()
            module = ".".join(filter(None, [*package, name]))
            if name == ANY_MODULE:
                waiting += _all_modules(root, path.parent)
            elif not only_package or module.partition(".")[0] == only_package:
                waiting += _module_files(root, module)
    return Code(root, files)


@functools.lru_cache(maxsize=1024)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each module that the source may import, with its number of leading dots."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # Importing it will say what is wrong.
        return []
    found = []
    for node in nodes:
        match node:
            case ast.Import():
                found += [(0, each.name) for each in node.names]
            case ast.ImportFrom():
                prefix = f"{node.module}." if node.module else ""
                found += [(node.level, prefix + each.name.strip("*")) for each in node.names]
            case ast.Call(func=ast.Attribute(attr=called) | ast.Name(id=called), args=[name, *_]):
                if called in ("import_module", "__import__"):
                    known = isinstance(name, ast.Constant) and not str(name.value).startswith(".")
                    found.append((0, str(vars(name)["value"]) if known else ANY_MODULE))
    return found


def _module_files(root: Path, module: str) -> Iterator[Path]:
    """The files that importing it would run, outermost first."""
    folder = Path()
    for name in module.split("."):
        if not name.isidentifier():
            return
        compiled = (file.name for file in (root / folder).glob(f"{name}.*so"))
        for file in (f"{name}/__init__.py", *compiled, f"{name}.py"):
            if _is_module(root / folder / file):
                yield folder / file
                break
        if not (root / (folder := folder / name)).is_dir():
            return


def _all_modules(root: Path, folder: Path) -> Iterator[Path]:
    """For an import whose name is worked out as it runs."""
    for path in sorted((root / folder).iterdir()):
        if path.suffix == ".py" and _is_module(path):
            yield folder / path.name
        elif (path / "__init__.py").is_file() and not path.is_symlink():
            yield from _all_modules(root, folder / path.name)


def _is_module(path: Path) -> bool:
    """A link with a module's name must not give an agent some other kind of file to read."""
    return path.is_file() and path.resolve().suffix == path.suffix
