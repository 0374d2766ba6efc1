"""Learns U, its strength and the decision from the labels, and measures the result. Start at select.py."""
