"""The documents' kernel, and the terms' scores that a fit under it implies."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from el_keras.products import multiply
from el_keras.solvers.newton import NewtonMachine
from el_keras.solvers.spaces import SampleSpace
from el_keras.sources.graph import reciprocal
from el_keras.surrogates import Squared
from el_keras.text import priors

Shares = Mapping[str, float]


class Kernels:
    """B Q^-1 B' for any shares of the parts of Q^-1, in each fold and for each output.

    `weights` has a column for each fold, and a last one for all labels.
    """

    def __init__(self, bags: sparse.csr_array, targets: np.ndarray, weights: np.ndarray) -> None:
        self.bags, self.targets, self.weights = bags, targets, weights
        self.factors: dict[str, priors.Factor] = {}
        self._present = sparse.csr_array(bags != 0, dtype=np.float64)
        frequency = self._present.sum(axis=0)
        self._rarity = np.log((1 + bags.shape[0]) / (1 + frequency)) + 0.1
        self._energy = bags.power(2).mean(axis=0) - bags.mean(axis=0) ** 2
        # Most pairs occur in one document only, and add to nothing but the kernel's diagonal.
        self._common, self._single = np.flatnonzero(frequency > 1), np.flatnonzero(frequency == 1)
        self._shared = bags[:, self._common]
        self._shared_transposed, self._own = self._shared.T.tocsr(), bags[:, self._single].power(2)
        self._ratios: dict[tuple[int, ...], np.ndarray] = {}

    def variances(self, shares: Shares, folds: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The diagonal part of Q^-1, with a column for each of these (fold, output)."""
        total = np.zeros((len(self._rarity), len(folds)))
        if "terms" in shares:
            total += shares["terms"] * self._unit(self._rarity[:, None] ** 2)
        if "ratios" in shares:  # each fold counts its own training labels only
            if (key := (*folds, *outputs)) not in self._ratios:
                ratios = priors.count_ratios(self._present, self.targets[:, outputs], self.weights[:, folds])
                self._ratios = {key: self._unit(np.abs(ratios) ** 1.5)}
            total += shares["ratios"] * self._ratios[key]
        return total

    def _unit(self, variances: np.ndarray) -> np.ndarray:
        return variances * reciprocal(np.maximum(self._energy @ variances, 0))

    def space(self, shares: Shares, folds: np.ndarray, outputs: np.ndarray) -> SampleSpace:
        variances = self.variances(shares, folds, outputs)
        common, own = variances[self._common], self._own @ variances[self._single]
        factors = [
            (shares[name], factor.documents) for name, factor in self.factors.items() if name in shares
        ]

        def kernel(dual: np.ndarray) -> np.ndarray:
            image = multiply(self._shared, common * multiply(self._shared_transposed, dual)) + own * dual
            return sum((share * (documents @ (documents.T @ dual)) for share, documents in factors), image)

        return SampleSpace(self.bags.shape[0], kernel)

    def refit(self, shares: Shares, strength: float) -> tuple[np.ndarray, np.ndarray]:
        """Each term's score for each output, and the intercepts, from all labels."""
        size, columns = self.targets.shape[0], []
        for output, targets in enumerate(self.targets.T):
            which = np.array([self.weights.shape[1] - 1]), np.array([output])
            machine = NewtonMachine(
                self.space(shares, *which),
                targets[:, None],
                self.weights[:, -1:],
                Squared(),
                np.ones((size, 1)),
                np.zeros(1),
            )
            fit = machine.solve(strength, 1e-8)
            scores = self.variances(shares, *which) * (self.bags.T @ fit.pulls)
            scores += sum(
                shares[name] * factor.term_scores(fit.pulls)
                for name, factor in self.factors.items()
                if name in shares
            )
            columns.append((scores[:, 0], fit.linear[0, 0]))
        return np.column_stack([scores for scores, _ in columns]), np.array(
            [intercept for _, intercept in columns]
        )
