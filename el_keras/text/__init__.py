"""Tokens and word vectors. The only importers of gensim."""
