"""Pretrained encoders, which turn texts into vectors."""
