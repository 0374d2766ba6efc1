import gzip
import http.server
import io
import socket
import threading

import gensim.downloader
import numpy as np
import pytest
import scipy.io
from el_keras_experiments.cli import main
from el_keras_experiments.datasets import fetch, graphs, reviews
from el_keras_experiments.table3.inputs import lexicon_counts

FACTS = {"number of nodes": 3, "number of links": 9}


def mat_file(size):
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {"network": np.ones((size, size)), "group": np.eye(size)})
    return buffer.getvalue()


@pytest.fixture
def point_at(tmp_path, monkeypatch):
    def point(port):
        entry = {
            "url": f"http://127.0.0.1:{port}/POS.mat",
            "facts": FACTS,
            "title": "Three nodes",
            "fingerprint": "",
        }
        for module in (fetch, graphs):
            monkeypatch.setattr(module, "manifest", lambda: {"POS.mat": entry})
        return entry["url"]

    monkeypatch.setenv("EL_KERAS_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return point


@pytest.fixture
def answer(point_at):
    """What a server of our own on loopback sends."""
    answer = {"status": 200, "body": mat_file(3), "missing": 0}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer["status"])
            self.send_header("Content-Length", str(len(answer["body"]) + answer["missing"]))
            self.end_headers()
            self.wfile.write(answer["body"])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(server.server_port)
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
        ({"missing": 10}, "was truncated"),
        ({"body": mat_file(3)[:200]}, "truncated or damaged"),
        ({"body": b"\n<!DOCTYPE html><p>Moved"}, "HTML page"),
        ({"body": mat_file(4)}, "number of nodes should be 3, not 4"),
        ({"status": 404}, "404"),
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


def test_the_full_model_comes_through_gensims_downloader(tmp_path, monkeypatch):
    def load(name, return_path):
        assert (name, return_path) == ("word2vec-google-news-300", True)
        return tmp_path / "model.gz"

    (tmp_path / "model.gz").write_bytes(
        gzip.compress(b"2 2\nfine " + np.float32([1, 2]).tobytes() + b"dull " + bytes(8))
    )
    monkeypatch.setattr(gensim.downloader, "BASE_DIR", str(tmp_path))
    monkeypatch.setattr(gensim.downloader, "load", load)
    vectors, title = reviews.load_vectors("full", ["fine"])
    assert (vectors.table(["fine"]).tolist(), title) == ([[1, 2]], "the full GoogleNews model")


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
