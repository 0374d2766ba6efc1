"""What only TensorFlow offers, and the run of the other tests under JAX."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import el_keras as el

pytestmark = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow's graphs")

MIRRORED = """
import keras, numpy as np, tensorflow as tf, el_keras as el
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
loss, rows = el.Laplacian(el.Graph.from_edges([(i, i + 1) for i in range(15)])), np.arange(8)

def tables(strategy):
    with strategy.scope():
        layer = el.ConstrainedEmbedding(loss, 2, weights=[np.sin(np.arange(32)).reshape(16, 2)])
        head = keras.layers.Dense(1, kernel_initializer="ones")
        model = keras.Sequential([keras.Input((), dtype="int32"), layer, head])
        model.compile(keras.optimizers.SGD(0.1, use_ema=True), "mse")
    for options in ({}, {"budget": 0.01, "lambda1": 0.01}):
        callbacks = [el.EmbeddingProjection(**options)]
        model.fit(rows, rows % 2, batch_size=4, epochs=2, shuffle=False, verbose=0, callbacks=callbacks)
        yield [copy.numpy() for copy in strategy.experimental_local_results(layer.embeddings.value)]

for (alone,), copies in zip(tables(tf.distribute.get_strategy()), tables(mirrored)):
    np.testing.assert_allclose(copies, [alone, alone], atol=1e-5)
assert loss.value(copies[1]) <= 0.0101
"""


@pytest.fixture
def model():
    layer = el.ConstrainedEmbedding(el.Transfer([[10.0], [11.0], [12.0], [13.0]]))
    return keras.Sequential([keras.Input((), batch_size=1), layer])


def test_a_graph_refuses_a_bad_id_also_after_export(model, tmp_path):
    model.export(tmp_path, verbose=False)
    exported = tf.saved_model.load(tmp_path)
    for look_up in (model.predict_on_batch, exported.serve):
        assert np.array(look_up(tf.constant([2.0]))).item() == 12
        with pytest.raises(tf.errors.InvalidArgumentError, match="whole numbers from 0 to 3"):
            look_up(tf.constant([1.5]))


@pytest.mark.parametrize("bad", [np.int64(2**32 + 1), np.uint64(2**63 + 1), np.float64(1 + 1e-12)])
def test_a_wide_id_is_not_cut_to_a_good_one(model, bad):
    with pytest.raises(ValueError, match="whole numbers from 0 to 3"):
        model.layers[0](np.array([bad]))


@pytest.mark.filterwarnings("ignore:(?s).*tf.lite.Interpreter is deprecated")
def test_a_bad_id_is_nan_in_tflite(model):
    interpreter = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_keras_model(model).convert())
    interpreter.allocate_tensors()
    read = []
    for each in (2, 4, 99, -1, 1.5):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.array([each], np.float32))
        interpreter.invoke()
        read.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).item())
    np.testing.assert_array_equal(read, [12] + [np.nan] * 4)


@pytest.mark.parametrize(
    ("form", "options", "compiled"),
    [
        ({"shape": (None,), "ragged": True}, {"pooling": "mean"}, False),
        ({"shape": (None,), "ragged": True}, {}, False),
        ({"shape": (4,), "sparse": True}, {"pooling": "sum", "multi_hot": True}, False),
        ({"shape": (None,)}, {"pooling": "mean"}, False),
        (None, {"pooling": "mean"}, False),
        ({"shape": (3,)}, {"pooling": "mean"}, True),
        (None, {"pooling": "mean", "padding_id": -1}, True),
        (None, {}, True),
    ],
)
def test_beside_a_gpu_xla_stays_off_where_each_batch_would_compile_anew(form, options, compiled, monkeypatch):
    layer = el.ConstrainedEmbedding(el.Transfer(np.eye(4)), **options)
    model = keras.Sequential([layer] if form is None else [keras.Input(dtype="int32", **form), layer])
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [SimpleNamespace(device_type="GPU")])
    model.compile("adam", "mse")
    assert model.jit_compile == compiled


def test_two_mirrored_replicas_reach_the_table_of_one():
    subprocess.run([sys.executable, "-c", MIRRORED], check=True)


def test_under_jax():
    pytest.importorskip("jax")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-m",
        "every_backend",
        str(Path(__file__).parent),
    ]
    ended = subprocess.run(
        command, env={**os.environ, "KERAS_BACKEND": "jax"}, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
