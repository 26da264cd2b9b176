"""A run as users meet it: its folder, and the policies that were learned in it."""

import os
from typing import TYPE_CHECKING

from nearsight.api.own_packages import own_packages
from nearsight.run_folder import RunFolder

if TYPE_CHECKING:
    from launcher.api.policies import Policy


class Run(RunFolder):
    def policy(self, agent: str | int) -> "Policy":
        """What an agent has learned. A number is its index.

        This loads the run's world and learner, so it runs the run's plug-ins, unconfined.
        """
        with own_packages():
            from launcher.api.policies import Policy

            return Policy(self, agent)


def open_run(folder: str | os.PathLike[str], trust_code: bool = False) -> Run:
    """Open a run folder, or raise BadInput if it is not one that this version can read.

    `trust_code` lets `policy` run the plug-ins of a folder that someone else made, from now on.
    """
    run = Run.open(folder)
    if trust_code:
        with own_packages():
            from launcher.runs.trust import trust

            trust(run)
    return run
