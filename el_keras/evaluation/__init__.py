"""Splits, metrics, reference methods, and the runner that turns them into result folders."""
