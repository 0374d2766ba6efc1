"""The paper's Table 2: the linear learner on the Wikipedia word network."""
