"""One random graph and one random table, written in every format by a library, read back the same."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

import el_keras as el


def edges(graph):
    return nx.to_pandas_edgelist(graph)[["source", "target", "weight"]]


def arrays(graph):
    found = nx.to_scipy_sparse_array(graph).tocoo()
    return {"edge_index": np.array([found.row, found.col]), "edge_weight": found.data, "ids": np.array(graph)}


def in_parts(table, path):
    path.mkdir()
    table[:2].to_parquet(path / "part-0.parquet")
    table[2:].to_parquet(path / "part-1.parquet")


def sif(graph, path):
    path.write_text("".join(f"{source}\tmeets\t{target}\n" for source, target in graph.edges), "utf-8")


TABLES = {
    "t.csv": pd.DataFrame.to_csv,
    "t.tsv.gz": lambda table, path: table.to_csv(path, sep="\t"),
    "t.txt": lambda table, path: table.to_csv(path, sep=";", encoding="utf-16"),
    "t.xlsx": pd.DataFrame.to_excel,
    "t.parquet": pd.DataFrame.to_parquet,
    "parts": in_parts,
    "t.json": lambda table, path: table.reset_index().to_json(path, orient="records"),
    "t.jsonl": lambda table, path: table.reset_index().to_json(path, orient="records", lines=True),
}
NETWORKS = {
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "new.gexf": lambda graph, path: nx.write_gexf(graph, path, version="1.3"),
    "g.gml": nx.write_gml,
}
GRAPHS = {
    **{name: lambda graph, path, write=write: write(edges(graph), path) for name, write in TABLES.items()},
    **NETWORKS,
    "g.net": nx.write_pajek,
    "g.sif": sif,
    "g.json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph))),
    "g.mat": lambda graph, path: scipy.io.savemat(path, arrays(graph)),
    "g.npz": lambda graph, path: np.savez(path, **arrays(graph)),
    "matrix.csv": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
}


def random_ids(random):
    pool = ["007", "7", "NA", "null", "Old Town", "é", "a,b", "x;y", "d'Or", "<i>", "1e3", "-4", "名"]
    return random.permutation(pool)[: random.integers(6, len(pool))].tolist()


@pytest.mark.parametrize("seed", range(6))
def test_a_graph(seed, tmp_path):
    random, directed = np.random.default_rng(seed), seed % 2 == 1
    ids = random_ids(random)
    weights = (random.random((len(ids),) * 2) < 0.3) + np.eye(len(ids), k=1) > 0
    weights = weights * random.choice([1e-7, 0.25, 1, 3, 1234.5], weights.shape)
    weights = weights if directed else np.triu(weights) + np.triu(weights, 1).T
    graph = nx.from_numpy_array(weights, create_using=nx.DiGraph if directed else nx.Graph, nodelist=ids)
    for name, write in GRAPHS.items():
        write(graph, tmp_path / name)
        found = el.read_graph(tmp_path / name, directed=directed)
        assert sorted(found.ids) == sorted(ids), name
        order = list(map(found.ids.index, ids))
        expected = weights > 0 if name == "g.sif" else weights
        np.testing.assert_array_equal(
            sparse.csr_array(found.weights).toarray()[order][:, order], expected, name
        )


@pytest.mark.parametrize("seed", range(6))
def test_a_table(seed, tmp_path):
    random = np.random.default_rng(seed)
    size = len(ids := random_ids(random))
    table = pd.DataFrame(
        {
            "height": random.normal(size=size).round(5),
            "floors": random.integers(-3, 99, size),
            "zip": np.resize(["01234", "75001", "00100"], size),
            "tone": random.choice(["dark red", "NA", "x, y"], size),
            "built": (pd.Timestamp(2000, 1, 1) + pd.to_timedelta(random.integers(9000, size=size), "D")).date,
            "place": random.normal(size=(size, 3)).round(5).tolist(),
        },
        pd.Index(ids, name="id"),
    )
    table.loc[ids[1], ["height", "tone", "place"]] = None
    places = pd.DataFrame([each or [np.nan] * 3 for each in table["place"]], table.index)
    expected = table.drop(columns="place").join(places.rename(columns="place[{}]".format))
    expected["built"] = pd.to_datetime(expected["built"])
    as_text = table.assign(built=table["built"].map(str))
    graph = nx.Graph()
    graph.add_nodes_from((item, row.dropna().to_dict()) for item, row in as_text.iterrows())
    nx.set_node_attributes(graph, table["place"].dropna().map(str).to_dict(), "place")
    for name, write in (TABLES | NETWORKS).items():
        write(graph if name in NETWORKS else as_text if "json" in name else table, tmp_path / name)
        found = el.read_nodes(tmp_path / name)
        assert (list(found.index), sorted(found)) == (ids, sorted(expected)), name
        for column in expected:
            assert found[column].dropna().to_dict() == expected[column].dropna().to_dict(), (name, column)
