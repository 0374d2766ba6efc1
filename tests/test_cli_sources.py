"""The command with attributes and texts, alone and beside links."""

import json
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main

IDS = [f"{number:03}" for number in range(60)]
TEAMS = np.array(["red", "blue"] * 30)
OUT = "--model m.elk --predictions out.csv"
PREDICT = "predict m.elk --predictions out.csv"


def run(line):
    assert main(line.split()) == 0
    return pd.read_csv("out.csv", dtype={"id": str}).set_index("id")


@pytest.fixture(autouse=True)
def people(communities, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, red = np.random.default_rng(0), TEAMS == "red"
    links = communities(60, inside=0.4)[0].weights.tocoo()
    edges = {"source": np.take(IDS, links.row), "target": np.take(IDS, links.col)}
    pd.DataFrame(edges).to_csv("edges.csv", index=False)
    people = pd.DataFrame(
        {
            "zip": np.where(red, "01000", "75001"),
            "member": IDS,
            "income": np.where(red, 1000.5, 3000.5) + random.integers(200, size=60),
            "team": np.where(np.arange(60) < 30, TEAMS, ""),
        }
    )
    people.to_csv("people.csv", sep=";", decimal=",", index=False)
    words = [f"{'fire and roses' if each else 'sea and sky'} {random.integers(99)}" for each in red]
    pd.DataFrame({"id": IDS, "text": words, "warmth": np.where(red, 9.5, 1.5)}).to_csv(
        "texts.csv", index=False
    )
    people[["member", "team"]].to_csv("labels.csv", index=False)
    return people


def test_links_and_attributes_and_new_items_by_either_or_both(capsys):
    found = run(f"fit --edges edges.csv --nodes people.csv --label-column team {OUT}")
    assert list(found.loc[IDS, "label"]) == list(TEAMS) and found["labelled"].sum() == 30
    assert "What counted: " in capsys.readouterr().out
    assert el.load("m.elk").graph_or_losses[1].columns == ["zip", "income"]
    Path("new.csv").write_text("member;zip;income;team\nrich;75001;3100,5;\nboth;01000;1100;\n")
    Path("links.csv").write_text(
        "source,target\nboth,000\n" + "".join(f"tied,{name}\n" for name in IDS[0:12:2])
    )
    found = run(f"{PREDICT} --nodes new.csv --edges links.csv")
    assert found["label"][60:].to_dict() == {"both": "red", "tied": "red", "rich": "blue"}


def test_a_column_means_in_predict_what_it_meant_in_fit():
    fitted = run(f"fit --nodes people.csv --id-column member --label-column team {OUT}")
    pd.testing.assert_frame_equal(run(f"{PREDICT} --nodes people.csv"), fitted)
    # Alone, 75001 would be a number and 3.100 three point one. The id 000 was a red item's.
    Path("new.csv").write_text("income;zip;member\n3.100;75001;000\n")
    expected = el.load("m.elk").extend(features=pd.DataFrame({"zip": "75001", "income": 3100.0}, ["new"]))
    found = run(f"{PREDICT} --nodes new.csv")
    assert found["label"].to_dict() == {"000": "blue"}
    assert found["score"].item() == pytest.approx(expected.decision_function(["new"])[0], abs=1e-6)


def test_tables_that_share_a_column_are_joined_unless_they_disagree(people, capsys):
    people[:40].to_csv("first.csv", index=False)
    people[20:].to_csv("second.csv", index=False)
    line = "fit --nodes first.csv --nodes second.csv --id-column member --labels labels.csv"
    line += f" --label-column team {OUT}"
    assert list(run(line).loc[IDS, "label"]) == list(TEAMS)
    assert el.load("m.elk").graph_or_losses[0].columns == ["zip", "income"]
    people[20:].assign(income=1).to_csv("second.csv", index=False)
    assert main(line.split()) == 2
    assert "disagree on the 'income' of '020'" in capsys.readouterr().err


def test_lists_of_features_keep_their_columns_and_rows_without_ids_are_new():
    Path("has.json").write_text(
        json.dumps({name: [team] + ["x"] * (name < "020") for name, team in zip(IDS, TEAMS, strict=True)})
    )
    run(f"fit --nodes has.json --labels labels.csv {OUT}")
    Path("new.json").write_text('{"p": ["red", "unseen"], "q": ["blue"]}')
    assert list(run(f"{PREDICT} --nodes new.json")["label"]) == ["red", "blue"]
    np.savez("all.npz", x=np.eye(2)[[0, 1] * 10], y=[0, 1] * 10)
    run(f"fit --nodes all.npz --labels all.npz {OUT}")
    np.save("new.npy", np.eye(2)[[1, 1, 0]])
    assert list(run(f"{PREDICT} --nodes new.npy")["label"]) == [1, 1, 0]


def test_graph_files_and_lists_in_cells_in_fit_and_predict():
    edges = pd.read_csv("edges.csv", dtype=str)
    network = nx.convert_node_labels_to_integers(nx.from_pandas_edgelist(edges), label_attribute="badge")
    nx.write_graphml(network, "net.graphml")
    pd.read_csv("labels.csv", dtype=str).set_axis(["id", "label"], axis=1).to_csv("labels.csv", index=False)
    assert list(
        run(f"fit --edges net.graphml --id-column badge --labels labels.csv {OUT}").loc[IDS, "label"]
    ) == list(TEAMS)
    vectors = [[float(team == "red"), 0.5] for team in TEAMS[:-1]] + [None]
    pd.DataFrame({"id": IDS, "v": vectors, "tags": [[team] for team in TEAMS]}).to_parquet("lists.parquet")
    run(f"fit --nodes lists.parquet --labels labels.csv {OUT}")
    Path("new.csv").write_text("id,v,tags\np,\"[1.0, 0.5]\",['red']\nq,,['blue']\n")
    assert list(run(f"{PREDICT} --nodes new.csv")["label"]) == ["red", "blue"]


def test_two_kinds_of_item_stay_apart_in_predict(capsys):
    visits = [(guest, guest % 2 + 2 * inn) for guest in range(20) for inn in range(3)]
    pd.DataFrame(visits, columns=["guest_id", "inn_id"]).to_csv("visits.csv", index=False)
    pd.DataFrame({"id": range(12), "label": TEAMS[:12]}).to_csv("labels.csv", index=False)
    line = f"fit --edges visits.csv --labels labels.csv {OUT}"
    assert main(line.split()) == 2 and "--bipartite" in capsys.readouterr().err
    assert run(f"{line} --bipartite").loc[["18", "19", "inn_id:3"], "label"].tolist() == [
        "red",
        "blue",
        "blue",
    ]
    Path("new.csv").write_text("guest_id,inn_id\n20,1\n")
    capsys.readouterr()
    assert run(f"{PREDICT} --edges new.csv").loc["20", "label"] == "blue"
    assert "'inn_id:1'" in capsys.readouterr().out


def test_texts_beside_links_or_for_regression_and_a_new_item_by_its_text_alone():
    Path("new.txt").write_text("roses on fire\nthe sky above the sea\n")
    run(f"fit --edges edges.csv --texts texts.csv --labels labels.csv {OUT}")
    assert list(run(f"{PREDICT} --texts new.txt")["label"]) == ["red", "blue"]
    run(f"fit --texts texts.csv --label-column warmth --regression {OUT}")
    warm, cold = run(f"{PREDICT} --texts new.txt")["score"]
    assert warm > 6.5 and cold < 5


@pytest.mark.parametrize("given", ["--texts texts.csv", "--nodes texts.csv --ignore-column warmth"])
def test_the_encoder_is_used(given, monkeypatch):
    seen = set()

    def encode(self, texts):
        seen.update(texts := list(texts))
        return np.array([[text.count("fire"), text.count("sea"), 1] for text in texts], dtype=np.float32)

    monkeypatch.setattr(el.TextEncoder, "encode", encode)
    found = run(f"fit {given} --labels labels.csv --encoder some/name --predictions out.csv")
    assert list(found["label"]) == list(TEAMS) and seen >= set(pd.read_csv("texts.csv")["text"])


def test_each_of_several_labels_is_learned_from_few_texts():
    Path("t.csv").write_text(
        "text,food,cost\ncold soup,1,0\ncold rice,1,0\nhigh price,0,1\nprice of soup,1,1\n"
    )
    found = run("fit --texts t.csv --label-column food --label-column cost --predictions out.csv")
    assert list(found["label"][1:3]) == ["food", "cost"]


def test_evaluate_with_attributes():
    line = "evaluate --edges edges.csv --nodes people.csv --label-column team --splits 1 --jobs 1 --out found"
    assert main([*line.split(), "--methods", "el-auto,attributes-logistic,constant"]) == 0
    errors = pd.read_csv("found/summary.csv", index_col="method")["error"]
    assert max(errors["el-auto"], errors["attributes-logistic"]) < errors["constant"]


def test_the_attributes_of_a_networkx_graph():
    club = nx.karate_club_graph()
    nx.set_node_attributes(club, {node: np.array([node, 1.0]) for node in club}, "place")
    features = el.Features.from_networkx(club, drop="club")
    assert (features.ids, features.columns) == (list(club), ["place[0]", "place[1]"])


OWN = """
import numpy as np
import el_keras as el

@el.register
class Parity(el.Prior):
    def block(self, rows, columns):
        odd = np.array([int(item) % 2 for item in self.ids])
        return 1.0 * (odd[rows, None] == odd[columns])

    def get_config(self):
        return {"ids": self.ids}
"""


def test_a_prior_of_ones_own_is_fitted_and_opened_by_the_command(monkeypatch, tmp_path, capsys):
    Path("parity_prior.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    pd.DataFrame({"id": IDS, "noise": np.random.default_rng(0).random(60)}).to_csv("noise.csv", index=False)
    fit = f"fit --nodes noise.csv --labels labels.csv {OUT} --prior"
    assert run(f"{fit} parity_prior:Parity").loc[IDS, "label"].tolist() == TEAMS.tolist()
    for name, message in [("absent:Parity", "Cannot import"), ("parity_prior", "must be MODULE:FUNCTION")]:
        assert main(f"{fit} {name}".split()) == 2
        assert message in capsys.readouterr().err
    monkeypatch.setattr("el_keras.persistence.custom._CLASSES", {})  # as in a new process
    monkeypatch.delitem(sys.modules, "parity_prior")
    assert main(PREDICT.split()) == 2
    assert "--import MODULE" in capsys.readouterr().err
    assert run(f"--import parity_prior {PREDICT}").loc[IDS, "label"].tolist() == TEAMS.tolist()
