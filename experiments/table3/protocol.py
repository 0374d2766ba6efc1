"""Table 3's settings."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    depths: Sequence[int] = (0, 1, 2, 4)
    units: int = 128
    learning_rate: float = 0.005
    max_steps: int = 500
    stop_accuracy: float = 0.99
    lambda2: Sequence[float] = (0.001, 0.01, 0.1, 1, 5, 10, 15)
    # For the transfer stage from Word2Vec, which is only el-lle's start. Adam moves a coordinate by about
    # 0.005 a step, so at 1 already it stays within 0.0025 of its anchor: larger values add nothing.
    word2vec_lambda2: Sequence[float] = (0.001, 0.01, 0.1, 1)
    # The LLE stage is scored on validation after 1, 2, 4, ... steps, up to this many.
    smoothing_steps: int = 32
    # From a random start a small lambda2 never smooths, and a linear model needs longer.
    random_lambda2: Sequence[float] = (0.1, 1, 10)
    random_steps: int = 64
    random_linear_steps: int = 256
    # A tuned twin has as many weight decays as the learner has values of lambda2. It is scored on validation
    # after these steps, until its hinge loss there has not fallen for `patience` of them.
    weight_decay: Sequence[float] = (0, 0.1, 0.3, 1, 3, 10, 30)
    twin_steps: Sequence[int] = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 500)
    patience: int = 2
