import gzip
import hashlib
import http.server
import io
import socket
import threading
from types import SimpleNamespace

import numpy as np
import pooch
import pytest
import scipy.io
from el_keras_experiments.cli import main
from el_keras_experiments.datasets import fetch, graphs, nodes, reviews
from el_keras_experiments.table3.inputs import lexicon_counts

FACTS = {"number of nodes": 3, "number of links": 9}


def mat_file(size):
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {"network": np.ones((size, size)), "group": np.eye(size)})
    return buffer.getvalue()


@pytest.fixture
def point_at(tmp_path, monkeypatch):
    def point(port, **others):
        entry = {
            "url": f"http://127.0.0.1:{port}/POS.mat",
            "facts": FACTS,
            "title": "Three nodes",
            "fingerprint": "",
        }
        for module in (fetch, graphs):
            monkeypatch.setattr(module, "manifest", lambda: {"POS.mat": entry, **others})
        return entry["url"]

    monkeypatch.setenv("EL_KERAS_DATA", str(tmp_path))
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return point


@pytest.fixture
def answer(point_at):
    """What a server of our own on loopback sends."""
    answer = {"status": 200, "body": mat_file(3), "missing": 0, "first": []}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            now = {**answer, **(answer["first"].pop(0) if answer["first"] else {})}
            self.send_response(now["status"])
            self.send_header("Content-Length", str(len(now["body"]) + now["missing"]))
            self.end_headers()
            self.wfile.write(now["body"])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = point_at(server.server_port)
        answer["list"] = lambda name, **entry: point_at(server.server_port, **{name: {**entry, "url": url}})
        yield answer
        server.shutdown()


def test_a_download_is_checked_and_kept(answer, tmp_path):
    assert len(graphs.load_network("wikipedia").graph) == 3
    answer["status"] = 500
    assert "not the exact content" in graphs.load_network("wikipedia").caveat
    (tmp_path / "POS.mat").write_bytes(mat_file(4))
    with pytest.raises(ValueError, match="is not the expected data"):
        graphs.load_network("wikipedia")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"missing": 10}, "could not be downloaded.*IncompleteRead"),
        ({"body": mat_file(3)[:200]}, "truncated or damaged"),
        ({"body": b"\n<!DOCTYPE html><p>Moved"}, "HTML page"),
        ({"body": mat_file(4)}, "number of nodes should be 3, not 4"),
        ({"status": 404}, "404"),
        ({"status": 503}, "503"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(change, message, answer, tmp_path):
    answer.update(change)
    with pytest.raises(ValueError, match=message):
        graphs.load_network("wikipedia")
    assert not list(tmp_path.iterdir())


def test_without_a_network_one_message_gives_the_address_and_the_folder(point_at, tmp_path, capsys):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = point_at(ours.getsockname()[1])
        assert main(["table2", "--out", str(tmp_path / "results")]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert address in said and f"put it in {tmp_path}" in said
    assert not list(tmp_path.iterdir())


def test_a_busy_server_and_a_broken_transfer_are_tried_again(answer, tmp_path):
    answer["first"] = [{"status": 503}, {"body": answer["body"][:100], "missing": 50}]
    assert len(graphs.load_network("wikipedia").graph) == 3
    assert not answer["first"]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [answer["body"]]


def test_a_checksum_guards_the_download_and_a_users_own_file_is_never_replaced(answer, tmp_path):
    answer["list"]("set/edges.csv", sha256=hashlib.sha256(b"0,1").hexdigest())
    with pytest.raises(ValueError, match="refused and not kept: its SHA-256"):
        fetch.locate("set/edges.csv")
    assert not list((tmp_path / "set").iterdir())
    answer["body"] = b"0,1"
    assert fetch.locate("set/edges.csv").read_bytes() == b"0,1"
    (tmp_path / "set/edges.csv").write_bytes(b"0,2")
    with pytest.raises(ValueError, match="is not the expected data"):
        fetch.locate("set/edges.csv")
    assert (tmp_path / "set/edges.csv").read_bytes() == b"0,2"


def test_the_full_model_is_kept_in_the_data_folder(answer, tmp_path):
    answer["list"]("word2vec-google-news-300.gz", facts={"number of vectors": 2, "dimension": 2})
    answer["body"] = gzip.compress(b"2 2\nfine " + np.float32([1, 2]).tobytes() + b"dull " + bytes(8))
    vectors, title = reviews.load_vectors("full", ["fine"])
    assert (vectors.table(["fine"]).tolist(), title) == ([[1, 2]], "the full GoogleNews model")
    assert [path.name for path in tmp_path.iterdir()] == ["word2vec-google-news-300.gz"]


@pytest.mark.parametrize(
    ("load", "counts"),
    [
        pytest.param(load, counts, marks=pytest.mark.real_data(name), id=name)
        for name, load, counts in [
            ("cora/cora.npz", nodes.load_cora, (2708, 5278, 7)),
            ("musae/facebook.json", nodes.load_facebook, (22_470, 171_002, 4)),
            ("lastfm/lastfm_asia_edges.csv", nodes.load_lastfm, (7624, 27_806, 18)),
            ("airports/usa-airports.edgelist", nodes.load_airports, (1190, 13_599, 4)),
            (
                "heterophilous/tolokers.npz",
                lambda: nodes.load_heterophilous("tolokers"),
                (11_758, 519_000, 2),
            ),
        ]
    ],
)
def test_a_benchmark_has_its_published_nodes_edges_and_classes(load, counts):
    found = load()
    assert (len(found.graph), found.graph.n_edges, len(set(found.labels))) == counts


@pytest.mark.real_data("nltk_data/corpora/movie_reviews.zip")
def test_the_reviews_are_in_nltks_order():
    import nltk

    corpus, root = reviews.load_reviews(), fetch.data_folder() / "nltk_data"
    nltk.data.path.insert(0, str(root))
    names = sorted(nltk.corpus.movie_reviews.fileids())
    assert [nltk.corpus.movie_reviews.raw(names[row]) for row in (0, 1234)] == [
        corpus.texts[0],
        corpus.texts[1234],
    ]
    assert corpus.targets.tolist() == [1 if name.startswith("pos") else -1 for name in names]
    assert len(lexicon_counts(corpus)[1]) == 4550
