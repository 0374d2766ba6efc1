"""A day's work from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main

TEAMS = np.array(["ash", "elm", "oak"])


def run(line):
    return main(line.split())


def read(name):
    return pd.read_csv(name, index_col="id")


@pytest.fixture(autouse=True)
def files(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people = world.table.assign(title=[f"Chapter {n % 5}" for n in range(600)]).rename_axis("id")
    for name, start, stop in (("old", 0, 200), ("new", 200, 260), ("all", 0, 260)):
        pd.DataFrame(world.edges(start, stop), columns=["source", "target"]).to_csv(
            f"{name}-e.csv", index=False
        )
        people[start:stop].to_csv(f"{name}-n.csv")
    labels = pd.Series(TEAMS[world.y], name="label").rename_axis("id")
    labels[:60].to_csv("first.csv")
    labels[[*range(60, 80), 210]].to_csv("second.csv")
    assert run(f"fit --edges {tmp_path}/old-e.csv --nodes old-n.csv --labels first.csv --model m.elk") == 0


def test_predict_gives_what_python_gives(world, capsys):
    edges = pd.concat(
        [pd.read_csv("new-e.csv", dtype=str), pd.DataFrame({"source": ["70"], "target": ["90"]})]
    )
    edges.to_csv("day.csv", index=False)
    nodes = read("all-n.csv")[180:].assign(a=lambda table: -table["a"])
    nodes.to_csv("day-n.csv")
    assert run("predict m.elk --edges day.csv --nodes day-n.csv --predictions p.csv --coverage 0.9") == 0
    found, later = read("p.csv"), el.load("m.elk").extend(edges, nodes.rename(index=str))
    ids = found.index.astype(str)
    np.testing.assert_allclose(found[["p_ash", "p_elm", "p_oak"]], later.predict_proba(ids), atol=1e-5)
    assert len(found) == 260 and found["set"].str.split(";").tolist() == later.predict_set(ids)
    nodes.drop(columns="b").to_csv("day-n.csv")
    assert run("predict m.elk --nodes day-n.csv --predictions p.csv") == 2
    assert "day-n.csv: The new data lacks the columns ['b']" in capsys.readouterr().err
    assert run("predict m.elk --nodes day-n.csv --predictions p.csv --allow-missing") == 0


def test_update_takes_sources_labels_or_both(world, capsys):
    assert run("update m.elk --labels second.csv --model few.elk") == 0
    assert len(el.load("few.elk").audit()) == 80
    line = "update m.elk --edges all-e.csv --nodes all-n.csv --labels second.csv --model n.elk"
    assert run(f"{line} --predictions p.csv") == 0
    assert "Updated: 81 of 260 items are labelled" in capsys.readouterr().out
    pd.testing.assert_series_equal(el.load("n.elk").shares_, el.load("m.elk").shares_)
    assert np.mean(read("p.csv")["label"].sort_index()[200:] == TEAMS[world.y[200:260]]) > 0.7
    assert run("update n.elk --nodes all-n.csv --full --model o.elk") == 0
    assert (
        "Kept 1 of the model's sources" in (said := capsys.readouterr().out) and "Fitted in full: 81" in said
    )
    for line in ("update m.elk --model x.elk", "update m.elk --labels second.csv --model m.elk"):
        assert run(line) == 2


def test_a_model_of_python_keeps_the_types_of_its_ids_and_labels(world):
    el.save(world.fit(60, 200), "python.elk")
    pd.Series(world.y, name="label").rename_axis("id")[200:220].to_csv("numbers.csv")
    assert (
        run("update python.elk --edges all-e.csv --nodes all-n.csv --labels numbers.csv --model n.elk") == 0
    )
    later = el.load("n.elk")
    assert later.classes_.tolist() == [0, 1, 2] and len(later.audit()) == 80 and 7 in later.ids_


def test_predict_and_update_from_a_newer_database():
    random = np.random.default_rng(0)
    orders = pd.DataFrame({"buyer_id": random.integers(150, size=1200), "amount": random.normal(size=1200)})
    orders["amount"] += 3 * (orders["buyer_id"] % 2)
    for name, size, labels in (("may", 100, 50), ("june", 150, 70)):
        Path(name).mkdir()
        kinds = [["low", "high"][n % 2] if n < labels else "" for n in range(size)]
        pd.DataFrame({"buyer_id": range(size), "kind": kinds}).to_csv(f"{name}/buyers.csv", index=False)
        orders[orders["buyer_id"] < size].to_csv(f"{name}/orders.csv", index=False)
    assert run("fit --tables may --items buyers --label-column kind --model t.elk") == 0
    assert run("predict t.elk --tables june --predictions p.csv") == 0
    assert np.mean(read("p.csv")["label"][100:] == ["low", "high"] * 25) > 0.95
    assert run("update t.elk --tables june --label-column kind --model u.elk") == 0
    assert len(el.load("u.elk").audit()) == 70


def test_suggest_among_some_ids():
    Path("some.txt").write_text("5\n100\n101\n102\n")
    for source in ("m.elk", "--edges old-e.csv --labels first.csv"):
        assert run(f"suggest {source} --among some.txt --out next.csv") == 0
        assert set(read("next.csv").index) == {100, 101, 102}


def test_no_command_overwrites_labels(capsys):
    assert run("audit m.elk --out doubts.csv") == run("audit m.elk --out doubts.csv") == 0
    doubts = read("doubts.csv")
    doubts.assign(label=doubts["suggested"]).to_csv("doubts.csv")
    Path("labels.txt").write_text(Path("second.csv").read_text())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line in (
        "audit m.elk --out doubts.csv",
        "audit m.elk --out first.csv",
        "predict m.elk --predictions second.csv",
        "fit --edges old-e.csv --labels first.csv --predictions doubts.csv",
        "update m.elk --labels first.csv --model labels.txt",
        "export m.elk --format word2vec --out labels.txt",
    ):
        assert run(line) == 2 and "may hold your labels" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    for line in (
        "predict m.elk --coverage 0.9 --predictions p.xlsx",
        *(f"export m.elk --format {form} --out v.{form}" for form in ("word2vec", "tsv", "npz")),
    ):
        assert run(line) == run(line) == 0


def test_a_report_names_files_and_shows_titles(tmp_path):
    assert run(f"update m.elk --nodes {tmp_path}/old-n.csv --report r.html") == 0
    page = Path("r.html").read_text()
    assert "Read old-n.csv" in page and tmp_path.name not in page and "<td>Chapter" in page


def test_update_a_text_model(world):
    texts = pd.Series(
        [f"some notes on the {team} of row {n}" for n, team in enumerate(TEAMS[world.y])], name="text"
    )
    texts.rename_axis("id")[:100].to_csv("t.csv")
    assert run("fit --texts t.csv --labels first.csv --model t.elk") == 0
    texts.rename_axis("id")[10:220].to_csv("t.csv")
    assert run("update t.elk --texts t.csv --labels second.csv --model u.elk --predictions p.csv") == 0
    assert len(el.load("u.elk").audit()) == 71 and read("p.csv")["label"].tolist() == list(
        TEAMS[world.y[10:220]]
    )
