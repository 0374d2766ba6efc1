"""The loop from the command line, and the report."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main

HOSTILE = "<script>alert(1)</script>"
EXAMPLE = Path(__file__).parents[2] / "docs/example"


def run(line):
    return main(line.split())


def read(name):
    return (pd.read_excel if name.endswith("xlsx") else pd.read_csv)(name, dtype=str, keep_default_na=False)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture(autouse=True)
def truth(communities, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph, group = communities()
    links, names = graph.weights.tocoo(), np.array([f"{number:03}" for number in range(len(group))])
    pd.DataFrame({"source": names[links.row], "target": names[links.col]}).to_csv("edges.csv", index=False)
    labels = pd.Series(np.array(["=left", HOSTILE])[group], names, name="label").rename_axis("id")
    labels[:40].to_csv("labels.csv")
    return labels


def test_the_loop_from_no_labels(truth, capsys):
    assert run("suggest --edges edges.csv --count 12 --out first.xlsx") == 0
    first = read("first.xlsx")
    assert list(first) == ["id", "label", "reason"] and not first["label"].any()
    first.assign(label=first["id"].map(truth).str.lstrip("=")).to_excel("first.xlsx", index=False)
    assert run("fit --edges edges.csv --labels first.xlsx --model m.elk") == 0
    assert run("suggest m.elk --out first.xlsx") == 2 and "may hold your labels" in capsys.readouterr().err
    assert run("suggest m.elk --out second.csv") == run("suggest m.elk --count 10 --out second.csv") == 0
    second = read("second.csv")
    assert len(second) == 10 and not set(second["id"]) & set(first["id"])
    second.assign(label=second["id"][:8].map(truth).str.lstrip("=")).to_csv("second.csv", index=False)
    assert run("fit --edges edges.csv --labels first.xlsx --labels second.csv --model m.elk") == 0
    assert run("audit m.elk --out audit.csv") == 0
    assert set(read("audit.csv")["id"]) == {*first["id"], *second["id"][:8]}
    assert run("predict m.elk --coverage 0.95 --predictions out.csv") == 0
    out = read("out.csv").set_index("id")
    assert out["set"].tolist() == list(map(";".join, el.load("m.elk").predict_set(out.index, 0.95)))
    capsys.readouterr()
    assert run("explain m.elk 007") == 0
    assert f"Score for {out['label']['007']!r}" in capsys.readouterr().out


def test_the_report_is_whole_self_contained_and_escaped():
    assert run("fit --edges edges.csv --labels labels.csv --model m.elk --report report.html") == 0
    page, model = Page(Path("report.html").read_text(encoding="utf-8")), el.load("m.elk")
    assert "circle" in page.tags and not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"} and "<span" not in page.text
    expected = [
        HOSTILE,
        "Read edges.csv: 90 nodes",
        f"{model.best_score_:.3f}",
        f"({model.score_interval_[0]:.3f} to",
        "From 20 labels to 40",
    ]
    assert [each for each in [*expected, model.suggest(1)["id"][0]] if each not in page.text] == []
    assert f"{model.constant_score_:.3f}" in Page(model._repr_mimebundle_()["text/html"]).text
    assert "EmbeddingClassifierCV" in el.EmbeddingClassifierCV(None)._repr_html_()


@pytest.mark.parametrize(
    "outputs",
    [
        "--regression --label-column a",
        "--regression --label-column a --label-column b",
        "--label-column a --label-column b",
    ],
)
def test_values_and_several_outputs(truth, outputs):
    pd.DataFrame({"a": truth == HOSTILE, "b": truth != HOSTILE})[:40].astype(int).to_csv("y.csv")
    assert run(f"fit --edges edges.csv --labels y.csv {outputs} --model m.elk --report report.html") == 0
    assert run("predict m.elk --coverage 0.8 --reasons 2 --predictions out.csv") == 0
    assert set(read("out.csv")["reason_1"]) == {"links"} and run("explain m.elk 050") == 0
    assert run("suggest m.elk --out next.csv") == run("audit m.elk --out audit.csv") == 0
    several = outputs.endswith("b")
    assert list(read("next.csv"))[1:-1] == (["a", "b"] if several else ["label"])
    assert ("set" if "regression" not in outputs else "high_b" if several else "high") in read("out.csv")
    filled = read("next.csv").replace("", "1")
    filled.to_csv("next.csv", index=False)
    assert run(f"fit --edges edges.csv --labels y.csv --labels next.csv {outputs} --model m.elk") == 0
    assert len(el.load("m.elk").audit()) == 60


def test_texts_go_by_their_ids(capsys):
    tickets = read(str(EXAMPLE / "tickets.csv")).set_index("id")
    tickets.to_csv("tickets.csv")
    assert run("suggest --texts tickets.csv --count 3 --out first.csv") == 0
    assert run("fit --texts tickets.csv --label-column label --model m.elk --report report.html") == 0
    assert run("suggest m.elk --count 2 --out next.csv") == 0
    for found in map(read, ("first.csv", "next.csv")):
        assert found["text"].tolist() == tickets["text"][found["id"]].tolist()
    assert not tickets["label"][found["id"]].any()
    assert run("explain m.elk t02") == run("explain m.elk --text password") == 0
    assert capsys.readouterr().out.count("By word") == 2


def test_refusals(capsys):
    graph = el.read_graph("edges.csv")
    el.save(el.EmbeddingRegressor(el.Laplacian(graph)).fit(["000", "001"], [0, 1]), "fixed.elk")
    el.save(
        el.EmbeddingRegressorCV(graph).fit(graph.ids[:30], [int(each) % 2 for each in graph.ids[:30]]),
        "m.elk",
    )
    for line, message in {
        "suggest --out x.csv": "either a model",
        "suggest m.elk --labels labels.csv --out x.csv": "el-keras update",
        "suggest m.elk --count 0 --out x.csv": "--count",
        "suggest m.elk --out labels.csv": "may hold your labels",
        "audit m.elk --out m.elk": "would overwrite",
        "audit fixed.elk --out x.csv": "ends in CV",
        "explain m.elk 7": "no id '7'",
        "explain m.elk --text hello": "texts alone",
        "predict fixed.elk --coverage 0.9 --predictions x.csv": "ends in CV",
        "predict m.elk --coverage 90 --predictions x.csv": "between 0 and 1",
        "predict m.elk --coverage 0.99 --predictions x.csv": "too few labels",
        "fit --edges edges.csv --labels labels.csv --report x.csv": ".html",
    }.items():
        assert run(line) == 2 and message in capsys.readouterr().err, line
    assert not Path("x.csv").exists()
