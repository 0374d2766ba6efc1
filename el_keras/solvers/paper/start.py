"""Where the iterative solvers start."""

import numpy as np

from el_keras.losses import QuadraticLoss
from el_keras.solvers.problem import Problem


def starting_point(problem: Problem, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """X where a quadratic U is least, else small noise; beta a random unit vector.

    From X = 0 every iterate is x beta' for the first beta, so the scores do not depend on p.
    """
    random = np.random.default_rng(seed)
    coef = random.normal(size=problem.dimension)
    shape = len(problem.loss.ids), problem.dimension
    if isinstance(problem.loss, QuadraticLoss):
        embedding = problem.loss.anchored(np.zeros(shape))
    else:  # X = 0 is a stationary point of the ordinal and multi-word losses
        embedding = random.normal(scale=0.1, size=shape)
    return embedding, coef / np.linalg.norm(coef)
