"""`make benchmark`: speed and memory, as ratios within one run."""

FULL_NODES = 200_000
DAILY_SPLITS = 3
