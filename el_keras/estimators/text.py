"""Embedding learning on raw texts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from el_keras import _checks
from el_keras.estimators.base import ScoreClassifier, seed_of
from el_keras.estimators.calibration import Calibration
from el_keras.estimators.judging import Judge, Trial, report
from el_keras.estimators.paths import Folds, enough, fold_weights, held_out, linear_path, walk
from el_keras.estimators.samples import Samples, class_samples
from el_keras.graph import Graph, reciprocal
from el_keras.items import as_list
from el_keras.products import multiply
from el_keras.solvers.newton import NewtonMachine
from el_keras.solvers.spaces import SampleSpace
from el_keras.surrogates import Squared
from el_keras.text import priors
from el_keras.text.tokens import count_words, terms, tokenize

MAX_TERMS = 1_000_000
STRENGTHS = (2.0, 0.5, 0.1)
SHARES = (0.03, 0.15, 0.75)  # tried for each further part of U, beside the first part's 1

Shares = Mapping[str, float]


class _Kernels:
    """B Q^-1 B' for any shares of the parts of Q^-1, in each fold and for each output."""

    def __init__(
        self, bags: sparse.csr_array, factors: dict[str, priors.Factor], samples: Samples, weights: np.ndarray
    ) -> None:
        self.bags, self.factors, self.samples, self.weights = bags, factors, samples, weights
        self._present = sparse.csr_array(bags != 0, dtype=np.float64)
        frequency = self._present.sum(axis=0)
        self._rarity = np.log((1 + bags.shape[0]) / (1 + frequency)) + 0.1
        self._energy = bags.power(2).mean(axis=0) - bags.mean(axis=0) ** 2
        # Most pairs occur in one document only, and add to nothing but the kernel's diagonal.
        self._common, self._single = np.flatnonzero(frequency > 1), np.flatnonzero(frequency == 1)
        self._shared = bags[:, self._common]
        self._shared_transposed, self._own = self._shared.T.tocsr(), bags[:, self._single].power(2)
        self._ratios: dict[tuple[int, ...], np.ndarray] = {}

    def variances(self, shares: Shares, folds: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The diagonal part of Q^-1, with a column for each of these (fold, output)."""
        total = np.zeros((len(self._rarity), len(folds)))
        if "terms" in shares:
            total += shares["terms"] * self._unit(self._rarity[:, None] ** 2)
        if "ratios" in shares:  # each fold counts its own training labels only
            if (key := (*folds, *outputs)) not in self._ratios:
                ratios = priors.count_ratios(
                    self._present, self.samples.targets[:, outputs], self.weights[:, folds]
                )
                self._ratios = {key: self._unit(np.abs(ratios) ** 1.5)}
            total += shares["ratios"] * self._ratios[key]
        return total

    def _unit(self, variances: np.ndarray) -> np.ndarray:
        return variances * reciprocal(np.maximum(self._energy @ variances, 0))

    def space(self, shares: Shares, folds: np.ndarray, outputs: np.ndarray) -> SampleSpace:
        variances = self.variances(shares, folds, outputs)
        common, own = variances[self._common], self._own @ variances[self._single]
        factors = [
            (shares[name], factor.documents) for name, factor in self.factors.items() if name in shares
        ]

        def kernel(dual: np.ndarray) -> np.ndarray:
            image = multiply(self._shared, common * multiply(self._shared_transposed, dual)) + own * dual
            return sum((share * (documents @ (documents.T @ dual)) for share, documents in factors), image)

        return SampleSpace(self.bags.shape[0], kernel)

    def refit(self, shares: Shares, strength: float) -> tuple[np.ndarray, np.ndarray]:
        """Each term's score for each output, and the intercepts.

        The last column of weights holds all labels.
        """
        size, columns = self.samples.targets.shape[0], []
        for output, targets in enumerate(self.samples.targets.T):
            which = np.array([self.weights.shape[1] - 1]), np.array([output])
            machine = NewtonMachine(
                self.space(shares, *which),
                targets[:, None],
                self.weights[:, -1:],
                Squared(),
                np.ones((size, 1)),
                np.zeros(1),
            )
            fit = machine.solve(strength, 1e-8)
            scores = self.variances(shares, *which) * (self.bags.T @ fit.pulls)
            scores += sum(
                shares[name] * factor.term_scores(fit.pulls)
                for name, factor in self.factors.items()
                if name in shares
            )
            columns.append((scores[:, 0], fit.linear[0, 0]))
        return np.column_stack([scores for scores, _ in columns]), np.array(
            [intercept for _, intercept in columns]
        )


class TextEmbeddingClassifier(ScoreClassifier, TransformerMixin, BaseEstimator):
    """Learns embeddings of words and word pairs together with a linear classifier of documents.

    A document's vector is the sum of its distinct terms' vectors over the root of their number. U
    is quadratic, and its Q^-1 a sum of prior covariances of the terms. Cross-validation chooses
    each one's share, the strength and the threshold.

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
    classes_, intercept_, strength_, best_score_, constant_score_, cv_results_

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
        scoring: Any = "accuracy",
        cv: Any = 5,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.vectors, self.lexicon, self.word_graphs = vectors, lexicon, word_graphs
        self.count_ratios, self.pairs, self.scoring, self.cv = count_ratios, pairs, scoring, cv
        self.class_weight, self.random_state, self.verbose = class_weight, random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """X holds strings. y holds a label for each, or is a 0/1 matrix. `groups` goes to the splitter."""
        documents = _documents(X, bool(self.pairs))
        samples = class_samples(np.arange(len(documents)), y, sample_weight, self.class_weight)
        folds = enough(samples.folds(self.cv, seed_of(self.random_state), groups))
        vocabulary, bags, factors = self._priors(documents)
        everything = samples.rows, samples.rows[:0]
        kernels = _Kernels(bags, factors, samples, fold_weights(samples, [*folds, everything]))
        judge = Judge(held_out(samples, folds), self.scoring)
        chosen, verdict = report(self, self._search(kernels, folds, judge), judge, "shares")
        assert verdict.calibration is not None
        self.embedding_, intercepts = kernels.refit(chosen.candidate, chosen.strength)
        self.ids_, self.shares_, self._pairs = vocabulary, dict(chosen.candidate), bool(self.pairs)
        self._samples, self._intercepts = samples, intercepts + verdict.shift
        self._calibrated = verdict.calibration.shifted(verdict.shift)
        return self

    def _priors(
        self, documents: list[list[str]]
    ) -> tuple[list[str], sparse.csr_array, dict[str, priors.Factor]]:
        seen = Counter(chain.from_iterable(documents))
        if not seen:
            raise ValueError("The texts hold no word at all.")
        kept = list(seen) if len(seen) <= MAX_TERMS else [term for term, _ in seen.most_common(MAX_TERMS)]
        tables = {
            "vectors": {}
            if self.vectors is None
            else priors.pretrained_words(self.vectors, (term for term in kept if " " not in term)),
            "lexicon": {} if self.lexicon is None else priors.lexicon_entries(self.lexicon),
        }
        listed = self.word_graphs if isinstance(self.word_graphs, Sequence) else [self.word_graphs]
        graphs = [Graph._checked(graph) for graph in listed if graph is not None]
        linked = (priors.as_term(word) for graph in graphs for word in graph.ids)
        vocabulary = list(dict.fromkeys(chain(kept, *tables.values(), linked)))
        column_of = {term: column for column, term in enumerate(vocabulary)}
        bags = _bags(documents, vocabulary)
        factors = {
            name: priors.Factor.of_rows(rows, column_of, bags, centre=name == "vectors")
            for name, rows in tables.items()
            if rows
        }
        factors |= {
            f"word graph {number}": priors.Factor.of_graph(graph, column_of, bags)
            for number, graph in enumerate(graphs, 1)
        }
        return vocabulary, bags, factors

    def _search(self, kernels: _Kernels, folds: Folds, judge: Judge) -> list[Trial]:
        """Adds one part of U after another, each at a growing share for as long as the deviance falls."""

        def attempt(shares: Shares, strengths: Sequence[float]) -> list[Trial]:
            path = linear_path(
                lambda *which: kernels.space(shares, *which),
                kernels.samples,
                folds,
                Squared(),
                strengths,
                kernels.bags.shape[1] // 4,
            )
            return walk(shares, path, judge, whole=True)

        first, *others = ["ratios"] * bool(self.count_ratios) + ["terms", *kernels.factors]
        trials = attempt({first: 1.0}, STRENGTHS)
        best = min(trials, key=lambda trial: trial.verdict.deviance)
        for part in tqdm(others, "tuning", unit="part", disable=not self.verbose, delay=2, leave=False):
            base = best
            for share in SHARES:
                trials += attempt({**base.candidate, part: share}, [base.strength])
                if trials[-1].verdict.deviance >= best.verdict.deviance:
                    break
                best = trials[-1]
        return trials

    @property
    def intercept_(self) -> float | np.ndarray:
        check_is_fitted(self)
        return float(self._intercepts[0]) if len(self._intercepts) == 1 else self._intercepts

    def __sklearn_is_fitted__(self) -> bool:
        return "_calibrated" in vars(self)

    def transform(self, X: Any) -> np.ndarray:
        """Each document's vector."""
        check_is_fitted(self)
        return _bags(_documents(X, self._pairs), self.ids_) @ self.embedding_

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


def _documents(texts: Any, pairs: bool) -> list[list[str]]:
    if isinstance(texts, str):
        raise ValueError("Expected a sequence of texts; received one string. Put it in a list.")
    listed = as_list(texts)
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            raise ValueError(f"Expected a string for each document; number {number} is {text!r}.")
    return [terms(tokenize(text), pairs) for text in listed]


def _bags(documents: list[list[str]], vocabulary: Sequence[str]) -> sparse.csr_array:
    lengths = np.array([len(document) for document in documents], dtype=np.float64)
    return sparse.csr_array(
        sparse.diags_array(reciprocal(np.sqrt(lengths))) @ count_words(documents, vocabulary)
    )
