"""What Table 3 derives from the reviews without their labels: counts, the graph and the vectors."""

import string
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import Graph
from el_keras.evaluation.runner import fingerprint
from el_keras.words.tokens import count_words

from .. import gensim_models as training
from ..cache import cached_arrays
from ..datasets.reviews import Reviews, load_vectors

POSITIVE_THRESHOLD = 12
NEGATIVE_THRESHOLD = 4


@dataclass(frozen=True)
class ReviewInputs:
    counts: sparse.csr_array  # (reviews, lexicon words)
    cliques: np.ndarray  # +1, -1, or 0 for an isolated review
    pretrained: np.ndarray  # (lexicon words, d)
    dimensions: list[int]
    word2vec: dict[int, np.ndarray]
    doc2vec: dict[int, np.ndarray]
    details: dict[str, Any]

    def graph(self) -> Graph:
        linked = (self.cliques[:, None] == self.cliques) & (self.cliques != 0)
        np.fill_diagonal(linked, False)
        return Graph(sparse.csr_array(linked))


def paper_tokens(text: str, stop_words: Collection[str]) -> list[str]:
    """Strip punctuation, split on white space, drop stop words."""
    bare = text.translate(str.maketrans("", "", string.punctuation))
    return [word for word in bare.split() if word not in stop_words]


def lexicon_counts(reviews: Reviews) -> tuple[list[list[str]], list[str], sparse.csr_array]:
    """Each review's tokens, the lexicon words among them, and their counts."""
    documents = [paper_tokens(text, reviews.stop_words) for text in reviews.texts]
    words = sorted(
        {word for document in documents for word in document}
        & (reviews.positive_words | reviews.negative_words)
    )
    return documents, words, count_words(documents, words)


def gensim_models(method: str, dimensions: list[int]) -> list[tuple[str, int]]:
    """The models that a row needs. At the largest p, el-lle and its twin use the pretrained vectors."""
    if method in ("el-lle", "two-stage-word2vec-tuned"):
        return [("word2vec", p) for p in dimensions[:-1]]
    kinds = [kind for kind in ("word2vec", "doc2vec") if method == f"two-stage-{kind}"]
    return [(kind, p) for kind in kinds for p in dimensions]


def prepare_reviews(
    reviews: Reviews,
    vectors: str,
    dimensions: list[int],
    cache: Path,
    jobs: int | None = None,
    methods: Collection[str] | None = None,
) -> ReviewInputs:
    """Trains the gensim models that `methods` need, or else all."""
    documents, words, counts = lexicon_counts(reviews)
    balance = counts @ np.array(
        [(word in reviews.positive_words) - (word in reviews.negative_words) for word in words]
    )
    cliques = np.select([balance > POSITIVE_THRESHOLD, -balance > NEGATIVE_THRESHOLD], [1, -1], 0)
    found, title = load_vectors(vectors, words)
    if not found.found:
        raise ValueError(f"None of the {len(words)} lexicon words has a vector in {title}.")
    pretrained, covered = found.table(words), np.array([word in found.found for word in words])

    corpus = fingerprint(documents, words)
    makers: dict[str, Callable[[], np.ndarray]] = {}
    for p in reversed(dimensions):
        makers[f"word2vec-{p}"] = partial(training.word2vec, documents, words, p)
        makers[f"doc2vec-{p}"] = partial(training.doc2vec, documents, p)
    if methods:
        needed = {f"{kind}-{p}" for method in methods for kind, p in gensim_models(method, dimensions)}
        makers = {name: maker for name, maker in makers.items() if name in needed}
    tables = {
        name: table
        for name, (table, _) in cached_arrays(
            cache, fingerprint(corpus, training.EPOCHS), makers, jobs
        ).items()
    }

    details = {
        "corpus_fingerprint": corpus,
        "lexicon_words": len(words),
        "cliques": [int(np.sum(cliques == side)) for side in (1, -1, 0)],
        "vectors": title,
        "vectors_fingerprint": fingerprint(pretrained),
        "words_covered": int(covered.sum()),
        "occurrences_covered": round(float(counts.sum(axis=0)[covered].sum() / counts.sum()), 4),
        "gensim_epochs": training.EPOCHS,
    }
    word2vec, doc2vec = (
        {p: tables[f"{kind}-{p}"] for p in dimensions if f"{kind}-{p}" in tables}
        for kind in ("word2vec", "doc2vec")
    )
    return ReviewInputs(counts, cliques, pretrained, dimensions, word2vec, doc2vec, details)
