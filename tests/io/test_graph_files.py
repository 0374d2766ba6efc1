"""GraphML, GEXF, GML, Pajek, SIF and MATLAB's arrays, as their writers differ; and the formats not read."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io

import el_keras as el
from el_keras.io.labels import read_labels


def arcs(graph):
    found = graph.weights.tocoo()
    return {
        f"{graph.ids[row]}>{graph.ids[column]}": weight
        for row, column, weight in zip(found.row, found.col, found.data, strict=True)
    }


def both(**weights):
    return {f"{ends[way]}>{ends[1 - way]}": weight for ends, weight in weights.items() for way in (0, 1)}


def graphml(body, keys="", default="undirected"):
    return (
        f'<?xml version="1.0"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}'
        f'<graph edgedefault="{default}">{body}</graph></graphml>'
    )


def gexf(edges, attributes="", nodes=None, namespace="http://www.gexf.net/1.3"):
    nodes = nodes or '<node id="p" label="p"/><node id="q"/><node id="r"/>'
    return (
        f'<gexf xmlns="{namespace}"><graph mode="dynamic">{attributes}<nodes>{nodes}</nodes>'
        f"<edges>{edges}</edges></graph></gexf>"
    )


PQR, PQ = '<node id="p"/><node id="q"/><node id="r"/>', '<edge source="p" target="q"/>'
WEIGHT = '<key id="w" for="{}" attr.name="weight" attr.type="double"><default>3</default></key>'
HEAVY = '<edge source="q" target="r"><data key="w">5</data></edge>'
GML_NODES = 'node [ id 4 label "p" ] node [ id 5 label "q" ] node [ id 6 label "r" ]'
VERTICES = '% made up\n*Network trade\n*Vertices 3\n1 "p" 0.1 0.2 0.5\n2 q\n3 "r"\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (graphml(PQR + PQ + HEAVY, WEIGHT.format("edge")), both(pq=3, qr=5)),
        (graphml(PQR + PQ + HEAVY, WEIGHT.format("all")), both(pq=3, qr=5)),
        (graphml(PQR + PQ * 3 + '<edge source="q" target="p"/>'), both(pq=1)),
        (graphml(PQR + PQ + '<edge source="q" target="r" directed="true"/>'), both(pq=1) | {"q>r": 1}),
        (graphml(PQR + PQ, default="directed"), {"p>q": 1}),
        (
            graphml(f'<node id="g"><graph><node id="h"><graph>{PQR}{PQ}</graph></node></graph></node>'),
            both(pq=1),
        ),
        (f"<graphml><graph>{PQR}{PQ}</graph></graphml>", both(pq=1)),
        *(
            (gexf('<edge source="p" target="q" weight="2"/>' * 2, namespace=each), both(pq=2))
            for each in ("http://www.gexf.net/1.3", "http://gexf.net/1.3", "http://www.gephi.org/gexf")
        ),
        (gexf('<edge source="p" target="q" type="directed" start="2001-01-01"/>'), {"p>q": 1}),
        (gexf(PQ, nodes='<node id="g"><nodes><node id="p"/><node id="q"/></nodes></node>'), both(pq=1)),
        (
            gexf(
                PQ,
                '<attributes class="edge"><attribute id="0" title="Weight" type="short">'
                "<default>4</default></attribute></attributes>",
            ),
            both(pq=4),
        ),
        (f"graph [ {GML_NODES} edge [ source 4 target 5 value 2e-05 ] ]", both(pq=2e-5)),
        (f"# two\ngraph [ directed 1 {GML_NODES} {'edge [ source 4 target 5 ] ' * 2}]", {"p>q": 1}),
        ("graph [ node [ id 4 ] node [ id 5 ] edge [ source 4 target 5 ] ]", {"4>5": 1, "5>4": 1}),
        (VERTICES + "*Arcs\n1 2 2.5 c Blue\n*Edges\n2 3 c Red\n", {"p>q": 2.5} | both(qr=1)),
        (VERTICES + "*Arcs\n*Edges\n1 2\n2 1\n", both(pq=1)),
        (VERTICES + '*Arcs :1 "buys"\n1 2\n*Arcs :2 "sells"\n3 1\n', {"p>q": 1, "r>p": 1}),
        (VERTICES + "*Edgeslist\n1 2 3\n", both(pq=1, pr=1)),
        (VERTICES + "*Matrix\n0 0.5 0\n0 0 0\n2 0 0\n", {"p>q": 0.5, "r>p": 2}),
        (VERTICES.replace("ces 3", "ces 3 1") + "*Matrix\n0 2\n", both(pr=2)),
        ("*vertices 3\r\n*edges\r\n1 3\r\n", {"1>3": 1, "3>1": 1}),
    ],
    ids=lambda value: "",
)
def test_a_graph_file_is_known_by_its_content(text, expected, saved):
    assert arcs(el.read_graph(saved(text))) == expected


def test_sif_has_several_targets_and_lone_nodes_and_spaces_only_beside_tabs(saved):
    graph = el.read_graph(saved("p binds q r\ns\nq cuts p\n", "net.sif"))
    assert (arcs(graph), graph.ids) == (both(pq=1, pr=1), list("pqrs"))
    packed = saved(gzip.compress(b"gene 1\tturns on\tgene 2\n"), "net.sif.gz")
    assert arcs(el.read_graph(packed, directed=True)) == {"gene 1>gene 2": 1}


@pytest.mark.parametrize(
    ("key", "default"), [("v_name", ["Ode", "Pia"]), ("d0", ["n0", "n1"])], ids=["igraph", "another writer"]
)
def test_a_nodes_name_as_its_id(key, default, saved):
    nodes = "".join(
        f'<node id="n{at}"><data key="{key}">{name}</data></node>' for at, name in enumerate(["Ode", "Pia"])
    )
    keys = f'<key id="{key}" for="node" attr.name="name" attr.type="string"/>'
    path = saved(graphml(nodes + '<edge source="n0" target="n1"/>', keys))
    for asked, ids in ((None, default), ("name", ["Ode", "Pia"]), ("id", ["n0", "n1"])):
        assert el.read_graph(path, id=asked).ids == list(el.read_nodes(path, id=asked).index) == ids
    with pytest.raises(ValueError, match="attribute 'nick'"):
        el.read_graph(path, id="nick")


def test_the_nodes_attributes_with_their_defaults(saved):
    keys = '<key id="s" attr.name="size" attr.type="int"><default>7</default></key>'
    keys += '<key id="t" for="node" attr.name="tone" attr.type="string"><default/></key>'
    nodes = '<node id="p"><data key="s">1</data><data key="t">dark</data></node><node id="q"/>'
    found = el.read_nodes(saved(graphml(nodes, keys)))
    assert (found["size"].tolist(), found["tone"].isna().tolist()) == ([1, 7], [False, True])
    declared = '<attributes class="node"><attribute id="0" title="label" type="string"/></attributes>'
    node = '<node id="p" label="Pia"><attvalues><attvalue for="0" value="red"/></attvalues></node>'
    assert read_labels(saved(gexf("", declared, node)), ["p"]).y.tolist() == ["red"]
    parts = VERTICES + "*Edges\n1 2\n*Partition side\n*Vertices 3\n1\n2\n1\n"
    assert el.read_nodes(saved(parts))["side"].to_dict() == {"p": 1, "q": 2, "r": 1}


CHANGING = "".join(f'<attvalue for="weight" value="{each}" start="{each}"/>' for each in (1, 2))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (graphml(PQR).replace("</graphml>", "<graph/></graphml>"), "g", "GraphML: it holds 2 graphs"),
        (graphml(PQR + "<hyperedge/>"), "g", "hyperedges"),
        (graphml(PQR + HEAVY.replace("5", "-5"), WEIGHT.format("edge")), "g", "'q' to 'r' is '-5.0'"),
        (gexf(f'<edge source="p" target="q"><attvalues>{CHANGING}</attvalues></edge>'), "g", "over time"),
        (VERTICES + "*Edges\n1 4\n", "g", "Pajek: line 8 has '4'"),
        ("p q\n", "g.sif", "SIF: line 1 has two cells"),
        ("p q\nq r\n", "g.gml", "cannot be read as GML"),
    ],
    ids=range(7),
)
def test_a_graph_file_is_refused_by_its_cause(text, name, message, saved):
    with pytest.raises(ValueError, match=message):
        el.read_graph(saved(text, name))


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def spreadsheet(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", "<office/>")


TABLE = pd.DataFrame({"source": ["p"], "target": ["q"]})


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("digraph trade {\np -> q\n}\n", "g.txt", "DOT"),
        ("nodedef>name VARCHAR\np\n", "g", "GDF"),
        ("DL n=2\nformat = edgelist1\ndata:\n1 2\n", "g", "UCINET"),
        ("c made up\np edge 2 1\ne 1 2\n", "g", "DIMACS"),
        ("1 p\n2 q\n#\n1 2\n", "g.tgf", "Trivial Graph"),
        ("p: q\nq: r\n", "g.yaml", "YAML"),
        ('{"data": {}, "elements": {"nodes": [], "edges": []}}', "g.json", "Cytoscape"),
        ('<?xml version="1.0"?><graph xmlns="http://www.cs.rpi.edu/XGMML"/>', "g", "XGMML"),
        (TABLE.to_html(), "g.xls", "HTML"),
        (written(TABLE.to_feather), "g", "Feather"),
        (written(spreadsheet), "g", "OpenDocument"),
        (pickle.dumps(TABLE), "g", "pickle"),
    ],
    ids=range(12),
)
def test_a_format_that_is_not_read_is_named(content, name, said, saved):
    for read in (el.read_graph, el.read_nodes):
        with pytest.raises(ValueError, match=said):
            read(saved(content, name))


@pytest.mark.parametrize("shape", ["row", "column"])
@pytest.mark.parametrize("first", [0, 1])
def test_matlab_has_rows_columns_and_floats_and_counts_from_1(shape, first, tmp_path):
    arrays = {
        "edges": np.array([[0.0, 1], [1, 2], [2, 2]]) + first,
        "edge_weight": np.array([4.0, 0.5, 2]),
        "ids": np.array(["p", "q", "r"], dtype=object),
        "x": np.array([1.5, 2.5, 3.5]),
        "y": np.array(["lo", "lo", "high"]),
    }
    scipy.io.savemat(path := tmp_path / "all.mat", arrays, oned_as=shape)
    assert arcs(el.read_graph(path)) == both(pq=4, qr=0.5, rr=2)
    assert el.read_nodes(path)[0].to_dict() == {"p": 1.5, "q": 2.5, "r": 3.5}
    assert read_labels(path, "pqr").y.tolist() == ["lo", "lo", "high"]
