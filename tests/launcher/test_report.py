import csv
import itertools
import json
from pathlib import Path

import pytest
from test_paper import HerePool

from environment_server.worlds import WORLDS
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.report.of_run import run_page
from launcher.report.of_sweep import sweep_page
from launcher.report.writing import write_report
from launcher.sweeps.folder import Sweep
from launcher.sweeps.grid import Grid
from launcher.sweeps.sweep import run_sweep
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.trace.frames import contents_frame

from support.running import SMALL, cli, cli_json, train

CHROMIUM = Path("/usr/bin/chromium")
NAMES = ["=1+1", "<script>", "</script><img src=x onerror=alert(1)>", "constructor", "é'}}"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM.exists():
        pytest.skip(f"needs {CHROMIUM}")
    with playwright.sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=CHROMIUM, args=offline)


@pytest.fixture
def show(browser):
    """Opens a folder's report, and afterwards checks that it was silent and asked for nothing."""
    page, noise = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, noise.append)
    page.on("request", lambda asked: asked.url.endswith("/report.html") or noise.append(asked))

    def open_report(folder):
        page.goto(Path(folder, "report.html").resolve().as_uri())
        page.wait_for_selector("body.drawn")
        return page

    yield open_report
    page.close()
    assert not noise


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """Five agents with awkward names on a line, who search for a distance and send mail."""
    folder = tmp_path_factory.mktemp("line")
    links = [{"source": a, "target": b} for a, b in itertools.pairwise(NAMES)]
    graph = {"nodes": [{"id": name} for name in NAMES], "links": links}
    (folder / "line.json").write_text(json.dumps(graph))
    settings = f"{SMALL} learner.name=dvf view.distance=auto search.max_distance=2"
    summary = train(folder / "run", settings, world={"graph": str(folder / "line.json")})
    answer = cli_json("report", folder / "run", "--export", "PDF,svg,png", "--export", "csv")
    return folder / "run", summary, answer


def drawn(page, figure, mark="text", index=0):
    """The data behind the marks of one kind, as they are on the page now."""
    group = page.locator(f"#{figure} .mark-{mark}.role-mark").nth(index)
    script = "group => [...group.children].map(mark => mark.__data__.datum)"
    return group.evaluate(script)


def test_it_leads_with_the_answer(line, show):
    folder, summary, answer = line
    lead = show(folder).inner_text("#lead")
    assert lead == answer["answer"]
    assert lead.startswith(f"Distance {summary['distance']} suffices")
    assert f"earns {summary['value']:.4g}, " in lead
    cost = float(lead.partition(" bits a decision")[0].rpartition(" ")[2])
    assert cost == pytest.approx(sum(summary["bits_per_decision"].values()), abs=0.005)


def test_the_network_follows_its_controls(line, show):
    page = show(line[0])

    def in_sight():
        return [n["agent"] for n in drawn(page, "network", "symbol") if n["sight"] == "in sight"]

    page.select_option("#network select", label=NAMES[1])
    for distance, expected in [(0, []), (1, [0, 2]), (2, [0, 2, 3])]:
        page.fill("#network input", str(distance))
        assert in_sight() == [NAMES[each] for each in expected]


def test_the_episode_shows_the_trace_at_the_chosen_tick_and_agent(line, show):
    folder, summary, _ = line
    page, truth = show(folder), contents_frame(folder / "trace", "truth")
    first = truth[truth.last_reward.isna()].tick.max()

    def column(side, index):
        cells = sorted(drawn(page, "episode", index=1 + side), key=lambda cell: cell["id"])
        return [cell["text"] for cell in cells if cell["column"] == index]

    for tick, agent in [(7, 0), (23, 3)]:
        page.fill("#episode input", str(tick))
        page.select_option("#episode select", label=NAMES[agent])
        now, after = (truth[truth.tick == first + tick + later] for later in (0, 1))
        assert column(side=0, index=1) == list(now.load)
        assert column(side=0, index=2) == list(after.last_action)
        assert column(side=1, index=1) == [
            load if abs(other - agent) <= summary["distance"] else ""
            for other, load in enumerate(now.load)
        ]


def test_names_stay_text(line, show):
    page = show(line[0])
    assert page.locator("#network option").all_text_contents() == NAMES
    assert {"=1+1", "<script>"} <= set(page.locator("#sequence svg text").all_text_contents())
    page.locator("#network .mark-symbol.role-mark path").nth(2).hover()
    assert NAMES[2] in page.inner_text("#vg-tooltip-element")
    assert page.locator("img").count() == 0
    with (line[0] / "figures/traffic.csv").open() as file:
        senders = {row["sender"] for row in csv.DictReader(file)}
    assert senders == {"server", "'=1+1", *NAMES[1:]}


def test_the_traffic_adds_up_to_the_trace(line):
    folder, total = line[0], RunFolder.open(line[0]).trace().bytes.sum()
    for name in ("traffic", "kinds"):
        with (folder / f"figures/{name}.csv").open() as file:
            assert sum(int(row["bytes"]) for row in csv.DictReader(file)) == total


def test_every_chart_is_exported_in_every_format(line):
    charts = "learning", "distance", "bytes", "network", "traffic", "kinds", "sequence", "episode"
    for kind, start in [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<svg")]:
        for chart in charts:
            assert (line[0] / f"figures/{chart}.{kind}").read_bytes().startswith(start)


@pytest.mark.parametrize("world", sorted(WORLDS.keys() - {"dpomdp", "pettingzoo"}))
def test_every_world_is_drawn(world, show):
    settings = "training.steps=200 training.copies=2 evaluation.episodes=2 learner.name=random"
    train(Path("run"), f"world.name={world} {settings}")
    write_report(Path("run"), [])
    page = show("run")
    page.fill("#episode input", "3")
    assert {cell["tick"] for cell in drawn(page, "episode")} == {3}


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ("trace.enabled=false", "kept no trace"),
        ("trace.payloads=none", "no contents"),
        ("trace.limit_mb=0.00001", "no contents"),
        ("world.agents=1 learner.name=random training.steps=0", "no training"),
    ],
)
def test_what_is_missing_is_explained(settings, note):
    train(Path("run"), f"{SMALL} {settings}")
    assert any(note in part.text for part in run_page(RunFolder.open("run"), lambda run: {}).parts)


def test_a_sweep_finds_the_distance_that_is_known_to_suffice(show):
    settings = parse_overrides(f"{SMALL} world.name=lookout world.agents=4".split())
    varied = ["view.distance=all,0,1", "learner.name=independent,random"]
    run_sweep(Grid.read(GivenSettings.read(None, settings), varied, 2), Path("out"), HerePool())
    write_report(Path("out"), [])
    page = show("out")
    assert "independent. Distance 1 suffices: the team earns 2, 100.0%" in page.inner_text("#lead")
    assert len(drawn(page, "distance", "symbol")) == len(drawn(page, "ranking", "symbol")) == 6
    next(Path("out/cells").glob("*/summary.json")).unlink()
    assert sweep_page(Sweep(Path("out"))).parts[0].heading == "Cells in trouble: 1"


def test_bad_input_is_refused(line):
    assert "not a run or a sweep" in cli("report", "nowhere", expect=2).stderr
    with pytest.raises(BadInput, match="Did you mean png"):
        write_report(line[0], ["pngg"])
