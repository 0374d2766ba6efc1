"""A rival: Kipf and Welling's two-layer graph convolutional network, for a graph without features."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice

import numpy as np
from scipy import sparse

from el_keras.evaluation.comparison import Outcome, Resources, tune
from el_keras.evaluation.protocol import Known
from el_keras.products import multiply
from el_keras.selection.samples import Samples
from el_keras.surrogates import Logistic

from ..table3.adam import Adam

WIDTH, RATE, STRIDE = 16, 0.01, 25
EPOCHS = (25, 50, 100, 200, 400, 800)
DECAYS = (1e-2, 5e-4, 2e-5, 1e-6)


def scores_and_gradients(
    adjacency: sparse.csr_array, weights: list[np.ndarray], samples: Samples, keep: np.ndarray | float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Scores A relu(A W0 + b0) W1 + b1, and the gradients of the mean logistic loss."""
    first, first_bias, second, second_bias = weights
    hidden = np.maximum(multiply(adjacency, first) + first_bias, 0) * keep
    scores = multiply(adjacency, hidden @ second) + second_bias
    slopes = np.zeros_like(scores)
    slopes[samples.rows] = Logistic().slope(scores[samples.rows], samples.targets) / len(samples.rows)
    spread = multiply(adjacency, slopes)
    back = (spread * second.T) * (hidden > 0) * keep
    return scores, [multiply(adjacency, back), back.sum(axis=0), hidden.T @ spread, slopes.sum(axis=0)]


def _training(adjacency: sparse.csr_array, samples: Samples, decay: float) -> Iterator[np.ndarray]:
    """Adam with dropout 0.5. Yields the scores after every `STRIDE` epochs."""
    random, size = np.random.default_rng(0), adjacency.shape[0]
    weights = [
        (random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) * (len(shape) - 1)).astype(np.float32)
        for shape in [(size, WIDTH), (WIDTH,), (WIDTH, 1), (1,)]
    ]
    optimisers = [Adam((1, weight.size), RATE) for weight in weights]
    for epoch in count(1):
        keep = 2 * random.integers(0, 2, (size, WIDTH), dtype=np.int8).astype(np.float32)
        gradients = scores_and_gradients(adjacency, weights, samples, keep)[1]
        gradients[0] += np.float32(decay) * weights[0]
        for optimiser, weight, gradient in zip(optimisers, weights, gradients, strict=True):
            optimiser.plain_step(weight.reshape(1, -1), gradient.reshape(1, -1))
        if epoch % STRIDE == 0:
            yield scores_and_gradients(adjacency, weights, samples, 1.0)[0]


def _resumable(training: Iterator[np.ndarray]) -> Callable[[int], np.ndarray]:
    """The scores after any number of epochs, training only as far as is asked."""
    seen: list[np.ndarray] = []

    def after(epochs: int) -> np.ndarray:
        seen.extend(islice(training, max(epochs // STRIDE - len(seen), 0)))
        return seen[epochs // STRIDE - 1]

    return after


def gcn(resources: Resources, known: Known) -> Outcome:
    links = resources.data.weights + sparse.eye_array(len(resources.data))
    root = sparse.diags_array(links.sum(axis=1) ** -0.5)
    adjacency = sparse.csr_array(root @ links @ root, dtype=np.float32)

    @cache
    def run(refit: bool, decay: float) -> Callable[[int], np.ndarray]:
        return _resumable(_training(adjacency, known.both if refit else known.train, decay))

    return tune(
        known,
        [{"decay": decay, "epochs": epochs} for decay in DECAYS[1:3] for epochs in EPOCHS[:4]],
        lambda samples, decay, epochs: run(samples is known.both, decay)(epochs),
        decay=DECAYS,
        epochs=EPOCHS,
    )
