"""Starts the cluster that a command asks for. Importing this loads little, so it starts early."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from launcher.clusters.forkserver_client import ForkServer
from nearsight.system.process import gc_frozen_imports

if TYPE_CHECKING:
    from launcher.clusters.cluster import Cluster


@contextlib.contextmanager
def local_cluster(in_process: bool, learner: str = "") -> Iterator["Cluster"]:
    with contextlib.nullcontext() if in_process else ForkServer().start(learner) as fork_server:
        with gc_frozen_imports():  # Meanwhile the fork server loads on another core.
            from launcher.clusters import progress  # noqa: F401
            from launcher.clusters.in_process import InProcess
            from launcher.clusters.local import LocalCluster
            from launcher.runs import lifecycle  # noqa: F401
        yield LocalCluster(fork_server) if fork_server else InProcess()
