"""Holds manifest.json: the source, licence and fingerprint of each data set."""
