"""A sweep's worker process: it runs one cell after another, each as an ordinary local cluster.

It is reused because loading numba, here and in the fork server, takes longer than a small run.
"""

import shutil
import traceback
from pathlib import Path

from launcher.clusters.forkserver_client import ForkServer
from launcher.experiments.given import GivenSettings
from nearsight.errors import BadInput, Interrupted, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.system.json_lines import channel_to_parent


def main() -> None:
    sweep = channel_to_parent()

    def stop_if_abandoned(server: object) -> None:
        if sweep.ready():  # During a run, input can only mean that the sweep has closed the pipe.
            raise Interrupted

    try:
        with ForkServer() as fork_server:
            # Imported here, so that the fork server loads at the same time.
            from launcher.clusters.local import LocalCluster
            from launcher.experiments import (
                planning,
            )
            from launcher.runs import lifecycle

            cluster = LocalCluster(fork_server)
            for order in sweep:
                run = RunFolder(order["folder"])
                if run.manifest_file.exists():
                    lifecycle.resume(run.folder, {}, cluster, stop_if_abandoned)
                else:
                    shutil.rmtree(run.folder, ignore_errors=True)
                    given = GivenSettings(order["table"], Path(order["inputs"]))
                    lifecycle.start(
                        planning.make_plan(given), run.folder, cluster, stop_if_abandoned
                    )
                if not order["checkpoints"]:
                    shutil.rmtree(run.checkpoints_folder)
                sweep.send(None)
    # After a failure this process ends, and with it whatever agents the failure left behind.
    except (BadInput, RunFailed) as error:
        sweep.send(str(error))
    except Exception:
        sweep.send(traceback.format_exc())
    except Interrupted:
        pass


if __name__ == "__main__":
    main()
