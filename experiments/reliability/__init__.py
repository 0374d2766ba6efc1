"""Whether what a fit says of itself is true, and what each of its defaults is worth."""

DRAWS, ABLATION_DRAWS = 60, 12
