"""Measures the advice: suggestions, audits, explanations and prediction sets."""

SPLITS = 10
