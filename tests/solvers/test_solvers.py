from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import el_keras as el
from el_keras.solvers import ExactPath, Problem, Settings, solve
from el_keras.surrogates import SURROGATES, Psi

CONVEX = ["hinge", "logistic", "squared"]


def random_problem(seed, surrogate="hinge", intercept=False, budget=False, vectors=0):
    """Repeated rows, uneven weights, and penalties on both sides of the threshold for f = 0."""
    random = np.random.default_rng(seed)
    size, samples = random.integers(8, 30), random.integers(8, 25)
    graph = el.Graph(random.random((size, size)) * (random.random((size, size)) < 0.25))
    loss = [el.LLE(graph), el.Laplacian(graph), el.LLE(graph) + 0.5 * el.Laplacian(graph, 0.1, True)][
        seed % 3
    ]
    if vectors:
        loss = loss + el.Transfer(random.normal(size=(size, vectors)))
    weights = random.uniform(0.5, 2, samples)
    return Problem(
        loss,
        rows=random.integers(size, size=samples),
        targets=np.r_[-1.0, 1.0, random.choice([-1.0, 1.0], samples - 2)],
        weights=weights / weights.sum(),
        surrogate=SURROGATES[surrogate],
        dimension=3,
        lambda1=10 ** random.uniform(-3, -0.5),
        lambda2=0.0 if budget else 10 ** random.uniform(-3, 0),
        budget=loss.floor + 10 ** random.uniform(-1, 1) if budget else None,
        fit_intercept=intercept,
    )


def conic_optimum(problem):
    """The optimum by an interior-point solver, with Q and M read off the loss's public gradient.

    It minimises over t >= |beta|^2 itself, so it does not share the solver's formula for mu.
    """
    size, width = len(problem.loss.ids), problem.dimension
    at_zero = problem.loss.gradient(np.zeros((size, width)))
    matrix = problem.loss.gradient(np.hstack([np.zeros((size, width)), np.eye(size)]))[:, width:]
    anchor = -np.linalg.solve(matrix, at_zero)
    floor = problem.loss.value(anchor)
    own, coef, length, intercept = cp.Variable(size), cp.Variable(width), cp.Variable(), cp.Variable()
    scores = (own + anchor @ coef)[problem.rows] + intercept * problem.fit_intercept
    margins = cp.multiply(problem.targets, scores)
    risk = {
        "hinge": cp.pos(1 - margins),
        "logistic": cp.logistic(-margins),
        "squared": cp.square(1 - margins),
    }
    cost = floor + cp.quad_over_lin(np.linalg.cholesky(matrix).T @ own, length) / 2
    objective = (
        problem.weights @ risk[problem.surrogate.name] + problem.lambda1 * length + problem.lambda2 * cost
    )
    limits = [cp.sum_squares(coef) <= length] + ([] if problem.budget is None else [cost <= problem.budget])
    return cp.Problem(cp.Minimize(objective), limits).solve(cp.CLARABEL)


def assert_certified_optimum(problem):
    solution, optimum = solve(problem), conic_optimum(problem)
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, abs=1e-6, rel=1e-6)
    assert solution.objective == pytest.approx(
        problem.objective(solution.embedding, solution.coef, solution.intercept), rel=1e-9
    )
    assert 0 <= solution.duality_gap <= 1e-6 * max(1, optimum)
    if problem.budget is not None:
        assert problem.loss.value(solution.embedding) <= problem.budget * (1 + 1e-6)


