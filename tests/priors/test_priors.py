import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import el_keras as el
from el_keras.backend.triangles import closed_paths
from el_keras.learn.plan import Plan
from el_keras.losses.quadratic import as_prior
from el_keras.persistence.values import Decoder, Encoder
from el_keras.priors.attributes import Columns
from el_keras.priors.base import Mapped, blocks_of, symmetric_block
from el_keras.priors.columns import TableEncoding
from el_keras.priors.diffusion import Diffusion, Filter, Walks
from el_keras.priors.kernels import Radial
from el_keras.priors.links import Links
from el_keras.priors.low_rank import LowRank
from el_keras.priors.mixture import PriorSum
from el_keras.sources.batch import Batch
from el_keras.sources.parts import Parts
from el_keras.sources.tables.scales import Scales

SIZE = 45
ALL = np.arange(SIZE)


def new_items(edges, features, known, _=None):
    batch = Batch(known).plus(edges, features)[0]
    return batch.new_items(batch.rows)


class Hashing:
    def encode(self, texts):
        return np.array([[text.count(letter) + 0.1 for letter in "abcdef"] for text in texts])


def sources(seed=0, size=SIZE):
    random = np.random.default_rng(seed)
    weights = random.random((size, size)) * (random.random((size, size)) < 0.1)
    weights[-1] = weights[:, -1] = 0
    table = pd.DataFrame(
        {
            "number": random.normal(size=size),
            "kind": random.choice(list("xyz"), size),
            "note": [" ".join(random.choice(["ab", "cad", "bee", "fad"], 3)) for _ in range(size)],
        }
    )
    counts = sparse.random_array((size, 40), density=0.2, rng=random)
    return [el.Graph(weights), el.Features(table, text="note", encoder=Hashing()), el.Features(counts)]


@pytest.fixture(scope="module")
def priors():
    graph, *tables = sources()
    found = {
        str(part.key): part.prior
        for part in Parts.of([graph, *tables], graph.item_set, Plan(len(graph), 5)).listed
    }
    radial, diffusion = found["attributes 1: radial"], found["links: far"]
    return found | {
        "walks": Walks(diffusion.links, 1, 4),
        "shared neighbours": Walks(diffusion.links, 0, 2),
        "low rank": LowRank(radial, 10),
        "lle": el.LLE(graph).prior,
        "sum": (el.LLE(graph) + el.Laplacian(graph)).prior,
        "context": el.Context(graph).prior,
        "context at low rank": el.Context(graph, rank=9).prior,
        "mixture": el.Mixture([(2.0, radial), (0.5, diffusion), (0.1, el.Laplacian(graph))]).prior,
    }


def test_every_prior_is_a_covariance_whose_blocks_products_and_operator_agree(priors):
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=(SIZE, 3)) * (ALL % 3 > 0)[:, None], np.array([7, 3, 3, 44, 20])
    for (name, prior), whole in zip(priors.items(), blocks_of([*priors.values()], ALL, ALL), strict=True):
        close = {"atol": 1e-4 * np.abs(whole).max(), "err_msg": name}
        np.testing.assert_allclose(whole, whole.T, **close)
        assert np.linalg.eigvalsh(whole.astype(float))[0] > -close["atol"], name
        np.testing.assert_allclose(prior.block(rows, ALL[::2]), whole[rows, ::2], **close)
        np.testing.assert_allclose(prior.product(weights), whole @ weights, **close)
        np.testing.assert_allclose(prior.product(weights, rows), whole[rows] @ weights, **close)
        image = prior.operator(rows, rough=False)(weights[:5])
        np.testing.assert_allclose(image, whole[np.ix_(rows, rows)] @ weights[:5], **close)


def test_filters_over_the_same_links_share_one_pass(priors):
    family = [prior for prior in priors.values() if isinstance(prior, Filter)]
    weights, rows = np.random.default_rng(0).normal(size=(SIZE, 3)), ALL[::3]
    expected = [prior.block(rows, ALL) @ weights for prior in family]
    np.testing.assert_allclose(Filter.products(family, weights, rows), expected, atol=1e-4)


