"""A sweep's worker process: it runs one cell after another, each as an ordinary local cluster.

It is reused because loading numba, here and in the fork server, takes longer than a small run.
"""

import json
import shutil
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launcher.clusters.forkserver_client import ForkServer
from launcher.experiments.given import GivenSettings, Provenance
from nearsight.errors import BadInput, Interrupted, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.settings.dotted import fill
from nearsight.system.json_lines import channel_to_parent

if TYPE_CHECKING:
    from launcher.clusters.cluster import Cluster, Watch


def main() -> None:
    sweep = channel_to_parent()

    try:
        with ForkServer().start() as fork_server:
            # Imported here, so that the fork server loads at the same time.
            from launcher.clusters.local import LocalCluster
            from launcher.clusters.stopping import stoppable

            with stoppable(True, sweep.outgoing.fileno(), _as_report) as stop_if_asked:

                def watch(server: object) -> None:
                    stop_if_asked()
                    if sweep.ready():  # During a run, input can only be the end of the pipe.
                        raise Interrupted

                cluster = LocalCluster(fork_server)
                for order in sweep:
                    _run_cell(order, cluster, watch)
                    sweep.send(None)
    # After a failure this process ends, and with it whatever agents the failure left behind.
    except (BadInput, RunFailed) as error:
        sweep.send(str(error))
    except Exception:
        sweep.send(traceback.format_exc())
    except Interrupted:
        pass


def _run_cell(order: dict[str, Any], cluster: "Cluster", watch: "Watch") -> None:
    from launcher.experiments import planning
    from launcher.runs import lifecycle

    run = RunFolder(order["folder"])
    if run.manifest_file.exists():
        lifecycle.resume(run.folder, {}, cluster, watch)
    else:
        shutil.rmtree(run.folder, ignore_errors=True)
        fill(order["table"], {"cluster.workers": 1})  # Other cells are using the other cores.
        provenance = Provenance(**order["provenance"])
        given = GivenSettings(order["table"], Path(order["inputs"]), provenance=provenance)
        lifecycle.start(planning.make_plan(given, cluster.inspector), run.folder, cluster, watch)
    if not order["checkpoints"]:
        shutil.rmtree(run.checkpoints_folder)


def _as_report(error: str) -> str:
    return json.dumps(error) + "\n"


if __name__ == "__main__":
    main()
