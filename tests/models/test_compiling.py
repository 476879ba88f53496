import numpy as np
import tensorflow as tf

import kerasgx as gx
from kerasgx.layers.internals import under_xla
from kerasgx.training.compiling import Frugal, expect


def is_compiled(_):
    return tf.constant(under_xla())


def test_a_step_is_compiled_once_enough_work_is_done_or_expected():
    step, cora = Frugal(is_compiled, None), np.zeros(160_000, "float32")
    expect(step, 100)
    assert not any(step(cora) for _ in range(100))
    expect(step, 100)
    assert step(cora)
    assert not step(cora[:10])
    assert step(np.zeros(10**6, "float32"))


def test_setting_jit_compile_overrules_that(tmp_path):
    model = gx.models.NodeClassifier.from_data(gx.Graph([[1], [2]], [], ["a", "b"]), "gcn")
    assert model.jit_compile == "auto"
    model.save(tmp_path / "model.keras")
    assert gx.runs.load_model(tmp_path / "model.keras").jit_compile == "auto"
    model.jit_compile = True
    assert model.jit_compile is True
