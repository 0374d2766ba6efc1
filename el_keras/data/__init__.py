"""Ids, labels and column types: what every other package speaks of."""
