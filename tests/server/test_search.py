"""The search for a distance, and tables that outgrow their memory."""

import pytest

from environment_server.training.checkpoints import Checkpoints
from environment_server.training.stages import Stages

from support.running import resume, train

AUTO = "view.distance=auto trace.enabled=false"


@pytest.mark.parametrize(("reach", "patience"), [(0, 2), (1, 2), (2, 2), (3, 3)])
@pytest.mark.long
def test_it_finds_the_reach_of_lookout(reach, patience, tmp_path):
    world = f"world.name=lookout world.reach={reach} world.agents=6"
    found = train(
        tmp_path / "run", f"{AUTO} {world} search.patience={patience} training.copies=8192"
    )
    assert found["distance"] == reach
    assert found["value"] == pytest.approx(2, abs=0.01)
    tried = found["distances"]
    assert [each["distance"] for each in tried] == list(range(min(reach + patience, 3) + 1))
    due = [1] * reach + [2] * (len(tried) - reach)
    assert [each["value"] for each in tried] == pytest.approx(due, abs=0.01)
    _, journal = Checkpoints(tmp_path / "run" / "checkpoints").newest()
    digests = [record.digest for record in journal.records if record.kind == "saving"]
    assert found["digest"] == digests[reach], "the chosen policies are kept"
    assert tried[0]["bytes_per_step"] < tried[-1]["bytes_per_step"]


def test_too_little_patience_misses_a_gain_that_skips_distances(tmp_path):
    settings = f"{AUTO} world.name=lookout world.reach=2 search.patience=1 training.steps=100000"
    assert train(tmp_path / "run", settings)["distance"] == 0


def test_blind_is_enough_under_the_ai_toolbox_preset(tmp_path):
    settings = f"{AUTO} world.preset=ai-toolbox training.steps=5e6"
    assert train(tmp_path / "run", settings)["distance"] == 0


@pytest.mark.long
def test_seeing_more_does_not_hurt_on_sysadmin(tmp_path):
    found = train(tmp_path / "run", f"{AUTO} training.steps=3e7")
    assert found["distance"] == 1
    assert found["share_of_optimum"] >= 0.985
    for wider in found["distances"][1:]:
        assert wider["gain_ci95"][1] > -0.01 * wider["value"]


@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_distance_is_tried_afresh_and_the_better_team_is_kept(seed, tmp_path):
    sizes = "training.steps=2e5 evaluation.episodes=512 search.max_distance=1"
    found = train(tmp_path / "run", f"{AUTO} {sizes} seed={seed}")
    assert [each["distance"] for each in found["narrowed"]] == [0, 1]
    afresh_is_better = found["narrowed"][1]["value"] > found["distances"][1]["value"]
    assert (found["distance"], found["trained_afresh"]) == (1, afresh_is_better)


@pytest.mark.parametrize("world", ["world.agents=6", "world.name=highway", "view.miss=0.3"])
def test_a_widened_table_that_has_barely_trained_acts_as_the_narrow_one(
    world, tmp_path, monkeypatch
):
    full_training = Stages.train
    monkeypatch.setattr(
        Stages,
        "train",
        lambda self, scope, steps, restart: full_training(
            self, scope, steps * (scope.distance < 2)
        ),
    )
    settings = f"{AUTO} {world} training.steps=100000 training.copies=500 evaluation.episodes=256"
    tried = train(tmp_path / "run", f"{settings} search.patience=3 search.max_distance=3")[
        "distances"
    ]
    assert tried[1]["value"] != tried[0]["value"]
    assert {each["value"] for each in tried[1:]} == {tried[1]["value"]}


def test_the_papers_rule_stops_once_values_stand_still(tmp_path):
    settings = f"{AUTO} world.name=lookout world.reach=1 search.stop=paper training.steps=500000"
    found = train(tmp_path / "run", settings)
    assert found["distance"] == 1
    changes = [each["value_change"] for each in found["distances"][1:]]
    assert changes == pytest.approx([1, 0], abs=0.1)


@pytest.mark.parametrize("learner", ["pja", "pairwise", "actor-critic"])
def test_at_the_memory_limit_a_run_stops_with_what_it_has(learner, tmp_path):
    limit = 0.2 if learner == "pairwise" else 2
    settings = (
        f"world.name=highway learner.name={learner} view.distance=5 cluster.memory_mb={limit}"
    )
    sizes = "training.steps=64000 training.copies=64 evaluation.episodes=64"
    settings += " learner.table=sparse" * (learner == "pja")
    stopped = train(tmp_path / "run", f"{settings} {sizes}")
    assert 0 < stopped["steps"] < 64000
    assert 0 < stopped["memory_bytes"] <= limit * 2**20
    assert "cluster.memory_mb" in stopped["stopped"]
    more = resume(tmp_path / "run", cluster__memory_mb=500)
    assert "stopped" not in more
    assert more["steps"] == 64000
    assert more["memory_bytes"] > stopped["memory_bytes"]
