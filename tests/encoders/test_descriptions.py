"""The classes' names and descriptions in the prior mean, and a start from no labels."""

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main
from el_keras.io.descriptions import read_descriptions
from el_keras.io.files import InputFile
from el_keras.learn import weights
from el_keras.learn.prior_mean import class_texts

pytestmark = pytest.mark.filterwarnings("ignore:No class has two labels", "ignore:The model does no better")
MEAN = "likeness to the classes"
DESCRIBED = {"w": "weather storm rain", "t": "travel train hotel", "m": "money card fee"}


def initials(labels):
    return np.array([label[0] for label in labels])


@pytest.mark.parametrize(
    ("classes", "descriptions", "texts"),
    [
        (["card_lost", "topUpFailed", "天气"], None, ["card lost", "top Up Failed", "天气"]),
        (["A", "b2", 3, True], None, [""] * 4),
        (["class 1", "class 2"], None, ["", ""]),
        (["spam", 2], {2: "a greeting"}, ["spam", "a greeting"]),
        (["spam", "ham"], False, ["", ""]),
    ],
)
def test_a_name_counts_where_it_is_words(classes, descriptions, texts):
    assert class_texts(classes, descriptions) == texts


def test_names_help_a_few_labels(messages, by_subject):
    def accuracy(seed, descriptions):
        texts, labels = messages(seed=seed)
        model = el.TextEmbeddingClassifier(encoder=by_subject, descriptions=descriptions)
        return model.fit(texts[:3], labels[:3], unlabelled=texts[3:100]).score(texts[100:], labels[100:])

    named, plain = (np.mean([accuracy(seed, each) for seed in range(4)]) for each in (None, False))
    assert named > plain + 0.02


def test_labels_overrule_wrong_descriptions(messages, by_subject):
    texts, labels = messages()
    wrong = {"weather": "money", "money": "travel", "travel": "weather"}
    right, misled, plain = (
        el.TextEmbeddingClassifier(encoder=by_subject, descriptions=each).fit(texts[:45], labels[:45])
        for each in (None, wrong, False)
    )
    assert right.additions_[MEAN] > 0.3 and misled.additions_.get(MEAN, 0) < 0.05
    assert misled.score(texts[45:], labels[45:]) >= plain.score(texts[45:], labels[45:]) - 0.01


