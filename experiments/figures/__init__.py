"""The paper's figures, and the simulations of its theory."""
