"""Malformed messages, from either side, end in a ProtocolError and nothing worse."""

import contextlib
import functools
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.learner_source import LearnerSource
from agent.protocol import Agent
from environment_server.server import Job, Server
from environment_server.tracing.recorder import Recorder
from environment_server.training.checkpoints import Checkpoints
from environment_server.training.schedules import experiment
from nearsight.bitpack import BitPacker
from nearsight.errors import BadInput, ProtocolError, RunFailed
from nearsight.limits import MAX_MESSAGE_BYTES
from nearsight.protocol import messages as m
from nearsight.protocol.wire import decode, encode

from support.running import plan_for

ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.binary()
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)
ROAD = "world.name=highway world.agents=2 world.length=6 view.distance=3 training.copies=3"


class Cluster:
    """A server and its agents, stepped one message at a time."""

    def __init__(self, settings, folder):
        plan = plan_for(settings)
        job = Job(plan, experiment, Checkpoints(folder), Recorder(plan, None), "run", 1)
        self.sent, self.now = [], 0
        self.agents = [Agent(name, "life", LearnerSource()) for name in plan.layout.agents]
        credentials = {b"%d" % agent: agent for agent in range(len(self.agents))}
        self.server = Server(
            job, credentials, lambda *each: self.sent.append(each), lambda: self.now
        )
        for index, agent in enumerate(self.agents):
            self.server.receive(b"%d" % index, b"%d" % index, agent.hello)

    def until(self, kind):
        """Return the first request of this kind to agent 0, and all that came before it."""
        history = []
        while True:
            address, payload = self.sent.pop(0)
            if address == b"0":
                if isinstance(decode(payload).message, kind):
                    return payload, history
                history.append(payload)
            if reply := self.agents[int(address)].receive(payload):
                self.server.receive(address, address, reply)


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    @functools.cache
    def first(kind):
        return Cluster(f"{ROAD} learner.name=dvf", tmp_path_factory.mktemp("checkpoints")).until(
            kind
        )

    return first


def agent_after(history):
    agent = Agent("0", "life", LearnerSource())
    for payload in history:
        agent.receive(payload)
    return agent


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 256, 257, 65536])
@pytest.mark.parametrize("copies", [1, 8, 9, 64, 1000])
def test_digits_travel_as_the_protocol_page_says(size, copies):
    codec = BitPacker("numbers", [size], copies)
    rows = (
        np.random.default_rng(0)
        .integers(size, size=(3, copies))
        .astype(np.min_scalar_type(size - 1))
    )
    data = codec.pack(rows).tobytes()
    assert (codec.read(data, 3, rows.shape).unpacked() == rows).all()
    assert codec.first_copy(data) == rows[:, 0].tobytes()
    bits = next(bits for bits in (1, 2, 4, 8, 16) if size <= 2**bits)
    if (width := 8 * -(-copies * bits // 64)) < copies:
        assert [
            data[i % width] >> bits * (i // width) & 2**bits - 1 for i in range(copies)
        ] == rows[0].tolist()
    else:
        assert data == rows.tobytes()


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (lambda: b"", "not valid msgpack"),
        (lambda: b"\x91" * 100_000, "not valid msgpack"),
        (lambda: b"\xdd\xff\xff\xff\xff", "not valid msgpack"),
        (lambda: bytes(MAX_MESSAGE_BYTES + 1), "is over"),
        (lambda: msgpack.packb(["dance", 0, 0, {}]), "known kind"),
        (lambda: msgpack.packb(["act", 0, 0, {"actions": "text"}]), "actions"),
        (lambda: b"\x94\xa3act\x00\x00\x81\xa7actions" + b"\x91" * 1000 + b"\x00", "actions"),
        (lambda: msgpack.packb(["act", True, 0, {"actions": b""}]), "known kind"),
        (lambda: msgpack.packb(["save", 0, 0, {"chunk": "1"}]), "chunk"),
        (lambda: msgpack.packb(["load", 0, 0, {"data": b"", "last": 1}]), "last"),
        (lambda: msgpack.packb(["ready", 0, 0, {"more": [[[]] * 60_000] * 20}]), "items"),
        (lambda: msgpack.packb(["hello", 0, 0, {"protocol": 2}]), "version 2"),
    ],
)
def test_the_decoder_names_the_cause(payload, cause):
    with pytest.raises(ProtocolError, match=cause):
        decode(payload())


@settings(max_examples=500)
@given(st.data(), st.sampled_from([m.Welcome, m.Begin, m.Tick, m.Inbox]))
def test_fuzzed_bytes_decode_or_are_refused(requests, data, kind):
    payload = bytearray(requests(kind)[0])
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(payload)))
        payload[start : start + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=3))
    with contextlib.suppress(ProtocolError):
        assert isinstance(decode(bytes(payload)).message, m.Message)


