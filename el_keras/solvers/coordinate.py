"""Coordinate descent on the dual (17): the hinge, a dense kernel, no intercept."""

import numba
import numpy as np

from el_keras.losses import QuadraticLoss
from el_keras.solvers.newton import Fit
from el_keras.solvers.spaces import KernelSpace

MAX_EPOCHS = 2000
MAX_ROUNDS = 10


@numba.njit(cache=True, fastmath=True, nogil=True)
def _gap(
    targets: np.ndarray, caps: np.ndarray, dual: np.ndarray, image: np.ndarray, rho: float
) -> tuple[float, float]:
    """The duality gap, and its share of the objective."""
    gap = objective = 0.0
    for i in range(len(dual)):
        slack = 1 - targets[i] * image[i] / rho
        gap += caps[i] * max(slack, 0.0) - dual[i] * targets[i] * slack
        objective += caps[i] * max(slack, 0.0) + dual[i] * image[i] / (2 * rho)
    return gap, gap / objective


@numba.njit(cache=True, fastmath=True, nogil=True)
def _descend(
    kernel: np.ndarray,
    targets: np.ndarray,
    caps: np.ndarray,
    dual: np.ndarray,
    image: np.ndarray,
    rho: float,
    tol: float,
) -> None:
    """Improve `dual` (alpha * y) and `image` (kernel @ dual) in place until the relative gap is `tol`."""
    size = len(dual)
    order, state = np.arange(size), 1
    for _ in range(MAX_EPOCHS):
        gap, relative = _gap(targets, caps, dual, image, rho)
        if relative <= tol:
            return
        # A fixed order is slow on kernels with one dominant eigenvector, as a graph's has.
        for last in range(size - 1, 0, -1):
            state = state * 48271 % 2147483647
            other = state % (last + 1)
            order[last], order[other] = order[other], order[last]
        for i in order:
            alpha = dual[i] * targets[i]
            slack = 1 - targets[i] * image[i] / rho
            # A sample far below the mean share of the gap is not worth a pass over its row.
            if caps[i] * max(slack, 0.0) - alpha * slack <= 0.5 * gap / size:
                continue
            moved = min(max(alpha + slack * rho / kernel[i, i], 0.0), caps[i]) * targets[i]
            change, row = moved - dual[i], kernel[i]
            dual[i] = moved
            for j in range(size):
                image[j] += change * row[j]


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
            if converged := _gap(self.targets, self.weights, dual, image, rho)[1] <= tol:
                break
            _descend(self._rough_kernel, self.targets, self.weights, dual, image.copy(), rho, tol / 2)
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
