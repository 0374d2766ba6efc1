"""Coordinate descent on the dual (17): the hinge, a dense kernel, no intercept."""

import numpy as np

from el_keras.backend.coordinate import descend_dual, hinge_gap
from el_keras.losses import QuadraticLoss
from el_keras.solvers.newton import Fit
from el_keras.solvers.spaces import KernelSpace

MAX_ROUNDS = 10


class CoordinateMachine:
    """Solves what `NewtonMachine` does, for one column, starting from the nearest solutions so far."""

    def __init__(
        self, loss: QuadraticLoss, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        self.targets, self.weights = targets, weights
        self.kernel = np.empty((len(rows), len(rows)))
        for sample, row in enumerate(rows):  # several times faster than one fancy index
            np.take(loss.dense_covariance[row], rows, out=self.kernel[sample], mode="clip")
        self._rough_kernel = self.kernel.astype(np.float32)
        self.space = KernelSpace(loss, rows, self.kernel.__matmul__)
        self.solved: dict[float, np.ndarray] = {}

    def solve(self, rho: float, tol: float) -> Fit:
        dual = self.targets * np.clip(self.targets * self._guess(rho), 0, self.weights)
        # The sweeps are bound by memory, so they read a single-precision kernel. Their rounding is in
        # proportion to how far they move, and each round starts from, and is judged by, the exact image.
        for _ in range(MAX_ROUNDS):
            image = self.kernel @ dual
            if converged := hinge_gap(self.targets, self.weights, dual, image, rho)[1] <= tol:
                break
            descend_dual(self._rough_kernel, self.targets, self.weights, dual, image.copy(), rho, tol / 2)
        else:
            image = self.kernel @ dual
        self.solved[rho] = dual
        scores = image[:, None] / rho
        return Fit(rho, scores, dual[:, None] / rho, np.zeros((0, 1)), scores, dual[:, None], converged)

    def feasible(self, fit: Fit) -> tuple[Fit, np.ndarray]:
        """The fit, whose dual point a is feasible as it is, and the square root of a'Ka."""
        return fit, fit.rho * fit.norm

    def _guess(self, rho: float) -> np.ndarray:
        """The dual solution is piecewise linear in rho, and zero at zero."""
        known = {0.0: np.zeros(len(self.targets)), **self.solved}
        if len(known) == 1:
            return known[0.0]
        near, far = sorted(known, key=lambda other: abs(other - rho))[:2]
        return known[near] + (known[far] - known[near]) * ((rho - near) / (far - near))
