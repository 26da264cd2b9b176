import json
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from environment_server.graph_files import read_graph
from environment_server.graph_files.dot import MAX_DOT_BYTES
from environment_server.graph_files.reader import MAX_FILE_BYTES
from nearsight.errors import BadInput
from nearsight.limits import MAX_AGENTS

from support.running import ROOT, cli

PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "data" / "graphs"
AWKWARD = ROOT / "tests" / "support" / "graphs"
needs_published = pytest.mark.skipif(
    not PUBLISHED.is_dir(), reason="the published graphs are not in ../shared/data/graphs"
)
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(suffix, content, directed=None):
        path = tmp_path / f"network.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_graph(path, directed)

    return write_and_read


def graphml(body, edgedefault="directed"):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        '<key id="n" for="node" attr.name="label" attr.type="string"/>\n'
        f'<graph edgedefault="{edgedefault}">\n{body}\n</graph></graphml>'
    )


def both_ways(arcs):
    return set(arcs) | {(target, source) for source, target in arcs}


# One network in every format, with a parallel link, a self-loop and an isolated node.
NAMES = ["Zürich", "New York", "Bern", "Oslo"]
ARCS = {("Zürich", "New York"), ("Bern", "New York")}
PAIRS = [(1, 2), (1, 2), (3, 2), (4, 4)]
NUMBERED = list(enumerate(NAMES, start=1))
SAMPLES = {
    "graphml": graphml(
        "".join(f'<node id="{n}"><data key="n">{name}</data></node>\n' for n, name in NUMBERED)
        + "".join(f'<edge source="{a}" target="{b}"/>\n' for a, b in PAIRS)
    ),
    "gml": '# graph [\nCreator "graph ["\ngraph [\ndirected 1\n'
    + "".join(f'node [ id {n} label "{name}" ]\n' for n, name in NUMBERED)
    + "".join(f"edge [ source {a} target {b} ]\n" for a, b in PAIRS)
    + "]",
    "gexf": '<gexf xmlns="http://gexf.net/1.3" version="1.3">\n<graph defaultedgetype="directed">'
    + '<attributes class="node"><attribute id="0" title="at" type="listfloat"/></attributes><nodes>'
    + "".join(f'<node id="{n}" label="{name}"/>\n' for n, name in NUMBERED)
    + "</nodes><edges>"
    + "".join(f'<edge source="{a}" target="{b}"/>\n' for a, b in PAIRS)
    + "</edges></graph></gexf>",
    "json": json.dumps(
        {
            "directed": True,
            "nodes": [{"id": n, "name": name} for n, name in NUMBERED],
            "links": [{"source": a, "target": b} for a, b in PAIRS],
        },
        indent=1,
        ensure_ascii=False,
    ),
    "dot": "digraph {\n"
    + "".join(f'{n} [label="{name}"]\n' for n, name in NUMBERED)
    + "".join(f"{a} -> {b}\n" for a, b in PAIRS)
    + "}",
    "net": "*Vertices 4\n"
    + "".join(f'{n} "{name}" 0.1 0.2\n' for n, name in NUMBERED)
    + "*Arcs\n"
    + "".join(f"{a} {b} 1.0\n" for a, b in PAIRS),
    "txt": "# from to\n" + "".join(f'"{NAMES[a - 1]}" "{NAMES[b - 1]}"\n' for a, b in PAIRS),
    "csv": "source,target\n" + "".join(f"{NAMES[a - 1]},{NAMES[b - 1]}\n" for a, b in PAIRS),
}
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "one decomposed accent": lambda text: text.replace("ü", "u\u0308", 1),
}


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_every_format_gives_the_same_graph(read, suffix, saved_as):
    graph = read(suffix, SAVED_AS[saved_as](SAMPLES[suffix]), directed=True)
    assert list(graph) == NAMES
    assert set(graph.edges) == ARCS


@pytest.mark.parametrize("suffix", SAMPLES)
def test_direction_follows_the_file_unless_switched_off(read, suffix):
    by_default = both_ways(ARCS) if suffix in ("txt", "csv") else ARCS
    assert set(read(suffix, SAMPLES[suffix]).edges) == by_default
    assert set(read(suffix, SAMPLES[suffix], directed=False).edges) == both_ways(ARCS)


def test_a_direction_is_not_invented_for_an_undirected_file(read):
    with pytest.raises(BadInput, match=r"world\.directed"):
        read("dot", "graph { a -- b }", directed=True)


def test_json_that_is_silent_on_direction_follows_the_setting(read):
    d3 = '{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0}]}'
    assert set(read("json", d3).edges) == {("a", "b"), ("b", "a")}
    assert set(read("json", d3, directed=True).edges) == {("b", "a")}


