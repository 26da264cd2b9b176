"""An agent that knows only the protocol page joins a real run over encrypted TCP."""

import ast
import sys
from pathlib import Path

import pytest

from launcher.clusters.key_files import write_keys

from support.processes import serve_to_bare_agents
from support.running import PLUGINS, ROOT, sets

SCRIPT = ROOT / "examples" / "bare_agent.py"


def serve(*arguments, **options):
    return serve_to_bare_agents(SCRIPT, *arguments, **options)


def test_it_is_short_and_needs_only_zmq_and_msgpack():
    source = SCRIPT.read_text()
    nodes = list(ast.walk(ast.parse(source)))
    imported = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names == {"zmq", "msgpack"}
    assert len(source.splitlines()) < 100


def test_it_learns_the_optimum_beside_a_built_in_agent_and_takes_back_what_it_saved():
    keys = write_keys(["0", "1", "2"], Path("keys"))
    settings = "seed=0 world.name=lookout world.agents=3 view.reward=own evaluation.episodes=5"
    sizes = "training.steps=10000 training.copies=100"
    first = serve(keys, *sets(f"{settings} {sizes}"), "--out", "run", built_in=["1"])
    assert first["value"] == pytest.approx(2, abs=1e-3)
    assert first["unverified_agents"] == ["0", "2"]
    # One more tick is too little to learn from, so the value shows that the tables came back.
    again = serve(keys, "--resume", "run", *sets("training.steps=10100"), built_in=["1"])
    assert (again["steps"], again["value"]) == (10100, first["value"])


def test_it_obeys_masks_and_reads_float_rewards():
    keys = write_keys(["early", "tired", "late"], Path("keys"))
    world = "world.name=pettingzoo world.topology=line world.discount=0.5 view.reward=own"
    settings = sets(f"{world} training.steps=2000 evaluation.episodes=2")
    summary = serve(keys, *settings, "--set", f"world.env={PLUGINS}/corridor.py:Corridor")
    assert summary["value"] == pytest.approx((3 + 3 + 1.75) / 3)
