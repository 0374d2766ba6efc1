"""Measures the advice: suggestions, audits, explanations and prediction sets."""

SPLITS = 10
FILES = ("records.csv", "table.md", "run.json")
