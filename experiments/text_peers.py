"""The methods that `make compare` runs on the reviews."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize, scale
from sklearn.svm import LinearSVC

from el_keras import TextEmbeddingClassifier
from el_keras.estimators.samples import Samples
from el_keras.evaluation.comparison import Known, Method, Outcome, Resources, constant, describe, tune
from el_keras.evaluation.graph_methods import logistic_regression
from el_keras.graph import row_normalized
from el_keras.text.priors import count_ratios
from el_keras.text.tokens import count_words, tokenize

from .datasets.reviews import Reviews
from .review_inputs import lexicon_counts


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
    return {word for text in reviews.texts for word in tokenize(text)}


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
        "setting": describe({**model.shares_, "strength": model.strength_}),
        "validation_error": 1 - model.best_score_,
    }


def _counts(corpus: Corpus) -> sparse.csr_array:
    """Words and pairs by the same tokenizer as ours. A term of one review alone cannot reach another."""
    counter = CountVectorizer(
        tokenizer=tokenize, token_pattern=None, lowercase=False, ngram_range=(1, 2), min_df=2
    )
    return sparse.csr_array(counter.fit_transform(corpus.reviews.texts), dtype=np.float64)


def _svm(features: Any, samples: Samples, strength: float) -> LinearSVC:
    return LinearSVC(C=strength, tol=1e-2, random_state=0).fit(features[samples.rows], samples.codes)


def tfidf_svm(resources: Resources, known: Known) -> Outcome:
    counts = resources.get("counts", _counts)
    forms = {
        "log": TfidfTransformer(sublinear_tf=True).fit_transform(counts),
        "binary": TfidfTransformer().fit_transform(counts > 0),
    }
    settings = [{"counts": form, "C": strength} for form in forms for strength in (0.3, 3.0, 30.0)]
    return tune(
        known,
        settings,
        lambda samples, counts, C: _svm(forms[counts], samples, C).decision_function(forms[counts]),
    )


def nbsvm(resources: Resources, known: Known) -> Outcome:
    """Wang and Manning 2012: an SVM on indicators scaled by their count ratios, drawn towards naive Bayes."""
    present = sparse.csr_array(resources.get("counts", _counts) > 0, dtype=np.float64)
    fitted: dict[tuple[int, float], tuple[Any, LinearSVC]] = {}

    def fit(samples: Samples, C: float, beta: float) -> np.ndarray:
        if (key := (len(samples.rows), C)) not in fitted:
            ratios = count_ratios(present[samples.rows], samples.targets, np.ones((len(samples.rows), 1)))
            features = normalize(present @ sparse.diags_array(ratios[:, 0]))
            fitted[key] = features, _svm(features, samples, C)
        features, model = fitted[key]
        return (
            features @ ((1 - beta) * np.abs(model.coef_).mean() + beta * model.coef_[0])
            + beta * model.intercept_
        )

    return tune(
        known,
        [{"C": strength, "beta": beta} for strength in (0.3, 3.0, 30.0) for beta in (0.25, 0.5, 1.0)],
        fit,
    )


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
    "nbsvm": nbsvm,
    "two-stage-googlenews": two_stage_googlenews,
}
ABLATIONS: dict[str, Method] = {
    "el-training-labels-only": partial(embedding_learner, train_only=True),
    "el-words": partial(embedding_learner, vectors=False, lexicon=False, count_ratios=False, pairs=False),
    "el-words-pairs": partial(embedding_learner, vectors=False, lexicon=False, count_ratios=False),
    "el-words-pairs-ratios": partial(embedding_learner, vectors=False, lexicon=False),
    "el-words-pairs-ratios-vectors": partial(embedding_learner, lexicon=False),
}
