"""From sources and labels to a `Model`, and from a model to the next. Start at learn.py."""
