"""The tasks whose items are texts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from el_keras.data.labels import class_samples
from el_keras.evaluation.comparison import Resources
from el_keras.evaluation.runner import fingerprint
from el_keras.words.tables import EXTRA_WORDS

from ..datasets.reviews import load_reviews, load_vectors
from ..rivals import reviews
from .task import Data, Request, Task

_REVIEWS_NOTE = (
    "On the reviews each variant that is asked for adds one part of U to the one above; el-without-tilt has "
    "them all, with the lexicon. "
    "el-auto may also weigh a term by its place in the review, which is no part of U, so the rivals "
    "tfidf-svm-tilted and nbsvm-tilted get the same choice."
)


def _reviews(request: Request) -> Data:
    loaded = load_reviews()
    found, title = load_vectors(request.vectors, reviews.vocabulary(loaded), first=EXTRA_WORDS)
    corpus = reviews.Corpus(replace(loaded, targets=np.zeros(0)), list(found.found), found.table(found.found))
    settings = {
        "data_fingerprint": fingerprint(loaded.texts, loaded.targets),
        "vectors": title,
        "vectors_fingerprint": fingerprint(corpus.vectors),
    }
    samples = class_samples(np.arange(len(corpus)), loaded.targets)
    return Data(f"Movie reviews, with {title}", Resources(corpus), samples, settings)


TASKS = {
    "reviews": Task(
        _reviews,
        reviews.METHODS,
        50,
        ablations=reviews.ABLATIONS,
        on_request=list(reviews.ABLATIONS),
        notes=[_REVIEWS_NOTE],
        paper=(0.188, 0.003),
    ),
}
