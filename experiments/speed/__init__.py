"""`make benchmark`: speed and memory, as ratios within one run."""
