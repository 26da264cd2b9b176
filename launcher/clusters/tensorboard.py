"""Sends the learning curve to TensorBoard as a run goes."""

import time
from pathlib import Path
from typing import Any

from environment_server.plan import Plan
from environment_server.server import Job, Result, Server
from launcher.clusters.cluster import Cluster, Watch
from launcher.results.curve import curve_points
from nearsight.errors import BadInput

FLUSH_SECONDS = 1


class WithTensorBoard(Cluster):
    """Runs a job on another cluster, and writes its curve among the run's logs."""

    def __init__(self, cluster: Cluster) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ModuleNotFoundError:
            raise BadInput("--tensorboard needs: pip install 'nearsight[tensorboard]'") from None
        self._cluster, self._open = cluster, SummaryWriter
        self.inspector, self.starts_the_agents = cluster.inspector, cluster.starts_the_agents

    def prepare(self, plan: Plan) -> None:
        self._cluster.prepare(plan)

    def why_unconfined(self, plan: Plan, folder: Path) -> str:
        return self._cluster.why_unconfined(plan, folder)

    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        written, due = 0, 0.0

        def write(server: Server[Any], until: int | None) -> None:
            nonlocal written
            for steps, _, distance, point in list(curve_points(server.stages.journal))[
                written:until
            ]:
                earned = point.total_return / point.episodes
                writer.add_scalar("training_return", earned, steps)
                writer.add_scalar(f"training_return_by_distance/{distance}", earned, steps)
                for name, tally in point.logged.items():
                    writer.add_scalar(f"logged/{name}", tally.mean, steps)
                written += 1

        def watch_and_write(server: Server[Any]) -> None:
            nonlocal due
            watch(server)
            if time.monotonic() >= due:
                write(server, until=-1)  # The last point is still gathering episodes.
                due = time.monotonic() + FLUSH_SECONDS

        # A resumed run writes its whole curve again, so TensorBoard is told to forget the old one.
        folder = str((logs / "tensorboard").resolve())
        with self._open(folder, purge_step=0, flush_secs=FLUSH_SECONDS) as writer:
            server = self._cluster.run(job, logs, watch_and_write)
            write(server, until=None)
        return server
