"""A classifier in the manner of fastText (Joulin and others 2017).

A text is the mean of its n-grams' vectors. Those and a softmax layer are learned by stochastic gradient
descent, at a rate that falls linearly to zero. This is not the fastText program, and it hashes no n-grams.
"""

import numba
import numpy as np
from scipy import sparse

from el_keras.linalg import row_normalized

WIDTH = 50


def fasttext_scores(
    counts: sparse.csr_array, rows: np.ndarray, codes: np.ndarray, classes: int, rate: float, epochs: int
) -> np.ndarray:
    """Train on `rows` of the n-gram counts, and return each text's logits."""
    # As in fastText, a term that training never met is dropped before the mean is taken.
    means = row_normalized(counts[:, np.unique(counts[rows].indices)]).astype(np.float32)
    random, training = np.random.default_rng(0), means[rows]
    table = random.uniform(-1 / WIDTH, 1 / WIDTH, (means.shape[1], WIDTH)).astype(np.float32)
    head = np.zeros((classes, WIDTH), dtype=np.float32)
    order = np.concatenate([random.permutation(len(rows)) for _ in range(epochs)])
    _descend(training.indptr, training.indices, training.data, codes, order, rate, table, head)
    scores = means @ table @ head.T
    # A rate that diverges then scores as a constant, and loses the search.
    return scores if np.isfinite(scores).all() else np.zeros_like(scores)


@numba.njit(fastmath={"reassoc", "contract"})
def _descend(
    starts: np.ndarray,
    terms: np.ndarray,
    shares: np.ndarray,
    codes: np.ndarray,
    order: np.ndarray,
    rate: float,
    table: np.ndarray,
    head: np.ndarray,
) -> None:
    classes, width = head.shape
    mean, pull = np.empty(width, np.float32), np.empty(width, np.float32)
    odds = np.empty(classes, np.float32)
    for step, text in enumerate(order):
        mean[:], pull[:] = 0, 0
        for entry in range(starts[text], starts[text + 1]):
            vector, share = table[terms[entry]], shares[entry]
            for k in range(width):
                mean[k] += share * vector[k]
        for code in range(classes):
            logit = np.float32(0)
            for k in range(width):
                logit += head[code, k] * mean[k]
            odds[code] = logit
        largest = odds.max()
        for code in range(classes):
            odds[code] = np.exp(max(odds[code] - largest, np.float32(-30)))  # subnormal numbers are slow
        total, size = odds.sum(), rate * (1 - step / len(order))
        for code in range(classes):
            move = np.float32(size * ((code == codes[text]) - odds[code] / total))
            for k in range(width):
                pull[k] += move * head[code, k]
                head[code, k] += move * mean[k]
        for entry in range(starts[text], starts[text + 1]):
            vector, share = table[terms[entry]], shares[entry]
            for k in range(width):
                vector[k] += share * pull[k]