def test_terms_that_share_their_work_add_up_as_they_do_alone(priors):
    terms = [(0.5 + number % 3, prior) for number, prior in enumerate(priors.values())]
    whole = sum(weight * prior.block(ALL, ALL) for weight, prior in terms)
    together, weights = PriorSum(terms), np.random.default_rng(0).normal(size=(SIZE, 3))
    np.testing.assert_allclose(together.block(ALL, ALL[::-2]), whole[:, ::-2], atol=2e-3)
    np.testing.assert_allclose(together.product(weights), whole @ weights, atol=2e-3)


def test_an_extended_prior_keeps_its_old_block_and_agrees_with_its_product_at_new_items(priors):
    _, table, counts = sources(1, 2)
    tables = [el.Features(each.table, ["p", "q"]) for each in (table, counts)]
    known = priors["lle"].item_set
    new = new_items([("p", 3), (5, "p", 2.0), ("r", 8)], tables, known, known)
    weights, more = np.random.default_rng(0).normal(size=(SIZE, 2)), np.arange(SIZE + 3)
    for name, prior in priors.items():
        old, larger = prior.block(ALL, ALL), prior.extended(new).block(more, more)
        close = {"atol": 1e-4 * np.abs(old).max(), "err_msg": name}
        np.testing.assert_allclose(
            np.tril(larger[:SIZE, :SIZE], -1), np.tril(old, -1), **close
        )  # but for a ridge
        np.testing.assert_allclose(prior.at_new(weights)(new), larger[SIZE:, :SIZE] @ weights, **close)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(-0.6, 0.6), st.floats(1e-6, 1e6))
def test_a_diffusion_is_the_squared_resolvent_in_any_unit_of_weight(seed, alpha, unit):
    upper = np.triu(np.random.default_rng(seed).random((20, 20)) < 0.4, 1) | np.eye(20, k=1, dtype=bool)
    weights = (upper | upper.T) * 1.0
    degrees = weights.sum(axis=1)
    values, vectors = np.linalg.eigh(weights / np.sqrt(np.outer(degrees, degrees)))
    factor = vectors[:, :-1] / (1 - alpha * values[:-1]) * degrees[:, None] ** -0.25
    block = Diffusion(Links(el.Graph(unit * weights)), alpha, 12).block(ALL[:20], ALL[:20])
    np.testing.assert_allclose(block / block.trace(), factor @ factor.T / np.sum(factor**2), atol=1e-5)


def test_a_radial_kernel_is_scaled_by_the_mean_squared_distance(monkeypatch):
    features = sources()[2]
    view = Columns(features, features.item_set, "counts", features.columns)
    distances = cdist(*[view.points.sparse.toarray()] * 2, "sqeuclidean")
    monkeypatch.setattr("el_keras.priors.base.BLOCK_ENTRIES", 200)  # several strips
    found = symmetric_block(Radial(view, 2.0), ALL, np.float64)
    np.testing.assert_allclose(found, np.exp(-2 * distances / distances.mean()), atol=1e-5)
    np.testing.assert_allclose(LowRank(Radial(view, 2.0), SIZE).block(ALL, ALL), found, atol=1e-3)


def test_triangles_are_the_diagonal_of_the_cube():
    upper = np.triu(np.random.default_rng(0).random((30, 30)) < 0.3, 1)
    links = sparse.csr_array((upper | upper.T) * 1.0)
    found = closed_paths(links.indptr, links.indices, links.indptr, links.indices)
    np.testing.assert_array_equal(found, (links @ links @ links).diagonal())


def test_the_coupling_of_links_joins_what_the_links_join():
    graph = el.Graph.from_edges([(0, 3), (3, 5), (1, 2), (4, 6), (6, 7), (7, 4)])
    count, found = connected_components(Links(graph).coupling, directed=False)
    assert count == 3
    assert all(found[first] == found[second] for first, second in zip(*graph.weights.nonzero(), strict=True))