def test_repeated_labels_stay_separate_nodes(read):
    graph = read("net", '*Vertices 5\n1 é\n2 e\u0301\n3 "é (2)"\n4 é\n*Arcs\n2 4')
    assert list(graph) == ["é", "é (3)", "é (2)", "é (4)", "5"]
    assert list(graph.edges) == [("é (3)", "é (4)")]


def test_pajek_mixes_sections(read):
    graph = read("net", "*Vertices 4\n*Arcs\n1 2\n*Edges\n2 3\n*Arcslist\n4 1 2")
    assert {a + b for a, b in graph.edges} == {"12", "23", "32", "41", "42"}
    assert list(read("net", "*Vertices 2\n*Matrix\n0 0\n0.5 0").edges) == [("2", "1")]


def test_dot_subgraphs_ports_and_chains(read):
    graph = read(
        "dot",
        r"""digraph { node [shape=box]; // a -- z
        d:out -> "c:1" -> {b a}; subgraph cluster_0 { e -> "d" } a [label="\N\nside"] }""",
    )
    assert list(graph) == ["d", "c:1", "b", "a side", "e"]
    assert set(graph.edges) == {("d", "c:1"), ("c:1", "b"), ("c:1", "a side"), ("e", "d")}


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", "a,b\nb,c"),
        ("csv", "a;b;1,5\n;;\nb;c;2,5\n"),
        ("csv", "sep=;\nLinks, 2024;\n\nFrom;To\na;b\nb;c"),
        ("csv", 'id,Target,Source,note\n1,b,a,"x,\ny"\n2,c,b'),
        ("csv", ",source,target\n0, a ,b\n,source,target\n1,b,c"),
        ("csv", "# exported links\na,b\nb,c"),
        ("CSV", "Node 1,Node 2,,\na,b,,\nb,c,,"),
        ("tsv", "a\tb\nb\tc"),
        ("txt", "FromNodeId ToNodeId\na b\nb c # spare"),
        ("txt", "% weighted\na  b 0.5\nb\tc\t1e3"),
        ("txt", "a \tb\nb\tc\t"),
        ("txt", "a, b\nb, c"),
        ("csv", "UID,from_stop_id,to_stop_id\n1,a,b\n2,b,c"),
        ("csv", "source,target,type\na,b,fibre\nb,c,copper"),
        ("edgelist", "a b {}\nb c {'weight': 2, 'kind': 'x'}"),
    ],
)
def test_tables_as_people_save_them(read, suffix, text):
    assert list(read(suffix, text, directed=True).edges) == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("xlsx", "a,b", "must end in"),
        ("csv", "\n", "empty"),
        ("csv", "source,target", "no nodes"),
        ("csv", "a,b\nb,é".encode("cp1252"), "line 2 is not UTF-8"),
        ("csv", "a,b".encode("utf-16-le"), "UTF-8"),
        ("csv", "Feeder,Fed\na,b\nb,c", "line 1 .*heading"),
        ("csv", "My links\na,b\nb,c", "line 1 .*title"),
        ("csv", "source,target\na,b\nc,", "line 3 .*two node names"),
        ("csv", "source,target\na,b\nParis, TX,c", "line 3 .*quotes"),
        ("csv", "source,target\na,b\n#N/A,c", "line 3 .*spreadsheet error"),
        ("csv", "a,b\n#REF!,b", "line 2 .*spreadsheet error"),
        ("csv", "a,b\nsource,target\nb,c", "line 1 .*above the header"),
        ("csv", 'a,b\n"b,c\nc,d', "line 2.*quotes"),
        ("csv", "1,2\n2,NaN", "line 2 .*missing value"),
        ("csv", "Bern,a\na,BERN", "line 2 .*'BERN', spelled 'Bern'"),
        ("csv", "1,2.0\n2,3.0", "line 2 .*'2', spelled '2.0'"),
        ("csv", "1E+00,2\n2E+00,3", "line 2 .*spelled '2'"),
        ("csv", "0,1,1\n1,0,0\n1,0,0", "matrix"),
        ("csv", ",a,b\na,0,1\nb,1,0", "line 1"),
        ("txt", "1 2 3\n2 3", "line 2 .*as many cells"),
        ("txt", "3 2\n0 1\n1 2", "line 1 .*heading"),
        ("csv", "0,1,2\n0,1,0\n1,0,1\n0,1,0", "matrix"),
        ("csv", "1.0,0.5,0.2\n0.5,1.0,0.1\n0.2,0.1,1.0", "matrix"),
        ("csv", "0,5,6\n1,6,7\n2,7,5\n3,5,8", "row number"),
        ("csv", "0,1\na,b\nb,c", "line 1 .*heading"),
        ("csv", 'source,target\n1000,1\n"1,000",2', "thousands separator"),
        ("mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0,5", "line 3"),
        ("csv", "source,target\na,<NA>", "missing value"),
        ("csv", "From Bus,To Bus,From Date,To Date\n1,2,3,4", "several pairs"),
        ("csv", "Source,Target,Type\na,b,Directed\nb,c,", "line 3 .*direction"),
        ("txt", "4 3\n0 1\n1 2\n2 3", "line 1 .*heading"),
        ("mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3", "square"),
        ("mtx", "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2", "not valid"),
        ("gexf", "<graphml/>", "<graphml>"),
        ("txt", "a: b\nb: c", "line 1 .*extension"),
        ("txt", "1 -> 2\n2 -> 3", "line 1"),
        ("txt", "%%MatrixMarket matrix\n2 2 1\n1 2 1", "Matrix Market"),
        ("xml", "<gexf><graph/></gexf>", "<gexf>"),
        ("graphml", graphml("<node>"), "line 6"),
        ("graphml", graphml("<node/>"), "no id"),
        ("graphml", graphml('<node id="a"/><node id="a"/>'), "two nodes"),
        ("graphml", graphml('<node id="a"/><edge source="a" target="b"/>'), "'b'"),
        ("graphml", graphml('<node id="a"><graph/></node>'), "nested"),
        ("gml", "graph [\nnode [ id ? ] ]", "line 2"),
        ("gml", "graph [" + " a [" * 40, "nested"),
        ("json", "[" * 40, "nested"),
        ("json", '{"nodes": [],\n}', "line 2"),
        ("json", '{"elements": []}', "not node-link"),
        ("json", '{"nodes": [{"id": 1}, {"id": 1}], "edges": []}', "same id"),
        ("json", '{"nodes": [{"id": 1}], "edges": [{"source": 1, "target": "1"}]}', "'1'"),
        ("json", '{"nodes": [{}], "edges": [], "directed": "false"}', "true or false"),
        ("json", r'{"nodes": [{"id": "\ud800"}], "edges": []}', "unprintable"),
        ("dot", "graph {\na -> b }", "line 2"),
        ("dot", "graph { a }\nb -- c", "line 2"),
        ("dot", "graph { a } graph { b }", "2 graphs"),
        ("dot", "graph {{{{{ a }}}}}", "nested"),
        ("net", "*Vertices 2\n*Edges\n1 3", "line 3: '3'"),
        ("net", "*Vertices 2\n*Matrix\n0 1", "2 rows"),
        ("net", "*Vertices 99999999999", "limit"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, suffix, content, cause):
    with pytest.raises(BadInput, match=rf"network\.{suffix}: .*{cause}"):
        read(suffix, content)


