"""Word2Vec and Doc2Vec by gensim, the same in every process: one worker thread and a fixed seed."""

from collections.abc import Sequence

import numpy as np

EPOCHS = 20


def _shuffled(size: int) -> list[int]:
    """A corpus sorted by label would leave its order in the vectors, as the learning rate decays."""
    return np.random.default_rng(0).permutation(size).tolist()


def word2vec(documents: Sequence[Sequence[str]], words: Sequence[str], dimension: int) -> np.ndarray:
    """One row for each of `words`; zeros for a word that the corpus lacks."""
    from gensim.models import Word2Vec

    corpus = [list(documents[row]) for row in _shuffled(len(documents))]
    trained = Word2Vec(corpus, vector_size=dimension, min_count=1, epochs=EPOCHS, workers=1, seed=0).wv
    zero = np.zeros(dimension, dtype=np.float32)
    return np.array([trained[word] if word in trained.key_to_index else zero for word in words])


def doc2vec(documents: Sequence[Sequence[str]], dimension: int) -> np.ndarray:
    """The trained vector of each document; `infer_vector` would differ from one process to the next."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    order = _shuffled(len(documents))
    corpus = [TaggedDocument(list(documents[row]), [tag]) for tag, row in enumerate(order)]
    trained = Doc2Vec(corpus, vector_size=dimension, min_count=2, epochs=EPOCHS, workers=1, seed=0)
    return trained.dv.vectors[np.argsort(order)]


def skip_gram(walks: list[list[int]], size: int, dimension: int, window: int) -> np.ndarray:
    """DeepWalk's model: one pass over walks on the nodes 0, ..., size - 1."""
    from gensim.models import Word2Vec

    trained = Word2Vec(
        walks, vector_size=dimension, window=window, sg=1, min_count=1, epochs=1, workers=1, seed=0
    ).wv
    return trained.vectors[[trained.key_to_index[node] for node in range(size)]]
