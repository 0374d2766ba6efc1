"""The movie reviews, with NLTK's stop words, the opinion lexicon and pretrained vectors."""

import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from el_keras.words.vectors import WordVectors, read_vectors

from .fetch import fetch


@dataclass(frozen=True)
class Reviews:
    texts: list[str]
    targets: np.ndarray
    stop_words: frozenset[str]
    positive_words: frozenset[str]
    negative_words: frozenset[str]


def load_reviews() -> Reviews:
    """The reviews in the order of their sorted NLTK file ids."""
    texts, targets = fetch("nltk_data/corpora/movie_reviews.zip", _read_reviews)
    stop_words = fetch("nltk_data/corpora/stopwords.zip", _read_stop_words)
    return Reviews(texts, targets, stop_words, *fetch("nltk_data/corpora/opinion_lexicon.zip", _read_lexicon))


def load_vectors(source: str, words: Collection[str], first: int = 0) -> tuple[WordVectors, str]:
    """The vectors of `words`, and of the `first` words, from "sample", "full" or a file, and their title."""

    def read(path: Path) -> tuple[WordVectors, dict[str, Any]]:
        vectors = read_vectors(path, words, first)
        return vectors, {"number of vectors": vectors.total, "dimension": vectors.dimension}

    if source == "sample":
        return fetch("nltk_data/models/word2vec_sample.zip", read), "NLTK's sample of the GoogleNews vectors"
    if source == "full":
        return fetch("word2vec-google-news-300.gz", read), "the full GoogleNews model"
    if not Path(source).expanduser().is_file():
        raise ValueError(
            f"The vectors must be 'sample', 'full' or the path of a file; there is no file {source!r}."
        )
    return read_vectors(Path(source).expanduser(), words, first), f"the user's file {Path(source).name}"


def _read_reviews(path: Path) -> tuple[tuple[list[str], np.ndarray], dict[str, Any]]:
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".txt") and name.count("/") == 2)
        texts = [archive.read(name).decode("latin-1") for name in names]
    targets = np.array([1.0 if "/pos/" in name else -1.0 for name in names])
    facts = {
        "number of negative reviews": int(sum(targets < 0)),
        "number of positive reviews": int(sum(targets > 0)),
    }
    return (texts, targets), facts


def _word_list(path: Path, member: str) -> list[str]:
    from nltk.tokenize import line_tokenize

    with zipfile.ZipFile(path) as archive:
        lines = line_tokenize(archive.read(member).decode("latin-1"))
    return [line.strip() for line in lines if not line.startswith(";")]


def _read_stop_words(path: Path) -> tuple[frozenset[str], dict[str, Any]]:
    words = frozenset(_word_list(path, "stopwords/english"))  # the list has grown over NLTK's releases
    return words, {"English list holds 'the'": "the" in words}


def _read_lexicon(path: Path) -> tuple[tuple[frozenset[str], frozenset[str]], dict[str, Any]]:
    positive, negative = (
        _word_list(path, f"opinion_lexicon/{side}-words.txt") for side in ("positive", "negative")
    )
    facts = {"number of positive words": len(positive), "number of negative words": len(negative)}
    return (frozenset(positive), frozenset(negative)), facts
