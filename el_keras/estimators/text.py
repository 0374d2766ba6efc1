"""Embedding learning on raw texts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from el_keras import _checks
from el_keras.estimators.base import ScoreClassifier, seed_of
from el_keras.selection.calibration import Calibration
from el_keras.selection.judging import Judge, Trial, report, too_few, untuned
from el_keras.selection.paths import Folds, enough, fold_weights, held_out, linear_path, walk
from el_keras.selection.samples import Samples, class_samples
from el_keras.sources.bags import Documents
from el_keras.sources.graph import check_graph
from el_keras.surrogates import Squared
from el_keras.text import priors
from el_keras.text.kernels import Kernels, Shares

MAX_TERMS = 1_000_000
STRENGTHS = (2.0, 0.5, 0.1)
SHARES = (0.03, 0.15, 0.75)  # tried for each further part of U, beside the first part's 1
TILTS = (1.0, -1.0)  # tried beside none
TILTING_GAIN = 0.01  # the share of the deviance that a tilt must save
MAX_TILT = 20.0


class _Search:
    """One cross-validated search: the strength, then the tilt, then each further part's share."""

    def __init__(self, samples: Samples, folds: Folds, scoring: Any) -> None:
        self.samples, self.folds, self.judge = samples, folds, Judge(held_out(samples, folds), scoring)
        self._weights = fold_weights(samples, [*folds, (samples.rows, samples.rows[:0])])

    def kernels(self, bags: sparse.csr_array) -> Kernels:
        return Kernels(bags, self.samples.targets, self._weights)

    def start(
        self, bags_at: Callable[[float], sparse.csr_array], tilts: Sequence[float], part: str
    ) -> tuple[float, Kernels, list[Trial]]:
        """The best tilt under one part of U, with its kernels and trials. The first tilt has a head start."""
        tilt, kernels = tilts[0], self.kernels(bags_at(tilts[0]))
        trials = self._attempt(kernels, {part: 1.0}, STRENGTHS)
        plain = _best(trials)
        for other in tilts[1:]:
            tilted = self.kernels(bags_at(other))
            (trial,) = self._attempt(tilted, plain.candidate, [plain.strength])
            if trial.verdict.deviance < (1 - TILTING_GAIN) * plain.verdict.deviance:
                return other, tilted, [trial]
        return tilt, kernels, trials

    def extend(self, kernels: Kernels, trials: list[Trial], part: str) -> None:
        """Adds a part of U, at a growing share for as long as the deviance falls."""
        base = _best(trials)
        for share in SHARES:
            trials += self._attempt(kernels, {**base.candidate, part: share}, [base.strength])
            if _best(trials) is not trials[-1]:
                break

    def _attempt(self, kernels: Kernels, shares: Shares, strengths: Sequence[float]) -> list[Trial]:
        path = linear_path(
            lambda *which: kernels.space(shares, *which),
            self.samples,
            self.folds,
            Squared(),
            strengths,
            kernels.bags.shape[1] // 4,
        )
        return walk(shares, path, self.judge, whole=True)


def _best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.verdict.deviance)


