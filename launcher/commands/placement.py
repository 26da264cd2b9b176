"""Where a command's agents run: in this process, on this machine, or on other hosts."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from launcher.hosts.host_list import Host
from launcher.runs.local_cluster import local_cluster
from nearsight.errors import BadInput

if TYPE_CHECKING:
    from launcher.clusters.cluster import Cluster


@contextlib.contextmanager
def cluster_for(
    in_process: bool,
    hosts: Sequence[Host],
    launcher: str,
    listen: str | None,
    tunnel: bool,
    learner: str = "",
) -> Iterator["Cluster"]:
    if hosts and in_process:
        raise BadInput("--in-process uses no other host.")
    if not hosts and (listen or tunnel or launcher != "ssh"):
        raise BadInput("--launcher, --listen and --tunnel go with --host or --hosts.")
    with contextlib.ExitStack() as resources:
        if not hosts:
            yield resources.enter_context(local_cluster(in_process, learner))
            return
        from launcher.hosts.cluster import HostsCluster
        from nearsight.protocol.sockets import resolved, tcp_endpoint

        endpoint = tcp_endpoint(listen or ("127.0.0.1:0" if tunnel else "[::]:0"))
        yield HostsCluster(hosts, launcher, resolved(endpoint, to_listen=True), tunnel, resources)