@given(st.lists(st.lists(st.integers(0, 29), min_size=1, max_size=30), min_size=1, max_size=4))
def test_a_low_rank_prior_does_not_depend_on_the_rows_that_were_asked_for_before(requests):
    features = el.Features(np.random.default_rng(0).normal(size=(30, 4)))
    radial = Radial(Columns(features, features.item_set, "table", features.columns), 1.0)
    factor, prior = LowRank(radial, 6).factor.astype(float), LowRank(radial, 6)
    for rows in map(np.array, requests):
        weights = np.zeros((30, 2))
        weights[rows] = np.cos(rows[:, None] + [0, 1])
        np.testing.assert_allclose(prior.product(weights), factor @ (factor.T @ weights), atol=1e-3)
        np.testing.assert_allclose(prior.block(rows, rows[:2]), factor[rows] @ factor[rows[:2]].T, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        el.LLE,
        el.Context,
        lambda graph: el.Transfer(np.ones((SIZE, 2))),
        lambda graph: el.Laplacian(graph) + el.Context(graph),
        lambda graph: el.Mixture([(2.0, el.LLE(graph)), (1.0, el.Context(graph))], 0.3),
    ],
)
def test_a_loss_holds_the_inverse_of_its_precision_and_is_freed_at_once(make):
    loss = make(sources()[0])
    prior = as_prior(loss)
    assert prior is loss.prior is as_prior(prior) and not isinstance(loss, el.Prior)
    np.testing.assert_allclose(loss.precision_product(prior.block(ALL, ALL)), np.eye(SIZE), atol=1e-4)
    alive = weakref.ref(loss)
    del loss, prior
    assert alive() is None


def test_a_loss_stands_for_its_prior_in_a_file():
    graph = sources()[0]
    lle, context = el.LLE(graph), el.Context(graph)

    def nested(first, second):
        mapped = Mapped(first, sparse.eye_array(SIZE, format="csr"), graph.item_set)
        return PriorSum([(1.0, mapped), (2.0, LowRank(second, 9)), (3.0, first)])

    prior, encoder = nested(lle.prior, context.prior), Encoder()
    tree = encoder.encode(prior)
    assert tree == Encoder().encode(nested(lle, context))
    loaded = Decoder(encoder.arrays.__getitem__, {}).decode(tree)
    np.testing.assert_array_equal(loaded.block(ALL, ALL), prior.block(ALL, ALL))


def test_a_mixture_is_the_cheapest_split_of_the_embedding(communities):
    graph = communities(30)[0]
    first, second, point = el.LLE(graph), el.Laplacian(graph), np.random.default_rng(0).normal(size=(30, 2))
    near, far = first.gradient(np.eye(30)) / 2, second.gradient(np.eye(30)) / 0.5
    part = np.linalg.solve(near + far, far @ point)
    cheapest = first.value(part) / 2 + second.value(point - part) / 0.5
    mixture = el.Mixture([(2.0, first), (0.5, second)])
    assert mixture.value(point) == pytest.approx(cheapest)
    assert mixture.check_gradient() < 1e-6


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (lambda rows, columns: np.ones((2, 2)), "Expected a block of shape"),
        (lambda rows, columns: rows[:, None] * 1.0 + 0 * columns, "finite and symmetric"),
        (lambda rows, columns: np.abs(rows[:, None] - columns) * 1.0, "positive semi-definite"),
    ],
)
def test_a_prior_that_is_no_covariance_is_refused(block, message):
    prior = type("Mine", (el.Prior,), {"block": staticmethod(block)})(range(30))
    with pytest.raises(ValueError, match=message):
        el.EmbeddingRegressorCV(prior).fit(range(20), np.arange(20.0))


def test_the_gradient_check_finds_a_wrong_factor():
    class Halved(el.EmbeddingLoss):
        def value(self, embedding):
            return float(np.sum(embedding**2))

        def gradient(self, embedding):
            return embedding

    with pytest.raises(ValueError, match="differs from its value's slope"):
        Halved(range(5)).check_gradient()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("exponents", [(-323, 0), (-323, -309)])
def test_numbers_that_decay_to_the_smallest_floats_keep_their_order(exponents):
    values = np.r_[np.zeros(50), np.logspace(*exponents, 2000)]
    of_table = TableEncoding(pd.DataFrame({"p": values}), ["p"]).encode(pd.DataFrame({"p": values}))[0][:, 0]
    for scaled in (of_table, Scales().standardised("p", values, np.arange(len(values)))):
        assert np.all(np.diff(scaled) >= 0) and abs(scaled.mean()) < 0.01 and 0.5 < scaled.std() < 1.1
