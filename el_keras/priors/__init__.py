"""Prior covariances K of the items' embeddings, and the views of the items that kernels compare."""
