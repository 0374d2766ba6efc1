"""Solvers of the linear problem: a `Problem` in, one `Solution` out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from el_keras import _checks
from el_keras.solvers.exact import ExactPath, solve_exact
from el_keras.solvers.paper.bcd import solve_bcd
from el_keras.solvers.paper.gradient import solve_gd, solve_ibcd
from el_keras.solvers.problem import Problem, Settings, Solution
from el_keras.surrogates import Hinge, Psi

__all__ = ["SOLVERS", "ExactPath", "Problem", "Settings", "Solution", "solve"]

Solver = Callable[[Problem, Settings], Solution]
SOLVERS: dict[str, Solver] = {"exact": solve_exact, "bcd": solve_bcd, "ibcd": solve_ibcd, "gd": solve_gd}
_MAX_PSI_STEPS = 20


def solve(problem: Problem, solver: str = "exact", settings: Settings | None = None) -> Solution:
    _checks.one_of("solver", solver, SOLVERS)
    if isinstance(problem.surrogate, Psi):
        return _solve_psi(problem, SOLVERS[solver], settings or Settings())
    return SOLVERS[solver](problem, settings or Settings())


def _solve_psi(problem: Problem, solver: Solver, settings: Settings) -> Solution:
    """Difference-of-convex steps from the hinge fit.

    psi is min(1, hinge). Linearising that concave function at the current fit leaves the hinge on
    the samples with yf >= 0 and a constant on the rest. The optimum is local, so there is no gap.
    """
    kept = np.ones(len(problem.rows), dtype=bool)
    steps: list[Solution] = []
    for _ in range(_MAX_PSI_STEPS):
        fit = solver(replace(problem, surrogate=Hinge(), weights=problem.weights * kept), settings)
        objective = problem.objective(fit.embedding, fit.coef, fit.intercept)
        if steps and objective >= steps[-1].objective:
            break
        steps.append(replace(fit, objective=objective, duality_gap=np.nan))
        previous, kept = kept, problem.targets * fit.scores(problem.rows) >= 0
        if (
            np.array_equal(kept, previous)
            or len(np.unique(problem.targets[kept & (problem.weights > 0)])) < 2
        ):
            break
    return replace(steps[-1], history=[step.objective for step in steps])
