"""`make compare`: the tuned estimators against their rivals, on the same splits."""
