"""A process that serves one cell after another, each as an ordinary local cluster.

It lives on because loading numba, here and in the nursery, takes longer than a small run. Orders
and reports are lines of JSON on standard input and output. Once standard input closes, it stops.
"""

import json
import os
import select
import shutil
import sys
import traceback
from pathlib import Path

from launcher.experiment_file import Request
from launcher.nursery_handle import Nursery
from nearsight.errors import BadInput, Interrupted, RunFailed
from nearsight.run_folder import Run


def main() -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a world prints must not mix with the reports.
    try:
        with Nursery() as nursery:
            from launcher import planning, runs  # Only now, so that both processes load at once.
            from launcher.local_cluster import LocalCluster

            cluster = LocalCluster(nursery)
            for order in map(json.loads, sys.stdin):
                run = Run(order["folder"])
                if run.manifest_file.exists():
                    runs.resume(run.folder, {}, cluster, _stop_if_abandoned)
                else:
                    shutil.rmtree(run.folder, ignore_errors=True)
                    request = Request(order["table"], Path(order["inputs"]))
                    runs.start(planning.make_plan(request), run.folder, cluster, _stop_if_abandoned)
                if not order["checkpoints"]:
                    shutil.rmtree(run.checkpoints_folder)
                print(json.dumps(None), file=reports)
    # After a failure this process ends, and with it whatever agents the failure left behind.
    except (BadInput, RunFailed) as error:
        print(json.dumps(str(error)), file=reports)
    except Exception:
        print(json.dumps(traceback.format_exc()), file=reports)
    except Interrupted:
        pass


def _stop_if_abandoned(server: object) -> None:
    if select.select([sys.stdin], [], [], 0)[0]:  # No order comes during a run, so it has closed.
        raise Interrupted


if __name__ == "__main__":
    main()
