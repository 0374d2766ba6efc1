"""Choosing U and its strength on held-out labels."""