@pytest.mark.parametrize("cv", [None, 3])
def test_a_held_out_label_has_no_say_in_the_weight_that_scores_it(messages, by_subject, monkeypatch, cv):
    asked, factor = [], weights.mean_factor
    monkeypatch.setattr(
        weights,
        "mean_factor",
        lambda mean, known, *rest: asked.append(set(known.rows)) or factor(mean, known, *rest),
    )
    texts, labels = messages(30)
    model = el.TextEmbeddingClassifier(encoder=by_subject, cv=cv).fit(texts, labels)
    held = [set(range(30)) - rows for rows in asked]
    assert len(held) == (cv or 5) and sorted(row for rows in held for row in rows) == list(range(30))
    assert (
        np.concatenate([sorted(rows) for rows in held]).tolist() == model._model.held_out.positions.tolist()
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_scores_are_a_gaussian_process_around_the_mean(messages, by_subject, classes):
    texts, labels = messages(60)
    kept = np.flatnonzero(np.arange(60) % 3 < classes)
    texts, labels = [texts[row] for row in kept], labels[kept]
    model = el.EmbeddingClassifierCV(el.Texts(texts, encoder=by_subject, count_ratios=False))
    size, rows = 24, np.arange(len(texts))
    model.fit(range(size), labels[:size])
    assert list(model.additions_) == [MEAN]

    vectors, names = (
        x / np.linalg.norm(x, axis=1)[:, None] for x in map(by_subject.encode, (texts, model.classes_))
    )
    likeness = (vectors - vectors.mean(axis=0)) @ (names - names.mean(axis=0)).T
    odds = np.exp(likeness / likeness.std())
    mean = model._model.predictor.named_terms[0].weight * 2 * odds / odds.sum(axis=1, keepdims=True)
    block = model.loss_.prior.block(rows, rows[:size]) + 1e6
    targets = 2.0 * (labels[:size, None] == model.classes_) - 1 - mean[:size]
    expected = mean + block @ np.linalg.solve(block[:size] + model.strength_ / 2 * np.eye(size), targets)
    scores = model.decision_function(rows).reshape(len(rows), -1)
    assert (
        np.ptp(scores - expected[:, -scores.shape[1] :], axis=0).max() < 1e-3
    )  # the threshold is a constant


def test_it_serves_beside_links_and_for_new_items(tmp_path, messages, by_subject, communities):
    (texts, labels), (graph, _) = messages(), communities(120, 3)
    table = pd.DataFrame({"note": texts})
    source = el.Features(table[:120], text="note", encoder=by_subject, descriptions=DESCRIBED)
    known = [row for row in range(6) if row % 3]
    model = el.EmbeddingClassifierCV([graph, source]).fit(known, initials(labels[known]))
    assert model.classes_.tolist() == ["m", "t", "w"]  # no label is of the weather
    assert np.mean(model.predict(range(0, 120, 3)) == "w") > 0.7
    by_source = model.explain(30).sources.set_index("source")["contribution"]
    assert by_source[f"({MEAN})"] > 0.1 and "(approximation)" not in by_source
    el.save(model, tmp_path / "model.elk")
    new = [
        each.extend(features=table[120:])
        for each in (model, el.load(tmp_path / "model.elk", encoder=by_subject))
    ]
    np.testing.assert_array_equal(*(each.decision_function(range(120, 150)) for each in new))
    assert new[1].score(range(120, 150), initials(labels[120:])) > 0.7
    by_source = new[1].explain(123).sources.set_index("source")["contribution"]
    assert by_source[f"({MEAN})"] > 0.1 and "(approximation)" not in by_source


def test_an_update_keeps_the_mean(messages, by_subject):
    texts, labels = messages()
    earlier, later = (el.Texts(texts[:size], encoder=by_subject) for size in (120, 150))
    model = el.EmbeddingClassifierCV(earlier).fit(range(24), labels[:24])
    updated = model.update(later, range(24, 27), labels[24:27])
    assert (
        updated.shares_.to_dict() == pytest.approx(model.shares_.to_dict())
        and updated.additions_[MEAN] == model.additions_[MEAN] > 0
    )
    assert updated.score(range(120, 150), labels[120:]) > 0.8


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("classes", ["wt", "wtm"])
def test_a_text_model_starts_without_labels(tmp_path, messages, by_subject, count, classes):
    texts, labels = messages()
    kept = np.flatnonzero(np.isin(initials(labels), list(classes)))
    texts, labels = [texts[row] for row in kept], initials(labels[kept])
    model = el.TextEmbeddingClassifier(encoder=by_subject, descriptions={c: DESCRIBED[c] for c in classes})
    with pytest.warns(UserWarning, match="rests on the descriptions"):
        model.fit(texts[:count], list(labels[:count]), unlabelled=texts[count:70])
    el.save(model, tmp_path / "model.elk")
    loaded = el.load(tmp_path / "model.elk", encoder=by_subject)
    np.testing.assert_array_equal(loaded.predict_proba(texts), model.predict_proba(texts))
    assert loaded.score(texts[70:], labels[70:]) > 0.8 and np.isnan(loaded.best_score_)
    sureness = loaded.predict_proba(texts[:70]).max(axis=1)
    assert sureness[loaded.suggest(9)["id"]].mean() < sureness.mean() and len(loaded.audit()) == count
    assert all(len(each) == len(classes) for each in loaded.predict_set(texts[:3]))
    for text in (texts[5], "storm and frost"):
        found = loaded.explain(text)
        by_source = found.sources.set_index("source")["contribution"]
        assert f"({MEAN})" in by_source and found.baseline + by_source.sum() == pytest.approx(found.score)
    assert "(words that no fitted text has)" not in loaded.explain(texts[5]).sources["source"].tolist()


def test_the_first_labels_update_a_model_of_descriptions(messages, by_subject):
    texts, labels = messages()
    model = el.TextEmbeddingClassifier(encoder=by_subject, descriptions=DESCRIBED)
    with pytest.warns(UserWarning, match="descriptions|full fit"):
        later = model.fit([], [], unlabelled=texts[:100]).update(X=texts[:15], y=initials(labels[:15]))
    assert later.best_score_ > 0.7 and later.score(texts[100:], initials(labels[100:])) > 0.85


def test_a_new_text_is_scored_as_a_fitted_one(messages, by_subject):
    texts, labels = messages(40)
    model = el.TextEmbeddingClassifier(encoder=by_subject).fit(texts[:24], labels[:24], unlabelled=texts[24:])
    assert MEAN in model.additions_
    np.testing.assert_allclose(
        model.decision_function([text + " " for text in texts[24:]]),
        model.decision_function(texts[24:]),
        atol=1e-4,
    )


def test_several_labels_are_described_by_their_columns(messages, by_subject):
    texts, labels = messages()
    y = (labels[:, None] == ["money", "travel"]).astype(int)
    model = el.TextEmbeddingClassifier(encoder=by_subject, descriptions={0: "money", 1: "travel"})
    assert model.fit(texts[:18], y[:18]).additions_[MEAN] > 0.2 and model.score(texts[18:], y[18:]) > 0.7


@pytest.mark.parametrize(
    ("descriptions", "count", "message"),
    [
        (["money"], 9, "must be a dict"),
        ({"money": " "}, 9, "must be some text"),
        ({"Money": "cash"}, 9, "write them alike"),
        ({0: "cash", 1: "rain"}, 9, "the labels' classes are"),
        ({"money": "cash"}, 0, "no labelled sample"),
        ({"money": "cash", "travel": "cash"}, 0, "descriptions must differ"),
    ],
)
def test_bad_descriptions_are_refused(messages, by_subject, descriptions, count, message):
    texts, labels = messages(30)
    model = el.TextEmbeddingClassifier(encoder=by_subject, descriptions=descriptions)
    with pytest.raises(ValueError, match=message):
        model.fit(texts[:count], labels[:count], unlabelled=texts[count:])


def test_descriptions_need_an_encoder_and_classes(by_subject):
    with pytest.raises(ValueError, match="give one as encoder"):
        el.Texts(["rain"], descriptions=DESCRIBED)
    source = el.Texts(["rain", "fee", "hotel"], encoder=by_subject, descriptions=DESCRIBED)
    with pytest.raises(ValueError, match="a regressor has none"):
        el.EmbeddingRegressorCV(source).fit([0, 1], [0.0, 1.0])


@pytest.mark.parametrize(
    "content",
    [
        "definition,asks what a word means\nplace,\n",
        "Our classes\n\nclass;remark;description\ndefinition;new;asks what a word means\nplace;;\n",
        "description,label\nasks what a word means,definition\n,place\n",
    ],
)
def test_a_file_of_descriptions_is_read_by_its_header_if_it_has_one(tmp_path, content):
    (path := tmp_path / "classes.csv").write_text(content)
    assert read_descriptions(InputFile(path)) == {"definition": "asks what a word means", "place": "place"}
    path.write_text("label,description\nplace,a town, or a land\ntime,a date\n")
    with pytest.raises(ValueError, match="[Qq]uote a description"):
        read_descriptions(InputFile(path))


@pytest.mark.parametrize("header", ["", "label,description\n"])
def test_the_command_goes_from_descriptions_to_labels(
    tmp_path, monkeypatch, capsys, layered, messages, header
):
    monkeypatch.chdir(tmp_path)
    layered(tmp_path / "one"), layered(tmp_path / "two", seed=1)
    texts, labels = messages(90)
    truth = pd.Series(initials(labels), [f"n{row}" for row in range(90)])
    pd.DataFrame({"id": truth.index, "text": texts}).to_csv("texts.csv", index=False)
    (tmp_path / "classes.csv").write_text(header + "".join(f"{k},{v}\n" for k, v in DESCRIBED.items()))

    def run(line, code=0):
        assert main(line.split()) == code, capsys.readouterr().err

    def accuracy():
        found = pd.read_csv("out.csv", index_col="id")["label"]
        return np.mean(found == truth[found.index])

    fit = "fit --texts texts.csv --descriptions classes.csv --model m.elk --predictions out.csv"
    run(fit, 2)
    fit += " --encoder one --encoder two"
    run(fit + (" --report report.html" if header else ""))
    assert accuracy() > 0.8
    run("explain m.elk n3")
    assert MEAN in capsys.readouterr().out.rpartition("By source")[2]
    run("suggest m.elk --count 12 --out round.csv")
    asked = pd.read_csv("round.csv")
    asked.assign(label=truth[asked["id"]].to_numpy()).to_csv("round.csv", index=False)
    pd.DataFrame({"id": truth.index, "size": np.sin(np.arange(90))}).to_csv("nodes.csv", index=False)
    run(fit + " --labels round.csv" + (" --nodes nodes.csv" if header else ""))
    assert accuracy() > 0.8 and MEAN in capsys.readouterr().out
    if not header:
        (tmp_path / "two").rename("moved")
        run("predict m.elk --texts texts.csv --encoder one --encoder moved --predictions out.csv")
        assert accuracy() > 0.8
