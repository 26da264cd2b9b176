"""One command, with agents on three hosts that run real sshd servers."""

import contextlib
import os
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from support.processes import agent_process, has_checkpoint, is_training
from support.running import ROOT, sets, train, wait_until
from support.ssh_hosts import SSHD, SshHosts

pytestmark = pytest.mark.long

HOSTS = "--host", "host0", "--host", "host1", "--host", "host2"
RING = "world.agents=8 world.discount=0.5 evaluation.episodes=64 training.copies=512"
LONG, SHORT = f"{RING} training.steps=2e6", f"{RING} training.steps=5e4"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if os.getuid() or not (SSHD and shutil.which("ip")):
        pytest.skip("these hosts need root, iproute2 and openssh-server")
    with contextlib.ExitStack() as stack:
        yield SshHosts(3, tmp_path_factory.mktemp("ssh"), stack)


def local_digest(settings):
    return train(Path("local"), f"{settings} trace.enabled=false")["digest"]


def nothing_is_left(hosts):
    return wait_until(lambda: not hosts.runners() and not any(hosts.temporary.iterdir()), 40)


def test_killed_agents_a_killed_runner_and_a_cut_link_change_nothing(hosts):
    folder, settings = Path("run"), sets(f"{LONG} cluster.timeout=15")
    with hosts.command("run", *HOSTS, *settings, "--out", folder) as first:
        wait_until(lambda: is_training(folder))
        assert len(re.findall("reaches the server directly", first.stderr)) == 3
        for agent in (3, 4, 5):
            agent_process(folder, agent).kill()
        server_log = folder / "logs" / "server.log"
        wait_until(lambda: "Recovered" in server_log.read_text())
        agent_process(folder, 0).parent().parent().kill()
        first.says("Host host0 was lost")
        wait_until(lambda: server_log.read_text().count("Agent 0 joined from host0") == 2)
        wait_until(lambda: has_checkpoint(folder))
        hosts.set_link(1, "down")
        try:
            # Some of that host's agents may have answered just before the cut.
            named = "No answer from agents? [345](, [45])* in(?s:.*)On: host1"
            assert re.search(named, first.ends_with(1))
            nothing_is_left(hosts)
        finally:
            hosts.set_link(1, "up")
    summary = hosts.command("resume", folder, *HOSTS, "--json").summary()
    assert summary["confined"] and summary["resumed_from_step"] > 0
    assert summary["digest"] == local_digest(LONG)


def test_a_tunnel_carries_a_learner_that_the_hosts_do_not_have(hosts):
    Path("own.py").write_text(f"import rates\n{(ROOT / 'examples/own_learner.py').read_text()}")
    Path("rates.py").write_text("print('loaded from', __file__)")
    Path("hosts.txt").write_text(f"\ufeffhost0 1 {sys.executable}\r\n# spare\r\nhost2\r\n")
    settings = f"{SHORT} world.agents=3 learner.name=own.py:LinearSarsa seed=0"
    # No host can reach this address, so each finds that it needs the tunnel.
    options = "--hosts", "hosts.txt", "--listen", "127.0.0.1:0", "--out", "run", "--json"
    with hosts.command("run", *options, *sets(settings)) as run:
        summary = run.summary()
        assert "host2 runs 2 of the agents, and reaches the server through" in run.stderr
    assert f"loaded from {hosts.temporary}" in Path("run/logs/agent-2.log").read_text()
    assert summary["confined"] and summary["digest"] == local_digest(settings)
    nothing_is_left(hosts)


def test_nothing_is_left_after_kill_9(hosts):
    with hosts.command("run", *HOSTS, *sets(LONG), "--out", "run") as run:
        wait_until(lambda: is_training(Path("run")))
        local = run.descendants()
        assert len(hosts.runners()) >= 8 + 2 * 3
    nothing_is_left(hosts)
    assert not psutil.wait_procs(local, 10)[1] or all(
        each.status() == psutil.STATUS_ZOMBIE for each in local if each.is_running()
    )


def test_each_bad_host_is_named_before_any_training(hosts):
    other = Path("other/nearsight-9.9.dist-info").absolute()
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: nearsight\nVersion: 9.9\n")
    for name, command in {
        "newer": f"PYTHONPATH={other.parent} exec {sys.executable}",
        "bare": f"exec {sys.executable} -S",
    }.items():
        Path(name).write_text(f'#!/bin/sh\necho Welcome to this host\n{command} "$@"\n')
        Path(name).chmod(0o755)
    Path("hosts.txt").write_text(f"host0 {Path.cwd()}/newer\nhost1\nhost2 {Path.cwd()}/bare")
    hosts.set_link(1, "down")
    try:
        said = hosts.command("run", "--hosts", "hosts.txt").ends_with(1)
    finally:
        hosts.set_link(1, "up")
    assert "Host host0 has Nearsight 9.9" in said and "Host host2 lacks Nearsight" in said
    assert re.search("Host host1 (could not start|did not answer)", said)
    assert not Path("runs").exists()