@pytest.mark.parametrize(
    ("written", "suffix"),
    [(a, b) for a in SAMPLES for b in SAMPLES if a != b and (a, b) != ("csv", "txt")],
)
def test_a_file_with_another_formats_extension_is_refused(read, written, suffix):
    with pytest.raises(BadInput):
        read(suffix, SAMPLES[written])


def arcs_of(graph):
    return " ".join(sorted(source + target for source, target in graph.edges))


@pytest.mark.parametrize(
    ("name", "nodes", "arcs"),
    [
        ("commas.edges", 3, "12 13 21 23 31 32"),
        ("from_bus.csv", 3, "12 21 23 32"),
        ("gephi_directed.csv", 3, "AB BC"),
        ("named_subgraph.dot", 3, "ca cb"),
        ("pajek_relation.net", 3, "12 23"),
        ("pajek_two_mode.net", 3, "12 13 21 31"),
        ("vector_attribute.graphml", 2, "ab ba"),
    ],
)
def test_awkward_files_are_read_rightly(name, nodes, arcs):
    graph = read_graph(AWKWARD / name)
    assert (len(graph), arcs_of(graph)) == (nodes, arcs)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("counts_with_isolated.txt", "heading or a link"),
        ("konect_bipartite.txt", "bipartite"),
        ("node_list.dot", "not supported, such as the list of nodes"),
        ("pandas_matrix.csv", "matrix"),
        ("r_missing.csv", "missing value"),
    ],
)
def test_ambiguous_files_are_refused(name, cause):
    with pytest.raises(BadInput, match=cause):
        read_graph(AWKWARD / name)


def test_a_literal_table_is_taken_as_it_is():
    assert list(read_graph(AWKWARD / "r_missing.csv", literal=True)) == ["A", "B", "C", "NA", "D"]
    assert arcs_of(read_graph(AWKWARD / "gephi_directed.csv", literal=True)) == "AB BA BC CB"


