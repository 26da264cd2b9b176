"""Finds users' code by name: `file.py:Member` or `package:Member`, or a built-in's short name."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from nearsight.errors import BadInput, RunFailed
from nearsight.plugin_code import Code, code_of_file
from nearsight.settings.validation import folder_for, missing_file, suggest

loading: list[str] = []
"""The files and packages whose top level is running now."""
_loaded: dict[Path, tuple[Path, bytes]] = {}
_folders: list[str] = []


def canonical(name: str, folder: Path) -> str:
    """The spelling of a name that means the same from any working directory."""
    if name.strip().endswith(".py"):
        raise BadInput(f'{name}: say what to take from this file, as in "{name}:Name".')
    source, _, member = (part.strip() for part in name.rpartition(":"))
    if source.endswith(".py"):
        return f"{(folder / Path(source).expanduser()).resolve()}:{member}"
    return f"{source}:{member}" if source else member.lower()


def _function_name(name: str, info: ValidationInfo) -> str:
    if ":" not in name:
        raise ValueError(f'{name!r} should be "file.py:function" or "package:function"')
    return canonical(name, folder_for(info))


FunctionName = Annotated[str, AfterValidator(_function_name)]
"""A setting that names a function for `find_function`."""


def find(name: str, built_in: Mapping[str, str], contract: type) -> Any:
    """The subclass of `contract` that has this name."""
    kind = contract.__name__.lower()
    source, _, member = built_in.get(name, name).rpartition(":")
    if not source:
        raise BadInput(
            f"{kind}.name: there is no {kind} called {name!r}. {suggest(name, built_in)} "
            f'Your own goes by "file.py:Class".'
        )

    def fits(found: object) -> bool:
        return inspect.isclass(found) and issubclass(found, contract) and found is not contract

    found = _member(source, member, f"subclass of {contract.__name__}", fits)
    if missing := sorted(found.__abstractmethods__):
        raise BadInput(f"{member} in {source} must define {', '.join(missing)}.")
    return found


def find_function(name: str) -> Callable[..., Any]:
    source, _, member = name.rpartition(":")
    function: Callable[..., Any] = _member(source, member, "function", callable)
    return function


def local_name(member: Any) -> str:
    """A name by which this process can find a class or function, wherever it was defined."""
    holder = ModuleType(f"_nearsight_given_{id(member)}")
    setattr(holder, member.__name__, member)
    sys.modules[holder.__name__] = holder
    return f"{holder.__name__}:{member.__name__}"


def failure(what: str, error: BaseException) -> RunFailed:
    """An error that shows a plug-in's traceback, without the frames that called it."""
    report = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in report.stack[1:] if not _imports_code(frame.filename)]
    report.stack = traceback.StackSummary.from_list(theirs)
    return RunFailed(f"{what}\n{''.join(report.format()).rstrip()}")


@contextlib.contextmanager
def blamed(what: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, RunFailed):
        raise
    except Exception as error:
        raise failure(what, error) from error


def _imports_code(filename: str) -> bool:
    return filename in (__file__, importlib.__file__) or filename.startswith("<frozen importlib")


def _member(source: str, name: str, kind: str, fits: Callable[[object], bool]) -> Any:
    module = load_module(source)
    if not fits(found := getattr(module, name, None)):
        others = [key for key, each in vars(module).items() if key[0] != "_" and fits(each)]
        raise BadInput(f"{source} has no {kind} called {name!r}. {suggest(name, others)}")
    return found


def load_module(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    loading.append(source)
    usual = sys.dont_write_bytecode
    sys.dont_write_bytecode |= is_file  # The file may be in a run folder, which must not change.
    try:
        return _load_file(Path(source)) if is_file else importlib.import_module(source)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ImportError) else None
        if missing and not is_file and f"{source}.".startswith(f"{missing}."):
            raise BadInput(
                f"Cannot import {source}: {error}. Install it, or name a file that ends in .py."
            ) from None
        sibling = Path(source).parent / f"{missing}.py"
        if missing and is_file and sibling.is_file() and _origin(missing) != sibling:
            error.add_note(f"Another module is also called {missing}. Rename {sibling}.")
        raise failure(f"Loading {source} failed.", error) from error
    finally:
        loading.pop()
        sys.dont_write_bytecode = usual


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise BadInput(f"There is no file {missing_file(path)}.")
    _forget_other_versions(code_of_file(path))
    importlib.invalidate_caches()
    # numba's cache holds the module's name, so use the one that the user's own scripts do.
    if "." not in path.stem and _origin(path.stem) == path:
        return importlib.import_module(path.stem)
    # That name is taken, as it is for agent.py. This one stays the same if the folder moves.
    name = f"_nearsight_plugin_{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _forget_other_versions(code: Code) -> None:
    """Make imports find this plug-in's files, and not an earlier plug-in's of the same names.

    One process may load many: a notebook after an edit, or a worker for each cell of a sweep.
    """
    wanted = {path.with_suffix(""): (code.root / path, text) for path, text in code.files.items()}
    if any(_loaded.get(name, version) != version for name, version in wanted.items()):
        stale = {str(_loaded[name][0]) for name in wanted if name in _loaded}
        for name, module in list(sys.modules.items()):
            if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in stale:
                del sys.modules[name]
    _loaded.update(wanted)
    # Plug-ins' folders go last on the path, so that none of their files can hide a package.
    folder, others = str(code.root), [each for each in _folders if each != str(code.root)]
    if folder in _folders or folder not in sys.path:
        sys.path[:] = [each for each in sys.path if each not in _folders] + [folder, *others]
        _folders[:] = [folder, *others]


def _origin(name: str) -> Path | None:
    """The file that `import name` would give."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(name), "origin", None)
    return Path(file).resolve() if file else None