class TextEmbeddingClassifier(ScoreClassifier, TransformerMixin, BaseEstimator):
    """Learns embeddings of words and word pairs together with a linear classifier of documents.

    A document's vector is the sum of its distinct terms' vectors, with weights whose squares sum to
    one. U is quadratic, and its Q^-1 a sum of prior covariances of the terms. Cross-validation chooses
    each one's share, the strength, the tilt and the threshold, if some class has five labels.

    Parameters
    ----------
    vectors : path, mapping or gensim KeyedVectors, optional
        Words with like vectors get like embeddings. A path is a word2vec or GloVe file.
    lexicon : mapping or lists of words, optional
        Words with a number, such as {"good": 1, "bad": -1}, or in groups, such as (good words,
        bad words). They move together.
    word_graphs : Graph or list of Graph, optional
        Graphs whose ids are words. Linked words move together.
    count_ratios : bool, default=True
        Let a term move the more, the more unevenly it occurs among the training classes.
    pairs : bool, default=True
        Embed pairs of neighbouring words too.
    tilt : float or "auto", default="auto"
        A term at the end of a document weighs exp(tilt) times as much as one at its start.
        "auto" chooses among 0, 1 and -1.
    scoring, cv, class_weight, random_state, verbose
        As for `EmbeddingClassifierCV`.

    Attributes
    ----------
    ids_ : list of str
        The terms.
    embedding_ : array of shape (terms, outputs)
        With beta scaled to the identity, so that a term's embedding is its effect on each score.
    shares_ : dict
        The weight of each part of Q^-1.
    classes_, intercept_, strength_, tilt_, best_score_, constant_score_, cv_results_

    Examples
    --------
    >>> texts = ["a fine film", "a dull film", "fine acting", "dull acting"] * 5
    >>> model = TextEmbeddingClassifier().fit(texts, ["good", "bad"] * 10)
    >>> model.predict(["what a fine play"]).tolist()
    ['good']
    """

    def __init__(
        self,
        vectors: Any = None,
        lexicon: Any = None,
        *,
        word_graphs: Any = None,
        count_ratios: bool = True,
        pairs: bool = True,
        tilt: float | str = "auto",
        scoring: Any = "accuracy",
        cv: Any = 5,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.vectors, self.lexicon, self.word_graphs, self.tilt = vectors, lexicon, word_graphs, tilt
        self.count_ratios, self.pairs, self.scoring, self.cv = count_ratios, pairs, scoring, cv
        self.class_weight, self.random_state, self.verbose = class_weight, random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """X holds strings. y holds a label for each, or is a 0/1 matrix. `groups` goes to the splitter."""
        documents, tilts = Documents(X, bool(self.pairs)), self._tilts()
        samples = class_samples(np.arange(len(documents)), y, sample_weight, self.class_weight)
        folds = enough(samples.folds(self.cv, seed_of(self.random_state), groups))
        search, (vocabulary, factors) = _Search(samples, folds, self.scoring), self._priors(documents)
        first, *others = ["ratios"] * bool(self.count_ratios) + ["terms"]
        if too_few(samples, self.cv):
            tilt, kernels = tilts[0], search.kernels(documents.bags(vocabulary, tilts[0]))
            kernels.factors = factors(kernels.bags)
            shares = {first: 1.0} | dict.fromkeys([*others, *kernels.factors], SHARES[-1])
            embedding, intercepts = kernels.refit(shares, STRENGTHS[-1])
            scores = kernels.bags @ embedding + intercepts
            chosen, verdict = untuned(self, shares, STRENGTHS[-1], samples.kind, scores, "shares")
        else:
            tilt, kernels, trials = search.start(lambda each: documents.bags(vocabulary, each), tilts, first)
            kernels.factors = factors(kernels.bags)
            parts = [*others, *kernels.factors]
            for part in tqdm(parts, "tuning", unit="part", disable=not self.verbose, delay=2, leave=False):
                search.extend(kernels, trials, part)
            chosen, verdict = report(self, trials, search.judge, "shares")
            embedding, intercepts = kernels.refit(chosen.candidate, chosen.strength)
        assert verdict.calibration is not None
        self.ids_, self.embedding_, self._pairs = vocabulary, embedding, bool(self.pairs)
        self.shares_, self.tilt_ = dict(chosen.candidate), tilt
        self._samples, self._intercepts = samples, intercepts + verdict.shift
        self._calibrated = verdict.calibration.shifted(verdict.shift)
        return self

    def _tilts(self) -> list[float]:
        if isinstance(self.tilt, str) and self.tilt == "auto":
            return [0.0, *TILTS]
        if isinstance(self.tilt, bool) or not isinstance(self.tilt, Real) or not abs(self.tilt) <= MAX_TILT:
            raise ValueError(
                f"tilt must be 'auto' or a number from -{MAX_TILT:g} to {MAX_TILT:g}; received {self.tilt!r}."
            )
        return [float(self.tilt)]

    def _priors(
        self, documents: Documents
    ) -> tuple[list[str], Callable[[sparse.csr_array], dict[str, priors.Factor]]]:
        """The vocabulary, and what makes the low-rank parts of Q^-1 for bags over it."""
        if not (kept := documents.terms(MAX_TERMS)):
            raise ValueError("The texts hold no word at all.")
        tables = {
            "vectors": {}
            if self.vectors is None
            else priors.pretrained_words(self.vectors, (term for term in kept if " " not in term)),
            "lexicon": {} if self.lexicon is None else priors.lexicon_entries(self.lexicon),
        }
        listed = self.word_graphs if isinstance(self.word_graphs, Sequence) else [self.word_graphs]
        graphs = [check_graph(graph) for graph in listed if graph is not None]
        linked = (priors.as_term(word) for graph in graphs for word in graph.ids)
        vocabulary = list(dict.fromkeys(chain(kept, *tables.values(), linked)))
        column_of = {term: column for column, term in enumerate(vocabulary)}

        def factors(bags: sparse.csr_array) -> dict[str, priors.Factor]:
            return {
                name: priors.Factor.of_rows(rows, column_of, bags, centre=name == "vectors")
                for name, rows in tables.items()
                if rows
            } | {
                f"word graph {number}": priors.Factor.of_graph(graph, column_of, bags)
                for number, graph in enumerate(graphs, 1)
            }

        return vocabulary, factors

    @property
    def intercept_(self) -> float | np.ndarray:
        check_is_fitted(self)
        return float(self._intercepts[0]) if len(self._intercepts) == 1 else self._intercepts

    def __sklearn_is_fitted__(self) -> bool:
        return "_calibrated" in vars(self)

    def transform(self, X: Any) -> np.ndarray:
        """Each document's vector."""
        check_is_fitted(self)
        return Documents(X, self._pairs).bags(self.ids_, self.tilt_) @ self.embedding_

    def moved_most(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """The terms that training moved farthest: (term, the class that it speaks for, the distance)."""
        check_is_fitted(self)
        binary = self.embedding_.shape[1] == 1
        toward = np.hstack([-self.embedding_, self.embedding_]) if binary else self.embedding_
        rows = np.argsort(-toward.max(axis=1), kind="stable")[: _checks.count("n", n)]
        return [
            (self.ids_[row], self.classes_.tolist()[toward[row].argmax()], float(toward[row].max()))
            for row in rows
        ]

    def _scores(self, X: Any) -> np.ndarray:
        vectors = self.transform(X)
        return np.where(
            np.asarray(vectors).any(axis=1, keepdims=True),
            np.asarray(vectors) + self._intercepts,
            self._samples.mean,
        )

    def _calibration(self) -> Calibration:
        return self._calibrated

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags
