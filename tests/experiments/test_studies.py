import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from el_keras_experiments.compare import network_tasks
from el_keras_experiments.datasets.graphs import Network
from el_keras_experiments.datasets.reviews import Reviews
from el_keras_experiments.publish import publish
from el_keras_experiments.rivals import reviews as review_methods
from el_keras_experiments.rivals.paper import PAPER_GRID, hinge_problem, paper_split
from el_keras_experiments.table2 import study as table2
from el_keras_experiments.table2.report import write_table2
from el_keras_experiments.table3.inputs import prepare_reviews
from el_keras_experiments.table3.protocol import Protocol
from el_keras_experiments.table3.report import write_table3
from el_keras_experiments.table3.study import Table3

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.evaluation.comparison import Comparison, Resources
from el_keras.evaluation.protocol import make_split
from el_keras.evaluation.runner import run_study
from el_keras.solvers import Settings, solve

FROM_TEST_LABELS = ["error", "auc", "error_with_intercept", "seconds"]
WORDS = [f"{side}{number}" for side in ("good", "bad") for number in range(10)]


@pytest.fixture(scope="module")
def reviews():
    """Sorted by label, as the real ones are. The first has no lexicon word."""
    random, targets = np.random.default_rng(0), np.repeat([-1.0, 1.0], 40)
    sides = random.random((80, 24)) < 0.5 - 0.3 * targets[:, None]
    texts = [" ".join(WORDS[word] for word in 10 * row + random.integers(10, size=24)) for row in sides]
    return Reviews(
        ["plot only", *texts[1:]], targets, frozenset(), frozenset(WORDS[:10]), frozenset(WORDS[10:])
    )


@pytest.fixture(scope="module")
def vectors():
    return np.random.default_rng(0).normal(size=(20, 6)) + np.repeat([1, -1], 10)[:, None]


@pytest.fixture
def small_table2(communities, monkeypatch):
    monkeypatch.setattr(table2, "MAX_STEPS", 200)
    graph, group = communities()
    return table2.Table2("table2", Network("Two communities", graph, group[:, None] == 1), 0, (5, 10))


@pytest.fixture(scope="module")
def small_table3(reviews, vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table3")
    (folder / "own.txt").write_text(
        "".join(
            f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS[1:], vectors[1:], strict=True)
        )
    )
    inputs = prepare_reviews(reviews, str(folder / "own.txt"), [3, 6], folder, jobs=1)
    protocol = Protocol(
        depths=(0, 2),
        units=8,
        max_steps=150,
        lambda2=(0.01, 1),
        word2vec_lambda2=(0.01,),
        random_linear_steps=8,
        random_steps=8,
        weight_decay=(0, 1),
        twin_steps=(8, 32, 64),
    )
    return Table3(inputs, reviews.targets, protocol)


def all_records(study):
    return pd.DataFrame([record for group in study.groups for record in study.run(0, group)])


def assert_same_choices(first, second):
    assert not np.allclose(first["auc"], second["auc"])
    pd.testing.assert_frame_equal(
        *(each.drop(columns=FROM_TEST_LABELS, errors="ignore") for each in (first, second))
    )


def shuffled_test_labels(targets):
    test, shuffled = make_split(len(targets), 0).test, targets.copy()
    shuffled[test] = np.random.default_rng(0).permutation(targets[test])
    return shuffled


@pytest.mark.parametrize("name", ["small_table2", "small_table3"])
def test_permuting_the_test_labels_changes_no_choice_and_no_prediction(name, request):
    study = request.getfixturevalue(name)
    other, scores = copy.copy(study), []
    other.targets = shuffled_test_labels(study.targets)

    def recorded(each):
        def fits(*arguments):
            for fit in type(each).fits(each, *arguments):
                scores.append(fit[-2])
                yield fit

        each = copy.copy(each)
        each.fits = fits
        return all_records(each)

    assert_same_choices(recorded(study), recorded(other))
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(*np.split(np.array(scores), 2))


