import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from scipy import io, sparse

import el_keras as el
from el_keras.cli import main
from el_keras.commands import fit
from el_keras.evaluation.protocol import make_split

FIT = "fit --edges edges.csv --labels labels.csv --model model.elk --predictions out.csv"
NAMES = np.array([f"{number:03}" for number in range(90)])


def run(line):
    return main(line.split())


def table(name="out.csv"):
    return pd.read_csv(name, dtype={"id": str, "label": str}, keep_default_na=False).set_index("id")


@pytest.fixture(autouse=True)
def group(communities, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph, group = communities()
    links = graph.weights.tocoo()  # each edge both ways
    pd.DataFrame({"source": [*NAMES[links.row], "=far"], "target": [*NAMES[links.col], "away"]}).to_csv(
        "edges.csv", index=False
    )
    pd.DataFrame({"id": [*NAMES[:40], "7"], "label": [*(2 * group[:40] - 1), 1]}).to_csv(
        "labels.csv", index=False
    )
    return group


def test_fit_says_what_it_read_and_predicts_every_node(group, communities, capsys):
    assert run(FIT) == 0
    said, edges = capsys.readouterr(), communities()[0].n_edges
    assert f"92 nodes, {edges + 1} edges, undirected, {edges} duplicates merged" in said.out
    assert "40 labels matched, 1 unmatched" in said.out and "2 classes: '-1' (20), '1' (20)" in said.out
    assert "Chose " in said.out and "the constant prediction: 0.50" in said.out
    assert "warning: 2 of the 92 items" in said.err
    found = table()
    assert list(found.columns) == ["label", "score", "reachable", "labelled", "p_-1", "p_1"]
    assert (found.loc[NAMES, "label"].astype(int) == 2 * group - 1).mean() > 0.95
    assert ((found["score"] > 0) == (found["label"] == "1")).all()
    assert list(found.index[found["reachable"] == 0]) == ["'=far", "away"]
    assert found["labelled"].sum() == 40


@pytest.mark.parametrize("options", ["", "--loss lle --hidden-layers 16"])
def test_a_new_process_predicts_the_same_without_tensorflow(options, monkeypatch):
    monkeypatch.setattr("el_keras.estimators.network.DEFAULT_NETWORK_STEPS", 10)
    assert run(f"{FIT} {options}") == 0
    program = f"""
import contextlib, sys
from el_keras.cli import main
with contextlib.suppress(SystemExit):
    main(["fit", "--help"])
assert "numpy" not in sys.modules
assert main("predict model.elk --predictions again.csv".split()) == 0
assert main({FIT.replace("out.csv", "other.csv").split()}) == 0
assert not {{"tensorflow", "keras"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert Path("again.csv").read_text() == Path("out.csv").read_text()


def test_predict_some_ids_and_new_nodes():
    run(FIT)
    Path("new.csv").write_text("source,target\nlate,001\n003,late\nlost,lost2\n000,002\n")
    Path("ids.csv").write_text("late\n004\nlost\n")
    assert run("predict model.elk --edges new.csv --ids ids.csv --predictions some.csv") == 0
    assert list(table("some.csv")["reachable"].items()) == [("late", 1), ("004", 1), ("lost", 0)]
    assert list(table("some.csv")["label"][:2]) == ["1", "-1"]


def test_exports_open_in_gensim_numpy_and_as_the_projectors_files():
    run(FIT)
    model = el.load("model.elk")
    for form in ("word2vec", "tsv", "npz"):
        assert run(f"export model.elk --format {form} --out vectors.{form}") == 0
    vectors = KeyedVectors.load_word2vec_format("vectors.word2vec")
    assert vectors.index_to_key == np.load("vectors.npz")["ids"].tolist() == model.ids_
    assert Path("vectors.metadata.tsv").read_text().replace("'=", "=").splitlines() == model.ids_
    for found in (
        vectors.vectors,
        np.loadtxt("vectors.tsv", delimiter="\t"),
        np.load("vectors.npz")["embedding"],
    ):
        np.testing.assert_allclose(found, model.embedding_, rtol=1e-6)


def test_several_outputs_regression_and_vectors(group):
    pd.DataFrame({"id": NAMES, "odd": group, "even": 1 - group})[:40].to_csv("labels.csv", index=False)
    Path("vectors.txt").write_text(
        "".join(f"{name} {each} 1\n" for name, each in zip(NAMES, group, strict=True))
    )
    assert run(f"{FIT} --edges edges.csv --label-column odd --label-column even") == 0
    assert list(table().loc[["050", "051"], "label"]) == ["even", "odd"]
    assert run(f"{FIT} --vectors vectors.txt --label-column odd --regression") == 0
    np.testing.assert_allclose(table().loc[NAMES, "score"], group, atol=0.05)


def test_later_files_add_labels_and_a_blank_label_adds_none(capsys):
    pd.read_csv("labels.csv", dtype=str).rename(columns={"label": "side"}).to_csv("labels.csv", index=False)
    Path("asked.csv").write_text("id,reason,label\n050,far,\n")
    Path("more.txt").write_text("050:-1\n051:\n")
    line = f"{FIT} --labels asked.csv --labels more.txt --separator more.txt=: --label-column side"
    assert run(line) == 0
    assert table()["labelled"].sum() == 41
    Path("asked.csv").write_text("id,reason,label\n050,far,1\n")
    assert run(line) == 2
    assert "'050' is '1' in asked.csv and '-1' in more.txt" in capsys.readouterr().err


def test_amounts_are_not_taken_for_classes_and_many_words_are(capsys):
    pd.DataFrame({"id": NAMES, "price": np.arange(90) // 3 / 4}).to_csv("labels.csv", index=False)
    assert run(FIT) == 2
    assert "--regression" in capsys.readouterr().err
    pd.DataFrame({"source": NAMES[:25], "target": NAMES[25:50]}).to_csv("edges.csv", index=False)
    pd.DataFrame({"id": NAMES[:25], "label": np.char.add("kind", NAMES[:25])}).to_csv(
        "labels.csv", index=False
    )
    assert run(FIT) == 0
    assert list(table().loc[NAMES[25:50], "label"]) == list(np.char.add("kind", NAMES[:25]))


def test_one_pipe_gives_both_texts_and_labels():
    rows = "text,label\nlate parcel,post\nwrong bill,money\nlost parcel,\n"
    line = "-m el_keras.cli fit --texts - --labels - --predictions out.csv"
    subprocess.run([sys.executable, *line.split()], input=rows.encode(), check=True)
    assert table()["label"].to_dict() == {"0": "post", "1": "money", "2": "post"}


def test_texts():
    texts = [f"a {word}, really {number}" for number in range(15) for word in ("joy", "bore")]
    pd.DataFrame({"id": NAMES[:30], "text": texts}).to_csv("texts.csv", index=False)
    Path("lexicon.csv").write_text("word,label\njoy,good\ndelight,good\nbore,bad\n")
    assert run(FIT.replace("--edges edges.csv", "--texts texts.csv --lexicon lexicon.csv")) == 0
    Path("new").mkdir()
    Path("new/a.txt").write_text("What a bore!")
    Path("new/b.txt").write_text("")
    assert run("predict model.elk --texts new --predictions out.csv") == 0
    assert (table().loc["a.txt", "label"], list(table()["reachable"])) == ("1", [1, 0])


@pytest.mark.parametrize("classes", [2, 3])
def test_evaluate_writes_a_table_with_escaped_names(classes, communities):
    graph, group = communities(groups=classes, inside=0.4)
    sparse.save_npz("a_&|b.npz", graph.weights)
    pd.DataFrame({"id": range(90), "label": group}).to_csv("labels.csv", index=False)
    assert run("evaluate --edges a_&|b.npz --labels labels.csv --splits 2 --jobs 1 --out found") == 0
    errors = pd.read_csv("found/summary.csv", index_col="method")["error"]
    assert max(errors[["el-auto", "label-spreading", "spectral-logistic"]]) < 0.2 < errors["constant"]
    assert r"a\_\&\|b" in Path("found/table.md").read_text()
    assert r"a\_\&\textbar{}b" in Path("found/table.tex").read_text()
    assert Path("found/table.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("edges.csv", "absent.csv"), "absent.csv: No such file"),
        (FIT.replace("out.csv", "./labels.csv"), "would overwrite"),
        (FIT.replace("out.csv", "link.csv"), "would overwrite"),
        (FIT.replace("out.csv", "model.elk"), "would overwrite"),
        (FIT.replace("out.csv", "."), "it is a folder"),
        (FIT.replace("out.csv", "out.xls"), "as .xls"),
        (FIT.replace("model.elk", "model.gz"), "as .gz"),
        (f"{FIT} --no-header other.csv", "which is no input"),
        (f"{FIT} --id-column who --source-column who", "no column 'who'"),
        (f"{FIT} --scoring luck", "scoring must be"),
        (f"{FIT} --label-column colour", "no column 'colour'"),
        (f"{FIT} --lexicon labels.csv", "--lexicon needs texts"),
        (f"{FIT} --encoder some/name", "--encoder needs texts"),
        (f"{FIT} --nodes labels.csv --ignore-column colour", "has a column 'colour'"),
        ("fit --edges edges.csv --model m", "There are no labels"),
        ("fit --labels labels.csv --model m", "nothing to learn from"),
        ("predict edges.csv --predictions out.csv", "is not an el_keras model"),
        ("export model.elk --format npz --out model.elk", "would overwrite"),
        ("evaluate --edges edges.csv --labels labels.csv --out found --splits 0", "splits must be"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_changes_nothing(line, message, capsys):
    os.symlink("edges.csv", "link.csv")
    Path("model.elk").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_fit_leaves_both_earlier_outputs(monkeypatch):
    def interrupted(path, columns, name):
        path.write_text("half")
        raise KeyboardInterrupt

    Path("model.elk").write_text("earlier")
    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(fit, "write_table", interrupted)
    assert run(FIT) == 130
    assert Path("model.elk").read_text() == Path("out.csv").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 4


@pytest.mark.real_data("dblp.mat")
def test_dblp_with_default_options():
    content = io.loadmat(Path(os.environ["EL_KERAS_DATA"]) / "dblp.mat")
    links, labels = (
        sparse.coo_array(content["network"]),
        sparse.csr_array(content["group"]).toarray()[:, 0].astype(int),
    )
    split = make_split(len(labels), 0)
    known = np.r_[split.train, split.validation]
    pd.DataFrame({"source": links.row, "target": links.col}).to_csv("edges.csv", index=False)
    pd.DataFrame({"id": known, "label": labels[known]}).to_csv("labels.csv", index=False)
    assert run(FIT) == 0
    assert np.mean(table().loc[split.test.astype(str), "label"].astype(int) != labels[split.test]) <= 0.025
