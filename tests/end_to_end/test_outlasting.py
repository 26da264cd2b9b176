"""Agents that are started by hand wait out trouble, and a run can be followed as it goes."""

import contextlib
import json
import re
import signal
import socket
import threading
from pathlib import Path

import pytest

from launcher.clusters.key_files import write_keys
from launcher.hosts.host_list import Host, command_for, hosts_from, shares
from nearsight.errors import BadInput
from nearsight.protocol.sockets import resolved, tcp_endpoint

from support.processes import Command, agent_process, has_checkpoint, is_training
from support.running import SMALL, cli, cli_json, in_this_process, sets, train, wait_until

PAIR = f"{SMALL} world.agents=2"


class Forwarder(socket.socket):
    """Like `ssh -L`, it accepts every connection, and closes it if the server is down."""

    def __init__(self):
        super().__init__()
        self.bind(("127.0.0.1", 0))
        self.listen()
        self.target, self.turned_away = None, 0
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while client := self.accept()[0]:
                if not self.target:
                    self.turned_away += 1
                    client.close()
                    continue
                server = socket.create_connection(self.target)
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with contextlib.suppress(OSError), sink:
            while data := source.recv(2**16):
                sink.sendall(data)


def test_agents_wait_behind_a_forwarder_whose_server_is_down():
    keys = write_keys(["0", "1"], Path("keys"))
    with contextlib.ExitStack() as stack:
        forwarder = stack.enter_context(Forwarder())
        address = f"127.0.0.1:{forwarder.getsockname()[1]}"
        agents = stack.enter_context(Command("agent", *keys.values(), "--server", address))
        agents.says("Waiting for the server")
        assert forwarder.turned_away > 20 and len(agents.descendants()) == 2
        server = stack.enter_context(Command("serve", *sets(PAIR), "--listen", "[::1]:0", "--json"))
        forwarder.target = "::1", int(server.says(r"Listening on tcp://\[::1\]:(\d+)")[1])
        assert server.summary()["digest"] == train(Path("local"), PAIR)["digest"]
        agents.ends_with(0)


@pytest.mark.long
def test_healthy_agents_outlast_a_time_out():
    keys, settings = write_keys(["0", "1"], Path("keys")), f"{PAIR} training.steps=1e6"
    with contextlib.ExitStack() as stack:
        options = *sets(f"{settings} cluster.timeout=8"), "--out", "run"
        first = stack.enter_context(Command("serve", "--listen", "[::1]:0", *options))
        address = first.says(r"Listening on tcp://(\S+)")[1]
        agents = [
            stack.enter_context(Command("agent", k, "--server", address)) for k in keys.values()
        ]
        wait_until(lambda: is_training(Path("run")))
        agents[1].process.send_signal(signal.SIGSTOP)
        assert "No answer from agent 1" in first.ends_with(1)
        agents[1].process.send_signal(signal.SIGCONT)
        assert "The run failed. No answer" in cli("watch", "run", expect=1).stdout.replace(
            "\n", " "
        ).replace("  ", " ")
        assert cli_json("serve", "--resume", "run", "--listen", address)["steps"] == 10**6
        for agent in agents:
            agent.ends_with(0)
    assert "Agent 1 joined from ::1" in Path("run/logs/server.log").read_text()


@pytest.mark.long
def test_watch_and_report_follow_a_run_in_progress():
    folder = Path("run")
    with Command("run", *sets(f"{SMALL} training.steps=1.5e6"), "--out", folder) as run:
        wait_until(
            lambda: has_checkpoint(folder) and in_this_process("watch", folder)["seconds_left"]
        )
        (held := agent_process(folder, 2)).suspend()

        def when_late():
            status = in_this_process("watch", folder)
            return status["agents"][0]["state"] == "late" and status

        status = wait_until(when_late)
        assert [each["name"] for each in status["agents"] if each["state"] == "late"] == ["2"]
        assert 0 < status["progress"] < 1 and status["seconds_left"] > 0 < status["value"]
        assert "not finished" in in_this_process("report", folder)["answer"]
        held.kill()
        assert "Finished: 100% done" in cli("watch", folder).stdout
        shares_done = re.findall(r"^\d\d:\d\d:\d\d \[ *(\d+)%\]", run.ends_with(0), re.MULTILINE)
    assert len(shares_done) > 2 and sorted(shares_done, key=int) == shares_done
    log = (folder / "logs" / "server.log").read_text()
    assert re.search(r"(?s)Agent 2 is gone.*Agent 2 joined.*Recovered at checkpoint [1-9]", log)
    assert json.loads((folder / "logs" / "status.json").read_text())["state"] == "finished"


@pytest.mark.parametrize(
    ("typed", "endpoint"),
    [
        ("::1", "tcp://[::1]:5757"),
        ("tcp://[fd00::2]:9", "tcp://[fd00::2]:9"),
        (" a.b:1 ", "tcp://a.b:1"),
    ],
)
def test_addresses_as_people_type_them(typed, endpoint):
    assert tcp_endpoint(typed) == endpoint


def test_a_name_that_does_not_resolve_is_refused(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr("nearsight.protocol.sockets.getaddrinfo", unknown)
    with pytest.raises(BadInput, match="Cannot find the host sevrer"):
        resolved(tcp_endpoint("sevrer"))


def test_hosts_share_the_agents():
    Path("hosts").write_text("a slots=2\nb  ~/my env/bin/python # fast\n\nc")
    hosts = hosts_from([], Path("hosts"), None)
    assert shares(hosts, 7) == [range(2), range(2, 5), range(5, 7)]
    assert command_for(hosts[1], "ssh")[2].startswith("exec ~/'my env/bin/python' ")
    assert command_for(hosts[1], "srun -w {host}")[:3] == ["srun", "-w", "b"]
    with pytest.raises(BadInput, match="room for 2 agents, and there are 3"):
        shares([Host("a", 2)], 3)
    with pytest.raises(BadInput, match="not the name of a host"):
        hosts_from(["-oProxyCommand=true"], None, None)
