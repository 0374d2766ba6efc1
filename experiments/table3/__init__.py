"""The paper's Table 3: the neural learner on the movie reviews."""
