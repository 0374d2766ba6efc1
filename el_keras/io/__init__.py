"""Readers of users' files, the model file, and exports."""