@pytest.mark.parametrize(
    ("suffix", "text", "arcs"),
    [
        ("txt", "# Directed graph (each pair once): x.txt\n1 2\n2 3", "12 23"),
        ("txt", "# Undirected graph: x.txt\n1 2\n2 3", "12 21 23 32"),
        ("txt", "% asym unweighted\n1 2\n2 3", "12 23"),
        ("csv", "Source,Target,Type\n1,2,Undirected\n2,3,Directed", "12 21 23"),
        ("mtx", "%%MatrixMarket matrix coordinate real general\n3 3 3\n1 2 1\n2 3 .5\n3 1 0",
         "12 23"),
        ("mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1", "12 21"),
        ("mtx", "%%MatrixMarket matrix array integer general\n2 2\n0\n1\n0\n0", "21"),
        ("gexf", SAMPLES["gexf"].replace('source="3"', 'source="3" type="undirected"'),
         "BernNew York New YorkBern ZürichNew York"),
    ],
)  # fmt: skip
def test_a_stated_direction_is_honoured(read, suffix, text, arcs):
    assert arcs_of(read(suffix, text)) == arcs


def test_a_run_prints_what_it_read():
    nx.write_gexf(nx.karate_club_graph(), "karate.gexf")
    stderr = cli("keys", "--set", "world.graph=karate.gexf").stderr
    assert "Read karate.gexf: 34 nodes, 78 two-way links." in stderr


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"absent\.gml: .*cannot be read"):
        read_graph(tmp_path / "absent.gml")


def test_size_limits(read):
    chain = [f"{node} {node + 1}\n" for node in range(MAX_AGENTS)]
    assert len(read("txt", "".join(chain[:-1]))) == MAX_AGENTS
    with pytest.raises(BadInput, match=f"{MAX_AGENTS + 1} nodes"):
        read("txt", "".join(chain))
    # The brace is left open, so this message shows that the count came before the slow parse.
    with pytest.raises(BadInput, match=f"{MAX_AGENTS + 1} nodes"):
        read("dot", "graph {" + "".join(chain).replace(" ", " -- "))
    with pytest.raises(BadInput, match="MiB"):
        read("txt", "a b" + " " * MAX_FILE_BYTES)
    with pytest.raises(BadInput, match="KiB"):
        read("dot", "graph { a }" + " " * MAX_DOT_BYTES)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("graphml", nx.write_graphml),
        ("gexf", nx.write_gexf),
        ("gml", nx.write_gml),
        ("net", nx.write_pajek),
        ("edgelist", nx.write_edgelist),
        ("dot", nx.nx_pydot.write_dot),
        ("json", lambda g, path: path.write_text(json.dumps(nx.node_link_data(g, edges="edges")))),
    ],
)
@settings(seeded, max_examples=10)
@given(arcs=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=8))
def test_what_networkx_writes_is_read_back(tmp_path, suffix, write, arcs):
    path = tmp_path / f"written.{suffix}"
    write(nx.DiGraph(arcs), path)
    graph = read_graph(path, directed=True, literal=True)  # So few links can look like counts.
    assert set(graph) == {str(node) for arc in arcs for node in arc}
    assert set(graph.edges) == {(str(a), str(b)) for a, b in arcs if a != b}


@pytest.mark.parametrize("suffix", SAMPLES)
@settings(seeded, max_examples=40)
@given(
    start=st.integers(0, 500), cut=st.integers(0, 12), typed=st.text('"[]{}<>,*\n 0a', max_size=3)
)
def test_damage_gives_a_graph_or_a_refusal(read, suffix, start, cut, typed):
    text = SAMPLES[suffix]
    start %= len(text)
    try:
        graph = read(suffix, text[:start] + typed + text[start + cut :])
    except BadInput:
        return
    assert all(isinstance(name, str) and name for name in graph)


@needs_published
@pytest.mark.parametrize(
    ("name", "nodes", "links"),
    [
        ("Arpanet196912.gml", 4, 4),
        ("Abilene.graphml", 11, 14),
        ("Heanet.gml", 7, 11),
        ("Nsfcnet.gml", 10, 10),
        ("Eunetworks.graphml", 15, 16),
        ("polska.json", 12, 18),
        ("C-elegans-frontal.txt", 131, 687),
    ],
)
def test_published_graphs(name, nodes, links):
    graph = read_graph(PUBLISHED / name, directed=False)
    assert (len(graph), graph.number_of_edges()) == (nodes, 2 * links)


@needs_published
@pytest.mark.parametrize(
    ("name", "cause"), [("polska.txt", "line 1 .*not a link"), ("as20graph.txt", "6474 nodes")]
)
def test_published_files_that_are_refused(name, cause):
    with pytest.raises(BadInput, match=cause):
        read_graph(PUBLISHED / name)
