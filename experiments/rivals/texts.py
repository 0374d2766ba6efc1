"""The rivals on the collections of texts. `resources.attributes` holds the small encoder's vectors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from el_keras.data.labels import BINARY, Labels
from el_keras.evaluation.comparison import Outcome, Resources, tune
from el_keras.evaluation.graph_methods import all_classes, logistic_scores
from el_keras.evaluation.protocol import Known
from el_keras.learn.class_balance import class_targets

from .fasttext import fasttext_scores

ENCODER, REVISION = "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
RECOMMENDED = "intfloat/e5-base-v2"
REVISIONS = {ENCODER: REVISION, RECOMMENDED: "f52bf8ec8c7124536f0efb74aca902b2995e5bcd"}
FEW_LABELS = 1000  # up to here, a validation part is too small to choose on
MANY_CLASSES = 10
SETFIT_STEPS = 150


def texts_of(resources: Resources) -> list[str]:
    """The texts are the task's data, unless that is a graph, in which case they were made with it."""
    return resources.get("texts", list)


def names_of(resources: Resources) -> list[str]:
    """Of the classes, in their order; none unless they were made with the data."""
    return resources.get("names", lambda _: [])


def encoder_of(resources: Resources) -> Any:
    """The one that our rows have."""
    return resources.get("encoder", lambda _: None)


def _tuned(
    known: Known,
    settings: list[dict[str, Any]],
    fit: Callable[..., np.ndarray],
    softmax: bool = True,
    **ladders: Sequence[Any],
) -> Outcome:
    few, refit = len(known.both.rows) <= FEW_LABELS, np.empty(0)

    def remembered(samples: Labels, **setting: Any) -> np.ndarray:
        nonlocal refit
        refit = fit(samples, **setting)
        return refit

    scores, chosen = tune(known, settings, remembered, 5 if few else 1, **ladders)
    # Thresholds that are chosen on few labels, or for many classes, are noisier than the model's own. On
    # development splits they cost logistic regression 4 points with 16 labels, and 0.7 with 77 classes.
    # An SVM scores each class on its own, so it gains from them however many classes there are.
    own = few if known.both.kind == BINARY else softmax and known.both.targets.shape[1] > MANY_CLASSES
    return refit if own else scores, chosen


def _counts(resources: Resources) -> dict[str, sparse.csr_array]:
    """A term of one text alone cannot reach another. Marks such as ? and ! count as words."""
    texts = texts_of(resources)
    counters = {
        "words": CountVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2),
        "letters": CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2),
    }
    return resources.get(
        "counts",
        lambda _: {name: sparse.csr_array(each.fit_transform(texts)) for name, each in counters.items()},
    )


def _with_both(terms: Mapping[str, Any], weight: float = 1.0) -> dict[str, sparse.csr_array]:
    return {**terms, "both": sparse.hstack([*terms.values()], format="csr") * weight}


def tfidf_svm(resources: Resources, known: Known) -> Outcome:
    weighting = TfidfTransformer(sublinear_tf=True)
    forms = _with_both(
        {name: weighting.fit_transform(each) for name, each in _counts(resources).items()}, 0.5**0.5
    )

    def fit(samples: Labels, terms: str, C: float) -> np.ndarray:
        features = forms[terms][:, np.unique(forms[terms][samples.rows].indices)]
        svm = LinearSVC(C=C, tol=1e-2, random_state=0).fit(features[samples.rows], samples.codes)
        return all_classes(svm.decision_function(features), svm.classes_, samples)

    settings = [{"terms": terms, "C": 1.0} for terms in forms]
    return _tuned(known, settings, fit, softmax=False, C=(0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0))


def fasttext_style(resources: Resources, known: Known) -> Outcome:
    forms = _with_both(_counts(resources))

    def fit(samples: Labels, terms: str, rate: float, epochs: int) -> np.ndarray:
        classes = max(samples.targets.shape[1], 2)
        logits = fasttext_scores(forms[terms], samples.rows, samples.codes, classes, rate, epochs)
        return logits[:, 1:] - logits[:, :1] if samples.kind == BINARY else logits

    start = {"rate": 1.0, "epochs": 20 if len(known.both.rows) > FEW_LABELS else 80}
    settings = [{"terms": terms, **start} for terms in ("words", "both")]
    return _tuned(known, settings, fit, rate=(0.03, 0.1, 0.3, 1.0, 3.0, 10.0), epochs=(5, 20, 80, 320))


def encoder_logistic(resources: Resources, known: Known) -> Outcome:
    return _logistic(resources.attributes, known)


def recommended_logistic(resources: Resources, known: Known) -> Outcome:
    """On our rows' vectors. A class's name is moved among the texts, and may count as one more example."""
    texts, names = texts_of(resources), names_of(resources)
    vectors = encoder_of(resources).encode(texts + names)
    if names:
        vectors[len(texts) :] += vectors[: len(texts)].mean(axis=0) - vectors[len(texts) :].mean(axis=0)
    # These vectors lie close together, and as they stand the usual ladder would be far too strong for them.
    vectors = vectors - vectors[: len(texts)].mean(axis=0)
    return _logistic(vectors / np.sqrt(vectors.var(axis=0).sum()), known, len(names))


def _logistic(vectors: np.ndarray, known: Known, names: int = 0) -> Outcome:
    """The last `names` vectors are those of the classes."""
    # Both forms have rows of about unit length, so that one ladder serves them.
    plain, size = vectors.astype(np.float64), len(vectors) - names
    forms = {"plain": plain, "standardised": scale(plain) / plain.shape[1] ** 0.5}

    def fit(samples: Labels, vectors: str, C: float, named: bool = False) -> np.ndarray:
        if named:
            rows, targets = (
                np.r_[samples.rows, size : size + names],
                np.vstack([samples.targets, class_targets(samples)]),
            )
            samples = replace(samples, rows=rows, targets=targets, weights=np.ones(len(rows)))
        return logistic_scores(forms[vectors], samples, C)[:size]

    more = [{}, {"named": True}] if names and len(known.both.rows) <= FEW_LABELS else [{}]
    settings = [{"vectors": name, "C": 10.0, **each} for name in forms for each in more]
    return _tuned(
        known, settings, fit, C=(0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 10000.0)
    )