@settings(max_examples=400)
@given(st.data(), st.sampled_from([m.Begin, m.Tick]))
def test_an_agent_answers_or_refuses_a_fuzzed_field(requests, data, kind):
    payload, history = requests(kind)
    parts = msgpack.unpackb(payload)
    table = data.draw(st.sampled_from([parts[3], parts[3]["view"], parts[3]["view"]["roster"]]))
    key = data.draw(st.sampled_from(sorted(table)))
    size = len(table[key]) if isinstance(table[key], bytes) else 0
    table[key] = data.draw(st.binary(min_size=size, max_size=size) | ANYTHING)
    with contextlib.suppress(ProtocolError):
        assert isinstance(
            decode(agent_after(history).receive(msgpack.packb(parts))).message, m.Reply
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda t: replace(t, view=replace(t.view, states=b"\xff" * len(t.view.states))),
            "states is out of range",
        ),
        (lambda t: replace(t, view=replace(t.view, states=t.view.states[1:])), "states has"),
        (lambda t: replace(t, actions=b"\x05" * len(t.actions)), "actions is out of range"),
        (lambda t: replace(t, reward=np.full(3, np.nan, np.float32).tobytes()), "finite"),
        (lambda t: replace(t, batch=1), "out of place"),
        (lambda t: m.Inbox(0, []), "followed by a tick"),
    ],
)
def test_an_agent_refuses_what_is_out_of_range(requests, change, cause):
    payload, history = requests(m.Tick)
    epoch, number, tick = decode(payload)
    with pytest.raises(ProtocolError, match=cause):
        agent_after(history).receive(encode(change(tick), epoch, number))


def test_a_dense_table_refuses_a_view_that_has_shrunk(tmp_path):
    payload, history = Cluster("training.copies=3", tmp_path).until(m.Tick)
    epoch, number, tick = decode(payload)
    alone = m.PackedView(bytes(6), m.PackedRoster(1, bytes(2), bytes(2)))
    with pytest.raises(ProtocolError, match="fewer agents"):
        agent_after(history).receive(encode(replace(tick, view=alone), epoch, number))


def test_the_server_blames_nobody_for_its_own_pause(tmp_path):
    cluster = Cluster(ROAD, tmp_path)
    for now in range(1000, 1120):
        cluster.now = now
        cluster.server.check_deadline()
    cluster.now += 1
    with pytest.raises(RunFailed, match="No answer from agents 0, 1"):
        cluster.server.check_deadline()


def test_an_agent_ignores_the_stale_and_the_early_and_repeats_its_answer(requests):
    payload, history = requests(m.Tick)
    agent, (epoch, number, tick) = agent_after(history), decode(payload)
    assert agent.receive(encode(tick, epoch - 1, number)) is None
    assert agent.receive(encode(tick, epoch, number + 1)) is None
    assert agent.receive(payload) is agent.receive(payload) is not None


def test_an_agent_imports_nothing_that_the_server_names(requests, tmp_path):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    epoch, number, welcome = decode(requests(m.Welcome)[0])
    for name in ("trap.py:Trap", "this:s"):
        hostile = replace(welcome, brief=replace(welcome.brief, learner=name))
        with pytest.raises(BadInput, match="--learner"):
            agent_after([encode(hostile, epoch, number)])
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (m.Act(b"\x05\x00\x00"), "an action that it does not have"),
        (m.Act(b"\x00"), "1 bytes, not 3"),
        (m.Done(), "done where act was due"),
        (b"\xc1", "not valid msgpack"),
    ],
)
def test_the_server_refuses_a_bad_reply_and_waits_for_the_agent_to_come_back(
    reply, cause, tmp_path
):
    cluster = Cluster(ROAD, tmp_path)
    epoch, number, _ = decode(cluster.until(m.Begin)[0])
    cluster.server.receive(b"1", b"1", cluster.agents[1].receive(cluster.sent.pop()[1]))
    cluster.server.receive(
        b"0", b"0", reply if isinstance(reply, bytes) else encode(reply, epoch, number)
    )
    [(address, answer)] = cluster.sent
    assert address == b"0"
    assert cause in decode(answer).message.reason
    assert cluster.server.awaited == [0]


@pytest.mark.parametrize(
    ("address", "credential", "name", "cause"),
    [(b"x", b"1", "0", "is for agent 1"), (b"x", b"guess", "0", "not one of this run's"),
     (b"0", b"1", "1", "routing id is another agent's")],
)  # fmt: skip
def test_no_agent_can_take_anothers_place(address, credential, name, cause, tmp_path):
    cluster = Cluster(ROAD, tmp_path)
    cluster.sent.clear()
    cluster.server.receive(address, credential, encode(m.Hello(m.PROTOCOL, name, "thief")))
    assert all(cause in decode(payload).message.reason for _, payload in cluster.sent)
    assert [session.address for session in cluster.server.sessions] == [b"0", b"1"]
    assert cluster.server.recoveries == 0
    assert len(cluster.sent) == (address == b"x"), "a refusal must not reach the rightful owner"
