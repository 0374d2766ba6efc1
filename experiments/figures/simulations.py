"""Simulations with a known Bayes rule, which put Table 1 and Lemma 5 to the test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from el_keras import EmbeddingRegressor, Graph, Laplacian, theory
from el_keras.data.labels import class_samples
from el_keras.evaluation.protocol import Known, Split, standard_error
from el_keras.solvers import ExactPath

from ..rivals import paper as rivals
from ..rivals.spectral import spectral_embedding

ITEMS = 120
SIZES = (30, 60, 120, 240, 480, 960, 1920)
NOISE = 0.2  # the chance that a label is not the Bayes rule's


def ring(order: np.ndarray) -> Laplacian:
    """The items stand on a ring in this order, each linked to the three on either side."""
    apart = np.abs(order[:, None] - order)
    return Laplacian(Graph(np.isin(np.minimum(apart, len(order) - apart), (1, 2, 3))))


def regret(repeats: int = 10, sizes: Sequence[int] = SIZES) -> pd.DataFrame:
    """The Bayes rule is +1 on half of the ring. The useless graph is the same ring with its items shuffled.

    Items are drawn uniformly, n to train and 0.4 n to choose the penalty. The regret is computed exactly.
    """
    bayes = np.where(np.arange(ITEMS) < ITEMS / 2, 1.0, -1.0)
    losses = {
        "informative": ring(np.arange(ITEMS)),
        "useless": ring(np.random.default_rng(0).permutation(ITEMS)),
    }
    spectra = {name: theory.spectrum(loss) for name, loss in losses.items()}

    def records() -> Iterator[dict[str, Any]]:
        for n, repeat in product(sizes, range(repeats)):
            random = np.random.default_rng([n, repeat])
            rows = random.integers(ITEMS, size=n + 2 * n // 5)
            targets = bayes[rows] * np.where(random.random(len(rows)) < NOISE, -1, 1)
            known = Known.of(
                class_samples(rows, targets), Split(*np.split(np.arange(len(rows)), [n, len(rows)]))
            )
            free: Iterator[rivals.Chosen] = (
                (rivals.unconstrained_scores(ITEMS, rows[:n], targets[:n], each), {}) for each in (1e-3, 1e-1)
            )
            graphless = {
                "one-hot": rivals.one_hot(ITEMS, known)[0],
                "unconstrained": rivals.choose(known, free)[0],
            }
            for name, loss in losses.items():
                found = theory.bound(spectra[name], n, loss.value(bayes[:, None]))
                for method, scores in {"embedding learner": _tuned(loss, known), **graphless}.items():
                    value = (1 - 2 * NOISE) * np.mean(np.sign(rivals.untied(known, scores)) != bayes)
                    yield {
                        "graph": name,
                        "n": n,
                        "effective_dimension": found.effective_dimension,
                        "verdict": found.verdict,
                        "method": method,
                        "value": value,
                    }

    return _averaged(records())


def _tuned(loss: Laplacian, known: Known) -> np.ndarray:
    # Samples with one item and one label are one sample of greater weight.
    (rows, targets), counts = np.unique(
        [known.train.rows, known.train.targets[:, 0]], axis=1, return_counts=True
    )
    problem = replace(
        rivals.hinge_problem(loss, known),
        rows=rows.astype(int),
        targets=targets,
        weights=counts / counts.sum(),
    )
    path = ExactPath(problem, tol=1e-4)
    return rivals.choose(
        known,
        (
            (path.reduced.everywhere(path.point(1.0, budget=each).fit), {})
            for each in np.geomspace(1, 1e5, 11)
        ),
    )[0]


def lemma5(repeats: int = 20, sizes: Sequence[int] = (100, 1000, 10_000, 100_000)) -> pd.DataFrame:
    """Excess squared error of least squares on p fixed eigenvectors, and of the embedding learner at p = 1.

    The regression function is a wave on the ring plus a part of each item's own. `floor` is the
    distance from it to the span of the eigenvectors, which no n can close.
    """
    loss, random = ring(np.arange(ITEMS)), np.random.default_rng(0)
    truth = np.sin(2 * np.pi * np.arange(ITEMS) / ITEMS) + 0.3 * random.normal(size=ITEMS)
    bases = {f"two-stage, p = {p}": spectral_embedding(loss, p) for p in (10, 60, 110)}
    bases[f"one-hot, p = {ITEMS}"] = np.eye(ITEMS)

    def records() -> Iterator[dict[str, Any]]:
        for n, _ in product(sizes, range(repeats)):
            rows = random.integers(ITEMS, size=n)
            counts = np.bincount(rows, minlength=ITEMS)
            seen = np.flatnonzero(counts)
            means, roots = (
                np.bincount(rows, truth[rows] + random.normal(size=n))[seen] / counts[seen],
                np.sqrt(counts[seen]),
            )
            model = EmbeddingRegressor(loss, 1, lambda1=1.0, budget=float(n)).fit(seen, means, counts[seen])
            yield {
                "method": "embedding learner, p = 1",
                "n": n,
                "floor": 0.0,
                "value": np.mean((model.predict(loss.ids) - truth) ** 2),
            }
            for method, basis in bases.items():
                # A slight ridge keeps the fit finite while items are still unseen.
                design = basis[seen] * roots[:, None]
                fitted = basis @ np.linalg.solve(
                    design.T @ design + np.eye(basis.shape[1]), design.T @ (means * roots)
                )
                floor = np.mean((truth - basis @ (basis.T @ truth)) ** 2)
                yield {"method": method, "n": n, "floor": floor, "value": np.mean((fitted - truth) ** 2)}

    return _averaged(records())


def _averaged(records: Iterator[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(list(records))
    return (
        table.groupby(list(table.columns[:-1]), sort=False)["value"]
        .agg(mean="mean", se=standard_error)
        .reset_index()
    )
