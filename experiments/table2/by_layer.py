"""The linear problem (16) as a Keras model: Algorithm 2, by the layer and its callback."""

from functools import lru_cache
from itertools import repeat

import keras
import numpy as np

from el_keras import ConstrainedEmbedding, EmbeddingProjection
from el_keras.losses import EmbeddingLoss
from el_keras.nn.access import as_array
from el_keras.solvers import Problem, Solution

# Only the product of the penalties matters. At this lambda1 the best beta is near one, whatever the product.
_LAMBDA1 = 0.1
_RATE_OF_BETA = 0.2


def solve_by_layer(problem: Problem, stages: int, steps: int) -> Solution:
    """From X = 0 and beta = 1. The hinge has a kink, so the rate is halved after each stage of `steps`."""
    model, table_optimizer = _model(problem.loss, steps)
    layer, head = model.layers
    layer.embeddings.assign(np.zeros(layer.embeddings.shape, np.float32))
    head.kernel.assign([[1.0]])
    lambda2 = problem.lambda1 * problem.lambda2 / _LAMBDA1
    batches = repeat((problem.rows.astype(np.int32), problem.targets[:, None].astype(np.float32)))
    for stage in range(stages):
        # A sample's gradient is 1 / n, so the first steps move its score by about a half.
        table_optimizer.learning_rate = rate = len(problem.rows) / 2 ** (stage + 1)
        projection = EmbeddingProjection(rate * lambda2)
        model.fit(
            (batch for batch in batches),
            steps_per_epoch=steps,
            shuffle=False,
            verbose=0,
            callbacks=[projection],
        )
    scale = np.sqrt(_LAMBDA1 / problem.lambda1)
    embedding, coef = as_array(layer.embeddings) / scale, as_array(head.kernel)[:, 0] * scale
    return Solution(embedding, coef, 0.0, problem.objective(embedding, coef, 0.0), converged=False)


@lru_cache(2)  # tracing takes as long as training
def _model(loss: EmbeddingLoss, steps: int) -> tuple[keras.Model, keras.optimizers.Optimizer]:
    head = keras.layers.Dense(1, use_bias=False, kernel_regularizer=keras.regularizers.L2(_LAMBDA1))
    model = keras.Sequential([keras.Input((), dtype="int32"), ConstrainedEmbedding(loss, 1), head])
    for_table = keras.optimizers.SGD(1.0)
    shared_out = keras.optimizers.OptimizerMap(
        keras.optimizers.SGD(_RATE_OF_BETA), {".*embeddings": for_table}
    )
    model.compile(
        keras.optimizers.MultiOptimizer(shared_out),
        "hinge",
        steps_per_execution=steps,
        jit_compile=False,
        auto_scale_loss=False,
    )
    return model, for_table
