"""The linear problem (16) as a Keras model: Algorithm 2, by the layer and its callback."""

from functools import lru_cache

import keras
import numpy as np

from el_keras import ConstrainedEmbedding, EmbeddingProjection
from el_keras.losses import EmbeddingLoss
from el_keras.nn.access import as_array
from el_keras.nn.full_batch import Trainer, whole_batch
from el_keras.solvers import Problem, Solution

# Only the product of the penalties matters. At this lambda1 the best beta is at most about two.
_LAMBDA1 = 0.1


def solve_by_layer(problem: Problem, stages: list[tuple[float, float]], steps: int) -> Solution:
    """From X = 0 and beta = 1, `steps` steps for each stage.

    A stage says how far a step moves a sample's score, and gives beta's learning rate over beta^2. The rates
    are set in those units, because the best beta shrinks with the penalties. Long steps carry the labels to
    the other rows, which only the proximal step moves. Short ones are needed at the end, since a score jumps
    about the hinge's kink by a step's length, and so does beta.
    """
    model, trainer, for_beta, for_table = _model(problem.loss, steps)
    layer, head = model.layers
    layer.embeddings.assign(np.zeros(layer.embeddings.shape, np.float32))
    head.kernel.assign([[1.0]])
    lambda2 = problem.lambda1 * problem.lambda2 / _LAMBDA1
    batches = whole_batch(problem.rows, problem.targets[:, None])
    for move, beta_rate in stages:
        # A sample's gradient is beta / n, so a step moves its score by rate * beta^2 / n.
        squared = as_array(head.kernel).item() ** 2
        for_table.learning_rate = rate = move * len(problem.rows) / squared
        for_beta.learning_rate = beta_rate * squared
        trainer.fit(batches, steps, [EmbeddingProjection(rate * lambda2)])
    scale = np.sqrt(_LAMBDA1 / problem.lambda1)
    embedding, coef = as_array(layer.embeddings) / scale, as_array(head.kernel)[:, 0] * scale
    return Solution(embedding, coef, 0.0, problem.objective(embedding, coef, 0.0), converged=False)


@lru_cache(2)  # tracing takes as long as hundreds of steps
def _model(loss: EmbeddingLoss, steps: int) -> tuple[keras.Model, Trainer, keras.Optimizer, keras.Optimizer]:
    head = keras.layers.Dense(1, use_bias=False, kernel_regularizer=keras.regularizers.L2(_LAMBDA1))
    model = keras.Sequential([keras.Input((), dtype="int32"), ConstrainedEmbedding(loss, 1), head])
    for_beta, for_table = keras.optimizers.SGD(), keras.optimizers.SGD()
    trainer = Trainer(model, for_beta, for_table, loss="hinge", steps_per_execution=steps)
    return model, trainer, for_beta, for_table
