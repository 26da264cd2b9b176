"""The environment variables that agents get. The others often hold passwords and tokens."""

from collections.abc import Mapping

NAMES = {"PATH", "HOME", "TMPDIR", "TZ", "LANG", "USER", "VIRTUAL_ENV", "XDG_CACHE_HOME"}
PREFIXES = (
    *("NEARSIGHT_", "PYTHON", "LC_", "LD_", "DYLD_", "MALLOC_"),
    *("NUMBA_", "NPY_", "NUMPY_", "OMP_", "OPENBLAS_", "MKL_", "TORCH_", "PYTORCH_", "CUDA_"),
)


def for_agents(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that Python and the numerical libraries read, and any that are meant for a learner."""
    return {k: v for k, v in variables.items() if k in NAMES or k.startswith(PREFIXES)}
