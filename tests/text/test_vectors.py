import gzip
import os
import subprocess
import sys

import numpy as np
import pytest
from gensim.models import KeyedVectors

from el_keras.words.vectors import read_vectors

WORDS, TABLE = ["good", "café", "10", "bad"], np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "form", [{"binary": True}, {"binary": False}, {"binary": False, "write_header": False}]
)
def test_files_that_gensim_wrote_whole_and_truncated(form, zipped, tmp_path):
    vectors, path = KeyedVectors(5), tmp_path / "vectors"
    vectors.add_vectors(WORDS, TABLE)
    vectors.save_word2vec_format(str(path), **form)
    content = gzip.compress(path.read_bytes()) if zipped else path.read_bytes()
    path.write_bytes(content)
    read = read_vectors(path, ["café", "10", "absent"])
    assert (list(read.found), read.total) == (["café", "10"], 4)
    np.testing.assert_array_equal(read.table(["10", "absent"]), [TABLE[2], np.zeros(5)])
    path.write_bytes(content[:-15])
    with pytest.raises(ValueError, match="truncated"):
        read_vectors(path, ["good"])


def test_a_file_cut_at_the_end_of_a_line_is_refused(tmp_path):
    (tmp_path / "vectors").write_text("3 2\na 1 2\nb 3 4\n")
    with pytest.raises(ValueError, match="promises 3 vectors and it holds 2"):
        read_vectors(tmp_path / "vectors")


def test_trained_vectors_are_the_same_in_every_process():
    program = """
from el_keras_experiments.gensim_models import doc2vec, word2vec
documents = [[f"w{(row * column) % 23}" for column in range(30)] for row in range(20)]
print(word2vec(documents, ["w1", "w2"], 4).tolist(), doc2vec(documents, 4).tolist())
"""
    started = [
        subprocess.Popen(
            [sys.executable, "-c", program],
            env={**os.environ, "PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in "12"
    ]
    first, second = (process.communicate()[0] for process in started)
    assert first == second != b""
