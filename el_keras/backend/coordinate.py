"""The sweeps of coordinate descent on the hinge's dual (17)."""

import numba
import numpy as np

MAX_EPOCHS = 2000


@numba.njit(cache=True, fastmath=True, nogil=True)
def hinge_gap(
    targets: np.ndarray, caps: np.ndarray, dual: np.ndarray, image: np.ndarray, rho: float
) -> tuple[float, float]:
    """The duality gap, and its share of the objective.

    Reference:
        risk, penalty = caps @ np.maximum(1 - targets * image / rho, 0), dual @ image / (2 * rho)
        gap = risk + penalty - (dual @ targets - penalty)
        return gap, gap / (risk + penalty)
    """
    gap = objective = 0.0
    for i in range(len(dual)):
        slack = 1 - targets[i] * image[i] / rho
        gap += caps[i] * max(slack, 0.0) - dual[i] * targets[i] * slack
        objective += caps[i] * max(slack, 0.0) + dual[i] * image[i] / (2 * rho)
    return gap, gap / objective


@numba.njit(cache=True, fastmath=True, nogil=True)
def descend_dual(
    kernel: np.ndarray,
    targets: np.ndarray,
    caps: np.ndarray,
    dual: np.ndarray,
    image: np.ndarray,
    rho: float,
    tol: float,
) -> None:
    """Improve `dual` (alpha * y) and `image` (kernel @ dual) in place until the relative gap is `tol`.

    Reference:
        root = linalg.cholesky(kernel * np.outer(targets, targets))
        wanted = linalg.solve_triangular(root, np.full(len(dual), rho), trans="T")
        dual[:] = targets * optimize.lsq_linear(root, wanted, (0, caps), "bvls").x
        image[:] = kernel @ dual
    """
    size = len(dual)
    order, state = np.arange(size), 1
    for _ in range(MAX_EPOCHS):
        gap, relative = hinge_gap(targets, caps, dual, image, rho)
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
