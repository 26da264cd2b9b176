"""Agents started by hand, over encrypted TCP, and the guards against all others."""

import contextlib
import os
import secrets
import shutil
import stat
import subprocess

import msgpack
import pytest
import zmq

from agent.connection import Connection
from agent.learner_source import LearnerSource
from agent.protocol import Agent
from launcher.clusters.key_files import write_keys
from nearsight.errors import RunFailed
from nearsight.protocol.keys import AgentKeys

from support.processes import Command, has_checkpoint, is_training
from support.running import ROOT, SMALL, cli, sets, train, wait_until

PAIR = f"{SMALL} world.agents=2"


def hello(name, protocol=1):
    return msgpack.packb(["hello", 0, 0, {"protocol": protocol, "name": name, "life": "mine"}])


@contextlib.contextmanager
def raw_client(endpoint, keys=None, routing_id=None):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.routing_id = 0, routing_id or secrets.token_hex(16).encode()
        socket.rcvtimeo = 60_000
        if keys:
            socket.curve_serverkey = keys.server_key.encode()
            socket.curve_publickey = keys.public_key.encode()
            socket.curve_secretkey = keys.secret_key.encode()
        socket.connect(endpoint)
        yield socket


def test_keys_are_private_and_never_overwritten(tmp_path):
    cli("keys", *sets(PAIR))
    files = sorted((tmp_path / "keys").iterdir())
    assert [file.name for file in files] == ["agent-0.key", "agent-1.key", "server.key"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    secret = AgentKeys.read(files[0]).secret_key
    assert [secret in file.read_text() for file in files] == [True, False, False]
    assert "already holds keys" in cli("keys", expect=2).stderr
    assert "not an agent's key" in cli("agent", files[2], expect=2).stderr
    assert "Agent 2 has no key" in cli("serve", "--listen", "127.0.0.1:0", expect=2).stderr
    assert not (tmp_path / "runs").exists()


def test_intruders_get_no_view_and_the_run_goes_on(tmp_path):
    ours, others = (write_keys(["0", "1"], tmp_path / folder) for folder in ("keys", "other"))
    zero, one, foreign = map(AgentKeys.read, (ours["0"], ours["1"], others["0"]))
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            Command("serve", *sets(PAIR), "--listen", "127.0.0.1:0", "--json")
        )
        endpoint = server.says(r"Listening on (\S+)")[1]

        # Agent 0 is driven from here, so that the test knows its routing id.
        honest, logic = (
            stack.enter_context(raw_client(endpoint, zero, b"known")),
            Agent("0", "l", LearnerSource()),
        )
        honest.send(logic.hello)
        assert msgpack.unpackb(honest.recv())[3] == {"awaited": "agent 1"}

        unlisted = foreign.model_copy(update={"server_key": zero.server_key})
        for keys, name, cause in [
            (unlisted, "0", "does not list this agent's key"),
            (foreign, "0", "another run of `nearsight keys`"),
            (one, "0", "its key is for agent 1"),
        ]:
            with pytest.raises(RunFailed, match=cause):
                Connection(endpoint, keys, timeout=60).run(Agent(name, "life", LearnerSource()))
        for frames, cause in [
            ([hello("1", protocol=99)], "version 99"),
            ([b"\x91" * 5000], "not valid msgpack"),
            ([hello("1"), b"and more"], "not valid msgpack"),
            ([bytes(2**26 + 1)], "is over"),
        ]:
            with raw_client(endpoint, one) as client:
                client.send_multipart(frames)
                assert cause in msgpack.unpackb(client.recv())[3]["reason"]
        keyless = stack.enter_context(raw_client(endpoint))
        thief = stack.enter_context(raw_client(endpoint, one, b"known"))
        for intruder in (keyless, thief):
            with contextlib.suppress(zmq.Again):
                intruder.send(hello("0"), zmq.NOBLOCK)
        server.says("Waiting for agent 1")

        late = stack.enter_context(Command("agent", ours["1"], "--server", endpoint))
        while not logic.finished:
            if reply := logic.receive(honest.recv()):
                honest.send(reply)
        assert not keyless.poll(0)
        assert not thief.poll(0)
        late.ends_with(0)
        summary = server.summary()
    assert summary["recoveries"] == 0
    assert summary["digest"] == train(tmp_path / "local", PAIR)["digest"]


