"""Advice from a fitted model's posterior: what to label next, which labels to doubt, why, and how sure."""
