"""The paper's own solvers: Algorithm 1, Algorithm 1a and gradient descent."""