@pytest.fixture
def hosts():
    """Three network namespaces: a server with a link to each of two agents."""
    if os.getuid() or not shutil.which("ip"):
        pytest.skip("making network namespaces needs root and iproute2")
    names = [f"nearsight-{secrets.token_hex(3)}" for _ in range(3)]

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    try:
        for name in names:
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("network namespaces are not allowed here")
        for link, name in enumerate(names[1:]):
            ip(f"-n {names[0]} link add to{link} type veth peer name up0 netns {name}")
            for host, device, address in ((names[0], f"to{link}", 1), (name, "up0", 2)):
                ip(f"-n {host} address add 192.0.2.{4 * link + address}/30 dev {device}")
                ip(f"-n {host} link set {device} up")
        yield names, ip
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.mark.long
def test_separate_hosts_survive_a_partition_and_restarts(hosts, tmp_path):
    (names, ip), folder = hosts, tmp_path / "run"
    settings = f"{PAIR} training.steps=3000000"
    keys = write_keys(["0", "1"], tmp_path / "keys")
    with contextlib.ExitStack() as stack:

        def on(host, *arguments):
            return stack.enter_context(
                Command(*arguments, prefix=["ip", "netns", "exec", names[host]])
            )

        def start_agent(agent):
            return on(agent + 1, "agent", keys[str(agent)], "--server", f"192.0.2.{4 * agent + 1}")

        agents = [start_agent(0), start_agent(1)]
        agents[0].says("looking for the server")
        server = on(0, "serve", *sets(settings), "--out", folder)
        wait_until(lambda: is_training(folder))

        ip(f"-n {names[0]} link set to1 down")
        server.says("Waiting for agent 1")
        agents[1].says("Waiting for the server")
        agents[0].process.kill()
        agents[0] = start_agent(0)
        ip(f"-n {names[0]} link set to1 up")
        server.says("Agent 0 is gone")
        wait_until(lambda: has_checkpoint(folder))
        server.process.kill()
        server.process.wait()

        summary = on(0, "serve", "--resume", folder, "--json").summary()
        for agent in agents:
            agent.ends_with(0)
    assert 0 < summary["resumed_from_step"] < 3000000
    assert (
        summary["digest"] == train(tmp_path / "local", f"{settings} trace.enabled=false")["digest"]
    )


def test_an_agent_whose_learner_differs_is_refused_and_the_right_one_then_joins(tmp_path):
    source = (ROOT / "examples/own_learner.py").read_text()
    for host, step in (("here", "1"), ("same", "1"), ("other", "2")):
        (tmp_path / host).mkdir()
        newline = "\r\n" if host == "same" else "\n"
        (tmp_path / host / "own.py").write_text(f"import rates\n{source}", newline=newline)
        (tmp_path / host / "rates.py").write_text(f"STEP = {step}")
    settings, keys = (
        f"{PAIR} learner.name=here/own.py:LinearSarsa",
        write_keys(["0", "1"], tmp_path / "keys"),
    )
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            Command("serve", *sets(settings), "--listen", "127.0.0.1:0", "--json")
        )
        options = "--server", server.says(r"Listening on (\S+)")[1], "--learner"

        def agent(name, host):
            return stack.enter_context(
                Command("agent", keys[name], *options, f"{host}/own.py:LinearSarsa")
            )

        agent("0", "here")
        assert "code differs from the server's" in agent("1", "other").ends_with(1)
        agent("1", "same").ends_with(0)
        summary = server.summary()
    assert "unverified_agents" not in summary
    assert summary["digest"] == train(tmp_path / "local", settings)["digest"]
