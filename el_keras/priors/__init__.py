"""Prior covariances K of the items' embeddings, one kind a file."""