@pytest.mark.parametrize("kind", ["graph", "texts"])
def test_every_compared_method_learns_and_none_sees_the_test_labels(kind, communities, reviews, vectors):
    if kind == "graph":
        (data, targets), table = communities(), {**network_tasks.METHODS, **network_tasks.ABLATIONS}
        del table["gcn"]  # it needs an extra, and has tests of its own
    else:
        data, targets = (
            review_methods.Corpus(replace(reviews, targets=np.zeros(0)), WORDS, vectors),
            reviews.targets,
        )
        table = {**review_methods.METHODS, **review_methods.ABLATIONS}
    resources = Resources(data)
    first, second = (
        all_records(Comparison(kind, resources, class_samples(np.arange(len(y)), y), table, {}))
        for y in (targets, shuffled_test_labels(targets))
    )
    assert_same_choices(first, second)
    assert first.loc[first["error"] > 0.2, "method"].tolist() == ["constant"]


@pytest.mark.parametrize("method", ["el-googlenews", "el-lle", "el-lle-random"])
def test_every_step_of_table_3_is_projected_by_the_callback(method, small_table3, monkeypatch):
    """The callback's steps are counted; without them the same row must come out otherwise."""
    from el_keras.nn.steps import ProximalStep

    study = Table3(small_table3.inputs, small_table3.targets, replace(small_table3.protocol, depths=(2,)))
    known, constrain, taken = paper_split(study.targets, 0)[0], ProximalStep._constrain, []
    monkeypatch.setattr(ProximalStep, "_constrain", lambda *given: taken.append(1) or constrain(*given))
    fits = list(study.fits(known, [method], 0))
    assert len(taken) >= sum(chosen["steps"] + chosen.get("transfer_steps", 0) for *_, chosen in fits) > 0
    monkeypatch.setattr(el.EmbeddingProjection, "_after_update", lambda self: None)
    monkeypatch.setattr(el.EmbeddingProjection, "_catch_up", lambda self: None)
    for fit, without in zip(fits, study.fits(known, [method], 0), strict=True):
        assert not np.allclose(fit[3], without[3])


def test_a_tuned_twin_has_as_many_penalties_to_choose_from_as_the_learner():
    assert len(Protocol().weight_decay) == len(Protocol().lambda2)


def test_a_tuned_twin_is_not_stopped_at_the_constant_prediction(small_table3):
    from el_keras_experiments.table3.learner import Learner

    impatient = replace(small_table3.protocol, weight_decay=(0.0,), twin_steps=(1, 500), patience=0)
    study = Table3(small_table3.inputs, small_table3.targets, impatient)
    features = 1 + 0.3 * study.targets[:, None]  # of one sign, so that the first step calls all alike
    fitted = Learner(study, paper_split(study.targets, 0)[0], 0).tuned_two_stage(features, 0)
    assert fitted.chosen["steps"] == 500


@pytest.mark.parametrize(
    ("kind", "lambda2", "excess"), [("lle", 0.03, 0.01), ("lae", 0.03, 0.01), ("lae", 1e-4, 0.05)]
)
def test_the_layer_comes_near_the_exact_optimum_of_table_2(kind, lambda2, excess, small_table2):
    from el_keras_experiments.table2.by_layer import solve_by_layer

    problem = hinge_problem(small_table2.losses[kind], paper_split(small_table2.targets, 0)[0])
    problem = replace(problem, lambda1=0.2, lambda2=lambda2)
    exact = solve(problem, "exact", Settings())
    found = solve_by_layer(problem, table2.LAYER_STAGES, table2.LAYER_STEPS)
    assert exact.objective < 0.9 and 1 - 1e-6 < found.objective / exact.objective < 1 + excess


