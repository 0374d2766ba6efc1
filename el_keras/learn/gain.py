"""The one test of whether something helps: a paired test on held-out losses."""

import numpy as np
from scipy.special import ndtri, stdtr


def gain(before: np.ndarray, after: np.ndarray, units: np.ndarray) -> float:
    """How far the losses fall, in standard errors. Samples of one unit count as one piece of evidence.

    With few units the error is itself uncertain, so Student's t is turned into the normal value that is
    as surprising.
    """
    codes = np.unique(units, return_inverse=True)[1]
    gains, count = before - after, codes.max(initial=0) + 1
    if count < 2 or not gains.any():
        return 0.0
    gains = gains / np.abs(gains).max()
    deviations = np.bincount(codes, gains - gains.mean())
    error = np.sqrt(deviations @ deviations * count / (count - 1))
    statistic = gains.sum() / max(error, 1e-9)
    return float(-np.sign(statistic) * ndtri(max(stdtr(count - 1, -abs(statistic)), 1e-15)))


def support(found: float, expected: float) -> float:
    """From 0 to 1, how much of an addition to take, given the gain that was found and the one expected."""
    return float(np.clip(found + expected, 0, 1))
