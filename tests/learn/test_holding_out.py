"""No label reaches its own held-out score, and groups or times decide what is held out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import el_keras as el
from el_keras.cli import main
from el_keras.learn import select

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better")


def held_out_scores(monkeypatch, fit):
    """Those of the learned mixture and of each addition, by sample, and whether each sample judges."""
    found, options = {}, select._further

    def spy(trials, base, parts):
        made, labels = options(trials, base, parts), trials.folds
        for name, scores in [
            ("fit", base.scores),
            *((each.name, each.scores) for each in made[1]),
        ]:
            found[name] = dict(zip(labels.held[labels.judged], scores[labels.judged], strict=True))
        return made

    monkeypatch.setattr(select, "_further", spy)
    fit()
    monkeypatch.setattr(select, "_further", options)
    return found


@pytest.mark.parametrize(
    ("changes", "arguments"),
    [
        ({}, {}),
        ({}, {"groups": np.arange(45) // 3}),
        ({}, {"time": np.arange(45)}),
        ({"most_nested": 40, "most_choosing": 18}, {}),
    ],
    ids=["item", "group", "time", "set aside"],
)
def test_a_label_does_not_move_its_own_held_out_score(changes, arguments, communities, defaults, monkeypatch):
    defaults(**changes)
    graph, group = communities(200, inside=0.08, between=0.02)
    table, y = (
        np.random.default_rng(0).normal(size=(200, 3)) + group[:, None] / 2,
        group[:45] * (np.arange(45) % 5 > 0),
    )
    model = el.EmbeddingClassifierCV([graph, el.Features(table)])
    before = held_out_scores(monkeypatch, lambda: model.fit(range(45), y, **arguments))
    sample = sorted(before["fit"])[len(before["fit"]) // 2]
    # With it go the labels of its group, or all later ones.
    changed = np.arange(45) >= sample if "time" in arguments else np.arange(45) == sample
    changed |= arguments.get("groups", np.arange(45)) == arguments.get("groups", np.arange(45))[sample]
    after = held_out_scores(monkeypatch, lambda: model.fit(range(45), y ^ changed, **arguments))
    other = held_out_scores(monkeypatch, lambda: model.fit(range(45), y ^ (np.arange(45) == 1), **arguments))
    assert set(before) == ({"fit"} if changes else {"fit", "self-training"})
    for name in before:
        np.testing.assert_allclose(after[name][sample], before[name][sample], atol=1e-4)
        assert abs(other[name][sample] - before[name][sample]) > 1e-3


def visits(seed=0):
    """Four visits of each of 100 patients, whose label is a coin flip."""
    random = np.random.default_rng(seed)
    patient = np.arange(400) // 4
    table = pd.DataFrame(
        random.normal(size=(100, 6))[patient] + random.normal(size=(400, 6)) / 10
    ).add_prefix("x")
    return table, random.integers(2, size=100)[patient], patient


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(4)])
def test_groups_alone_decide(cv):
    table, y, patient = visits()
    model = el.EmbeddingClassifierCV(el.Features(table), cv=cv)
    assert model.fit(range(240), y[:240], groups=[f"p{each}" for each in patient[:240]]).best_score_ < 0.66
    assert model.held_out_by_ == "group" and model.held_out_column_ is None
    assert model.score_interval_[0] < model.score(range(240, 400), y[240:]) < model.score_interval_[1]
    assert (
        np.mean(
            [label in each for label, each in zip(y[240:], model.predict_set(range(240, 400)), strict=True)]
        )
        > 0.8
    )


def test_a_splitter_that_divides_the_groups_is_not_said_to_keep_them():
    table, y, patient = visits()
    model = el.EmbeddingClassifierCV(el.Features(table), cv=KFold(3, shuffle=True, random_state=0))
    with pytest.warns(UserWarning, match="do not hold out by group|groups parameter is ignored"):
        model.fit(range(240), y[:240], groups=patient[:240])
    assert model.held_out_by_ == "item" and model.best_score_ > 0.85


@pytest.mark.parametrize("kind", [str, int])
def test_unlabelled_items_of_other_groups_are_noticed_and_those_of_the_same_are_not(kind):
    table, y, patient = visits()
    model = el.EmbeddingClassifierCV(el.Features(table.assign(who=(patient * 37 % 101).astype(kind))))
    with pytest.warns(UserWarning, match="By 'who'.* held out by group"):
        model.fit(range(240), y[:240])
    assert (model.held_out_by_, model.held_out_column_) == ("group", "who") and model.best_score_ < 0.66
    rows = np.random.default_rng(1).permutation(400)[:240]
    assert model.fit(rows, y[rows]).held_out_by_ == "item" and model.best_score_ > 0.85


def test_components_without_labels_count_as_other_groups():
    ring = [(5 * part + step, 5 * part + (step + 1) % 5) for part in range(40) for step in range(5)]
    y = np.random.default_rng(0).integers(2, size=40).repeat(5)
    with pytest.warns(UserWarning, match="components"):
        model = el.EmbeddingClassifierCV(el.Graph.from_edges(ring)).fit(range(100), y[:100])
    assert model.held_out_by_ == "group" and model.best_score_ < 0.75


def campaigns(size=480):
    """Each campaign lasts six days, and has a risk of its own."""
    random = np.random.default_rng(0)
    campaign = np.arange(size) // 6
    y = 1 * (random.random(size) < random.choice([0.05, 0.9], size)[campaign])
    days = pd.date_range("2023-05-01", periods=size)
    return pd.DataFrame({"campaign": campaign.astype(str), "size": random.random(size), "opened": days}), y


@pytest.mark.parametrize("form", ["date", "text", "year", "argument", "splitter"])
def test_later_items_are_scored_from_earlier_ones(form):
    table, y = campaigns()
    days, arguments = table["opened"], {}
    if form == "text":
        table["opened"] = days.dt.strftime("%Y-%m-%d")
    elif form == "year":
        table = table.drop(columns="opened").assign(fiscalYear=1980 + np.arange(480) // 12)
    elif form != "date":
        table, arguments = table.drop(columns="opened"), {"time": days[:330]}
    cv = TimeSeriesSplit(4) if form == "splitter" else None
    with pytest.warns(UserWarning):
        model = el.EmbeddingClassifierCV(el.Features(table), "roc_auc", cv=cv).fit(
            range(330), y[:330], **arguments
        )
    assert model.held_out_by_ == "time" and np.isnan(model.later_score_)
    low, high = model.score_interval_
    assert (
        model.best_score_ < 0.7
        and low < roc_auc_score(y[330:], model.decision_function(range(330, 480))) < high
    )


def test_a_date_with_no_unlabelled_item_gives_both_scores_and_among_random_labels_one():
    table, y = campaigns(300)
    model = el.EmbeddingClassifierCV(el.Features(table), "roc_auc").fit(range(300), y)
    assert model.held_out_by_ == "item" and model.best_score_ > 0.8 > 0.7 > model.later_score_
    rows = np.random.default_rng(0).permutation(300)[:200]
    assert model.fit(rows, y[rows]).held_out_by_ == "item" and np.isnan(model.later_score_)


def test_texts_take_groups_and_times():
    random = np.random.default_rng(0)
    author = np.arange(120) // 4
    texts = [f"signed by author{each} " + " ".join(random.choice(list("abcdefgh"), 3)) for each in author]
    y, model = random.integers(2, size=30)[author], el.TextEmbeddingClassifier()
    assert model.fit(texts, y).best_score_ > 0.9
    for name, by in (("groups", "group"), ("time", "time")):
        with pytest.warns(UserWarning, match="no better"):
            model.fit(texts, y, **{name: author})
        assert model.best_score_ <= model.constant_score_ + 0.05 and model.held_out_by_ == by


@pytest.mark.parametrize("arguments", [{"groups": np.arange(40) % 2}, {"time": np.arange(40) // 20}])
def test_two_groups_or_two_times_are_enough(arguments):
    table = np.random.default_rng(0).normal(size=(60, 2))
    model = el.EmbeddingRegressorCV(el.Features(table)).fit(range(40), table[:40, 0], **arguments)
    assert model.best_score_ > 0.8 and model.score_interval_[0] <= model.best_score_
    assert np.isfinite(model.predict_set([50])).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": range(20), "time": range(20)}, "not both"),
        ({"groups": range(19)}, "each of the 20 samples"),
        ({"time": "day"}, "each of the 20 samples"),
        ({"groups": ["a"] * 20}, "same group"),
        ({"time": [None, *range(19)]}, "missing for sample number 0"),
        ({"time": ["spring", "autumn"] * 10}, "numbers, dates or texts"),
    ],
)
def test_bad_groups_and_times_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        el.EmbeddingClassifierCV(el.Features(np.arange(20.0)[:, None])).fit(
            range(20), [0, 1] * 10, **arguments
        )


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Writes the tables, runs `fit` with the words, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(words, **tables):
        for name, table in tables.items():
            table.to_csv(f"{name}.csv", index_label="id")
        status = main(["fit", "--predictions", "out.csv", *words.split()])
        return status, "".join(capsys.readouterr())

    return run


def figure(printed, after):
    return float(printed.split(after)[1].split()[0].rstrip(";,"))


def test_the_command_takes_groups_from_the_labels_file_and_scores_a_test_file(command):
    table, y, patient = visits()
    labels = pd.DataFrame({"outcome": y, "group": patient})
    words = "--nodes nodes.csv --labels labels.csv --group-column group"
    _, plain = command(words, nodes=table, labels=labels[:240])
    predictions = pd.read_csv("out.csv")
    test = labels[240:][["outcome"]].copy()
    test.iloc[0] = 7  # a class that the fit has not met
    status, printed = command(words + " --test-labels test.csv", test=test)
    assert status == 0 and "held out by group: 'group'" in printed
    assert figure(printed, "Cross-validated accuracy:") == figure(plain, "Cross-validated accuracy:") < 0.66
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), predictions)
    right = predictions["label"][240:] == test["outcome"]
    assert figure(printed, "Test accuracy:") == pytest.approx(right.mean(), abs=1e-4)
    for more, tables, message in [
        (
            " --test-labels test.csv",
            {"test": labels[230:][["outcome"]]},
            "10 items of test.csv also have a label",
        ),
        (" --test-labels labels.csv", {}, "also an input"),
        (" --time-column x0", {}, "not both"),
        ("s --label-column outcome", {}, "has a column 'groups'"),
        (
            "",
            {"labels": labels[:240].assign(group=[None, *patient[1:240]])},
            "empty for the labelled items '0'",
        ),
    ]:
        status, printed = command(words + more, **tables)
        assert status == 2 and message in printed


def test_the_command_prints_both_scores_for_a_date_or_one_for_the_flag(command):
    table, y = campaigns(300)
    words = "--nodes nodes.csv --label-column late --category-column campaign --scoring roc_auc"
    _, printed = command(words, nodes=table.assign(late=y))
    assert figure(printed, "Cross-validated roc_auc:") > 0.8 > 0.7 > figure(printed, "held out by time:")
    _, flagged = command(words + " --time-column opened")
    assert figure(flagged, "Cross-validated roc_auc:") == figure(printed, "held out by time:")
    assert command(words + " --time-column campaign --ignore-column size")[0] == 0