@pytest.mark.parametrize(
    ("kind", "links", "product"),
    [
        ("lae", (0.1, 0.1), 9e-3),
        ("lae", (0.1, 0.1), 1e-2),
        ("lle", (0.25, 0.02), 5e-5),
        ("lle", (0.25, 0.02), 1e6),
    ],
)
def test_long_steps_of_the_layer_do_not_throw_beta_to_zero(kind, links, product, communities):
    """Too high a rate for beta does so where the graph says little, and where the penalties are weak."""
    from el_keras_experiments.table2.by_layer import solve_by_layer

    graph, group = communities(inside=links[0], between=links[1])
    study = table2.Table2("table2", Network("Two communities", graph, group[:, None] == 1), 0)
    problem = hinge_problem(study.losses[kind], paper_split(study.targets, 0)[0])
    problem = replace(problem, lambda1=0.1, lambda2=product / 0.1)
    found = solve_by_layer(problem, table2.LAYER_STAGES, table2.LAYER_STEPS)
    assert found.objective == pytest.approx(solve(problem, "exact", Settings()).objective, rel=0.02)


def test_the_61_pairs_cover_every_product_of_the_grid():
    products = {round(float(np.log10(a * b)), 6) for a, b in product(PAPER_GRID, repeat=2)}
    assert sorted(products) == pytest.approx(
        [np.log10(pair["lambda1"] * pair["lambda2"]) for pair in table2.grid_pairs()], abs=1e-6
    )


def test_table2_stands_beside_the_paper_and_a_partial_one_is_not_published(small_table2, tmp_path):
    folder = tmp_path / "table2"
    text = write_table2(folder, small_table2, run_study(small_table2, folder, 2, 1)).markdown()
    summary, records = (
        pd.read_csv(folder / "summary.csv", index_col=["method", "p"]),
        pd.read_csv(folder / "records.csv"),
    )
    errors = records.query("method == 'constant' and p == 5")["error"]
    assert summary.loc[("constant", 5), ["error", "se"]].tolist() == pytest.approx(
        [errors.mean(), errors.sem()]
    )
    assert summary.loc[("two-stage-lae", 10), ["paper_error", "paper_se"]].tolist() == [0.378, 0.013]
    assert "partial table: 2 of the 50" in text and "is the constant classifier's" not in text
    converged = records.query("method == 'el-gd-lle' and p == 5")["converged"].sum()
    assert f"el-gd-lle {converged} of 2," in text
    with pytest.raises(ValueError, match="no complete result"):
        list(publish(tmp_path, tmp_path / "docs"))


def test_table3_names_its_vectors_and_pairs_each_cell_with_its_twin(small_table3, tmp_path):
    run = run_study(small_table3, tmp_path, 2, 1)
    text, errors = (
        write_table3(tmp_path, run, 6).text(),
        run.records.groupby(["method", "p", "depth"])["error"].mean(),
    )
    assert "own.txt, which cover 19 of the 20 lexicon words" in " ".join(text.split())
    for twin in "two-stage-word2vec", "two-stage-word2vec-tuned":
        (line,) = (line for line in text.splitlines() if f"el-lle minus {twin} " in line)
        assert line.split("|")[3].strip().startswith(f"{errors['el-lle', 3, 0] - errors[twin, 3, 0]:+.3f}")
    assert errors["el-googlenews"].max() < 0.15


@pytest.mark.parametrize(
    ("method", "trained"),
    [("bag-of-words", []), ("el-lle", ["word2vec-3"]), ("two-stage-doc2vec", ["doc2vec-3", "doc2vec-6"])],
)
def test_some_rows_train_only_their_gensim_models_and_serve_the_whole_table(
    method, trained, small_table3, reviews, vectors, tmp_path
):
    lines = (f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS[1:], vectors[1:], strict=True))
    (tmp_path / "own.txt").write_text("".join(lines))
    inputs = prepare_reviews(reviews, str(tmp_path / "own.txt"), [3, 6], tmp_path / "cache", 1, [method])
    assert sorted(path.name.rsplit("-", 1)[0] for path in tmp_path.glob("cache/*")) == trained
    run_study(Table3(inputs, reviews.targets, small_table3.protocol), tmp_path, 1, 1, [method])
    assert run_study(small_table3, tmp_path, 1, 1, [method]).details["last_command"]["units_computed"] == 0
