import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def own_record_of_trust(tmp_path_factory):
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True, scope="session")
def each_ring_solved_once():
    """Hundreds of short runs would spend most of their time on the same optimum."""
    from environment_server.worlds.sysadmin import SysAdmin
    from launcher.results import summary

    solve, known = summary.quick_optimum, {}

    def remembered(world):
        if type(world) is not SysAdmin:
            return solve(world)
        key = repr((world._probabilities, world._parents, world.layout.discount))
        known[key] = known[key] if key in known else solve(world)
        return known[key]

    summary.quick_optimum = remembered
