"""The methods that `make compare` runs on the reviews."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize, scale
from sklearn.svm import LinearSVC

from el_keras import TextEmbeddingClassifier
from el_keras.data.labels import Labels
from el_keras.evaluation.comparison import Method, Outcome, Resources, constant, describe, tune
from el_keras.evaluation.graph_methods import logistic_regression
from el_keras.evaluation.protocol import Known
from el_keras.linalg import row_normalized
from el_keras.priors.terms import count_ratios
from el_keras.sources.text_parts import TILTS
from el_keras.words.bags import Documents
from el_keras.words.tokens import count_words, tokenize

from ..datasets.reviews import Reviews
from ..table3.inputs import lexicon_counts

STRENGTHS = (0.03, 0.3, 3.0, 30.0, 300.0)  # the SVMs' C; at the last their margin is hard
BETAS = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Corpus:
    reviews: Reviews  # without its labels
    words: list[str]
    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.reviews.texts)

    @property
    def pretrained(self) -> dict[str, np.ndarray]:
        return dict(zip(self.words, self.vectors, strict=True))


def vocabulary(reviews: Reviews) -> set[str]:
    return {word for review in reviews.texts for word in tokenize(review)}


def embedding_learner(
    resources: Resources,
    known: Known,
    vectors: bool = True,
    lexicon: bool = True,
    train_only: bool = False,
    **options: Any,
) -> Outcome:
    corpus, samples = resources.data, known.train if train_only else known.both
    words = (corpus.reviews.positive_words, corpus.reviews.negative_words)
    model = TextEmbeddingClassifier(
        corpus.pretrained if vectors else None, words if lexicon else None, **options
    )
    model.fit([corpus.reviews.texts[row] for row in samples.rows], samples.codes)
    scores, others = np.zeros((len(corpus), 1)), np.setdiff1d(np.arange(len(corpus)), known.both.rows)
    scores[others, 0] = model.decision_function([corpus.reviews.texts[row] for row in others])
    return scores, {
        "setting": describe({**model.shares_, "strength": model.strength_, "tilt": model.tilt_}),
        "validation_error": 1 - model.best_score_,
    }


def _counts(corpus: Corpus) -> sparse.csr_array:
    """Words and pairs by the same tokenizer as ours. A term of one review alone cannot reach another."""
    counter = CountVectorizer(
        tokenizer=tokenize, token_pattern=None, lowercase=False, ngram_range=(1, 2), min_df=2
    )
    return sparse.csr_array(counter.fit_transform(corpus.reviews.texts), dtype=np.float64)


def _tilted(corpus: Corpus) -> dict[float, sparse.csr_array]:
    """The same terms, weighed by their places as ours may."""
    documents = Documents(corpus.reviews.texts, pairs=True)
    vocabulary = documents.terms(least_texts=2)
    return {tilt: documents.bags(vocabulary, tilt) for tilt in TILTS}


def _svm(features: Any, samples: Labels, strength: float) -> LinearSVC:
    return LinearSVC(C=strength, tol=1e-2, random_state=0).fit(features[samples.rows], samples.codes)


def _tfidf_svm(known: Known, key: str, forms: Mapping[Any, Any]) -> Outcome:
    def fit(samples: Labels, C: float, **form: Any) -> np.ndarray:
        return _svm(forms[form[key]], samples, C).decision_function(forms[form[key]])

    return tune(known, [{key: form, "C": 30.0} for form in forms], fit, C=STRENGTHS)


def tfidf_svm(resources: Resources, known: Known) -> Outcome:
    counts = resources.get("counts", _counts)
    forms = {
        "log": TfidfTransformer(sublinear_tf=True).fit_transform(counts),
        "binary": TfidfTransformer().fit_transform(counts > 0),
    }
    return _tfidf_svm(known, "counts", forms)


def tilted_tfidf_svm(resources: Resources, known: Known) -> Outcome:
    bags = resources.get("tilted", _tilted)
    return _tfidf_svm(known, "tilt", {tilt: TfidfTransformer().fit_transform(bags[tilt]) for tilt in bags})


def nbsvm(resources: Resources, known: Known, tilted: bool = False) -> Outcome:
    """Wang and Manning 2012: an SVM on indicators scaled by their count ratios, drawn towards naive Bayes."""
    bags = resources.get("tilted", _tilted) if tilted else {0.0: resources.get("counts", _counts).sign()}
    present = bags[0.0].sign()

    @cache
    def scaled(refit: bool, tilt: float) -> Any:
        samples = known.both if refit else known.train
        ratios = count_ratios(present[samples.rows], samples.targets, np.ones((len(samples.rows), 1)))
        return normalize(bags[tilt] @ sparse.diags_array(ratios[:, 0]))

    @cache
    def model(refit: bool, tilt: float, strength: float) -> LinearSVC:
        return _svm(scaled(refit, tilt), known.both if refit else known.train, strength)

    def fit(samples: Labels, C: float, beta: float, tilt: float = 0.0) -> np.ndarray:
        refit = samples is known.both
        svm = model(refit, tilt, C)
        weights = (1 - beta) * np.abs(svm.coef_).mean() + beta * svm.coef_[0]
        return scaled(refit, tilt) @ weights + beta * svm.intercept_

    settings = [
        {"C": 30.0, "beta": beta, **({"tilt": tilt} if tilted else {})} for tilt in bags for beta in BETAS
    ]
    return tune(known, settings, fit, C=STRENGTHS, beta=BETAS)


def _lexicon_features(corpus: Corpus) -> dict[str, np.ndarray]:
    reviews, pretrained = corpus.reviews, corpus.pretrained
    documents, words, counts = lexicon_counts(reviews)
    signs = np.array([(word in reviews.positive_words) - (word in reviews.negative_words) for word in words])
    covered = [word for word in words if word in pretrained]
    return {
        "difference": counts @ signs,
        "share": row_normalized(counts) @ signs,
        "lexicon-words": scale(
            row_normalized(count_words(documents, covered)) @ np.array([pretrained[word] for word in covered])
        ),
        "all-words": scale(row_normalized(count_words(documents, corpus.words)) @ corpus.vectors),
    }


def lexicon_rule(resources: Resources, known: Known) -> Outcome:
    features = resources.get("lexicon", _lexicon_features)
    return tune(known, [{"rule": "difference"}, {"rule": "share"}], lambda samples, rule: features[rule])


def two_stage_googlenews(resources: Resources, known: Known) -> Outcome:
    features = resources.get("lexicon", _lexicon_features)
    return logistic_regression(known, {name: features[name] for name in ("lexicon-words", "all-words")})


METHODS: dict[str, Method] = {
    "el-auto": embedding_learner,
    "constant": constant,
    "lexicon-rule": lexicon_rule,
    "tfidf-svm": tfidf_svm,
    "tfidf-svm-tilted": tilted_tfidf_svm,
    "nbsvm": nbsvm,
    "nbsvm-tilted": partial(nbsvm, tilted=True),
    "two-stage-googlenews": two_stage_googlenews,
}
_level = partial(embedding_learner, tilt=0.0)
ABLATIONS: dict[str, Method] = {
    "el-training-labels-only": partial(embedding_learner, train_only=True),
    "el-words": partial(_level, vectors=False, lexicon=False, count_ratios=False, pairs=False),
    "el-words-pairs": partial(_level, vectors=False, lexicon=False, count_ratios=False),
    "el-words-pairs-ratios": partial(_level, vectors=False, lexicon=False),
    "el-words-pairs-ratios-vectors": partial(_level, lexicon=False),
    "el-without-tilt": _level,
}
