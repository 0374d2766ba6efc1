"""The public data sets: where they come from, and how they are checked and read."""