@pytest.mark.parametrize("budget", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("surrogate", CONVEX)
def test_exact_matches_an_independent_solver(surrogate, intercept, budget):
    for seed in range(12):
        assert_certified_optimum(random_problem(seed, surrogate, intercept, budget))


@pytest.mark.parametrize("budget", [False, True])
@pytest.mark.parametrize("surrogate", CONVEX)
def test_exact_with_pretrained_vectors_and_a_spare_dimension(surrogate, budget):
    for seed in range(4):
        assert_certified_optimum(random_problem(seed, surrogate, seed % 2 == 0, budget, vectors=2))


@pytest.mark.parametrize("budget", [False, True])
def test_without_a_spare_dimension_the_gap_reaches_down_to_the_relaxation(budget):
    for seed in range(4):
        problem = random_problem(seed, "logistic", True, budget, vectors=3)
        solution = solve(problem)
        assert solution.objective - solution.duality_gap == pytest.approx(conic_optimum(problem), rel=1e-5)
        assert not budget or problem.loss.value(solution.embedding) <= problem.budget * (1 + 1e-6)


def test_a_loose_tolerance_still_gives_a_true_bound():
    gaps = []
    for seed in range(6):
        problem = random_problem(seed, intercept=seed % 2 == 0)
        solution = solve(problem, settings=Settings(tol=0.2))
        assert solution.objective - solution.duality_gap <= conic_optimum(problem) + 1e-7
        gaps.append(solution.duality_gap)
    assert max(gaps) > 1e-4


@pytest.mark.parametrize("budget", [False, True])
@pytest.mark.parametrize("surrogate", CONVEX)
@pytest.mark.parametrize("solver", ["bcd", "ibcd", "gd"])
def test_no_solver_ends_below_exact(solver, surrogate, budget):
    for seed in range(3):
        problem = random_problem(seed, surrogate, seed == 1, budget)
        solution = solve(problem, solver, Settings(max_iter=10 if solver == "bcd" else 150))
        assert solution.objective >= solve(problem).objective - 1e-7
        assert solution.objective == pytest.approx(
            problem.objective(solution.embedding, solution.coef, solution.intercept)
        )
        assert np.all(np.diff(solution.history) <= 1e-6)
        assert not budget or problem.loss.value(solution.embedding) <= problem.budget * (1 + 1e-6)


@pytest.mark.parametrize("solver", ["bcd", "ibcd", "gd"])
def test_each_solver_nears_the_optimum_of_a_smooth_problem(solver):
    problem = replace(random_problem(1, "logistic", intercept=True), lambda1=0.02, lambda2=0.02)
    assert solve(problem, solver).objective == pytest.approx(solve(problem).objective, rel=2e-3)


def test_balancing_frees_algorithm_1_from_the_kinks():
    problems = [replace(random_problem(seed), lambda1=1e-3, lambda2=1e-1) for seed in range(6)]

    def excess(balance):
        return [solve(p, "bcd", Settings(balance=balance)).objective / solve(p).objective for p in problems]

    assert max(excess(True)) < 1.001
    assert max(excess(False)) > 1.05


@pytest.mark.parametrize("solver", ["exact", "bcd", "ibcd", "gd"])
def test_scores_do_not_depend_on_p(solver):
    """The equivalence through which Table 2 shares one run among its columns."""
    for seed in range(3):
        problem = replace(random_problem(seed), lambda1=0.01, lambda2=0.01)
        everyone, settings = np.arange(len(problem.loss.ids)), Settings(max_iter=200, seed=seed)
        narrow = solve(replace(problem, dimension=1), solver, settings)
        for dimension in (5, 200):
            wide = solve(replace(problem, dimension=dimension), solver, settings)
            np.testing.assert_allclose(wide.scores(everyone), narrow.scores(everyone), atol=1e-5)
            assert np.linalg.matrix_rank(wide.embedding, tol=1e-8) == 1


def test_the_optimum_depends_on_the_product_alone_and_algorithm_1_agrees():
    """The equivalence through which Table 2 solves 61 problems for 961 grid points."""
    problem = random_problem(3)
    optimum = ExactPath(problem).point(1e-2, 1e-2).objective
    for lambda1, lambda2 in [(1e-1, 1e-3), (1e-2, 1e-2), (1e-3, 1e-1)]:
        plain = solve(replace(problem, lambda1=lambda1, lambda2=lambda2), "bcd")
        assert plain.objective == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_warm_path_equals_cold_solves(intercept):
    problem = random_problem(4, intercept=intercept)
    path = ExactPath(problem)
    for penalty in np.geomspace(1e-3, 3, 12):
        cold = solve(replace(problem, lambda1=penalty, lambda2=penalty))
        assert path.solution(penalty, penalty).objective == pytest.approx(cold.objective, rel=1e-6)


def test_zero_is_optimal_exactly_from_the_threshold_on():
    problem = random_problem(0)
    signed = np.bincount(problem.rows, problem.weights * problem.targets, len(problem.loss.ids))
    threshold = signed @ np.linalg.solve(problem.loss.gradient(np.eye(len(signed))), signed) / 2
    assert not solve(replace(problem, lambda1=1.0, lambda2=1.001 * threshold)).embedding.any()
    assert solve(replace(problem, lambda1=1.0, lambda2=0.999 * threshold)).embedding.any()


@pytest.mark.parametrize("solver", ["ibcd", "gd"])
def test_two_gradient_steps_equal_the_formulas(solver):
    from el_keras.solvers.paper.gradient import _first_step
    from el_keras.solvers.paper.start import starting_point

    problem = replace(random_problem(2, "logistic"), lambda1=0.01, lambda2=0.01)
    (x, beta), gamma = starting_point(problem, 0), _first_step(problem)
    q = problem.loss.gradient(np.eye(len(x)))
    s, y, w = np.eye(len(x))[problem.rows], problem.targets, problem.weights
    for _ in range(2):
        new = beta + gamma * (s @ x).T @ (w * y / (1 + np.exp(y * (s @ x @ beta)))) - 2 * gamma * 0.01 * beta
        used = new if solver == "ibcd" else beta
        x = (
            x
            + gamma * np.outer(s.T @ (w * y / (1 + np.exp(y * (s @ x @ used)))), used)
            - gamma * 0.01 * q @ x
        )
        beta = new
    solution = solve(problem, solver, Settings(max_iter=2))
    np.testing.assert_allclose(solution.embedding, x, atol=1e-12)
    np.testing.assert_allclose(solution.coef, beta, atol=1e-12)


def test_psi_descends_from_the_hinge_fit():
    gains = []
    for seed in range(8):
        hinge = replace(random_problem(seed, budget=True), lambda1=0.05)
        psi = replace(hinge, surrogate=Psi())
        start, solution = solve(hinge), solve(psi)
        gains.append(psi.objective(start.embedding, start.coef, start.intercept) - solution.objective)
        assert np.isnan(solution.duality_gap)
    assert min(gains) >= 0
    assert max(gains) > 1e-3


@pytest.mark.parametrize("solver", ["exact", "bcd"])
def test_pairs_that_cannot_work_are_refused(solver):
    problem = random_problem(0)
    with pytest.raises(ValueError, match="ridge above 0"):
        solve(replace(problem, loss=el.LLE(problem.loss.graph, ridge=0)), solver)
    with pytest.raises(ValueError, match="needs a quadratic loss"):
        solve(replace(problem, loss=el.Ordinal([(0, 1, 2)], ids=len(problem.loss.ids))), solver)
