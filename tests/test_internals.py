"""The private names of Keras and TensorFlow: each still does its job, and they are in one place."""

import ast
import contextlib
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.layers import internals

# A named tuple's methods, and Jupyter's, are public in spite of their underscores.
PUBLIC = {"_replace", "_asdict", "_make", "_repr_png_"}
# The last is pygraphviz's, in a module that must work without TensorFlow.
NOT_THEIRS = {"_num_nodes", "_notes", "_may_read_format_1", "_graphviz"}
# RDKit has no other names for each atom's part of a descriptor.
NOT_THEIRS |= {"_CalcCrippenContribs", "_CalcTPSAContribs"}


def test_no_other_module_uses_a_private_name():
    found = set()
    for path in Path(gx.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and "keras.src" in (node.module or ""):
                found.add((path.name, node.module))
            elif isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                is_own = ast.unparse(node.value) in ("self", "cls", "super()")
                is_python = node.attr.endswith("__") and node.attr not in (
                    "__internal__",
                    "__wrapped__",
                )
                if not (is_own or is_python or node.attr in PUBLIC | NOT_THEIRS):
                    found.add((path.name, node.attr))
    assert {name for name, _ in found} == {"internals.py"}


def test_it_knows_when_xla_will_compile():
    seen = []
    for compiled in (False, True):
        tf.function(lambda x: seen.append(internals.under_xla()) or x, jit_compile=compiled)(1.0)
    assert seen == [False, True]


def test_it_knows_when_keras_only_finds_shapes():
    assert not internals.only_finding_shapes()
    with keras.SymbolicScope():
        assert internals.only_finding_shapes()


def test_a_flat_call_gives_what_a_plain_one_does():
    factor = tf.Variable(3.0)
    graph = tf.function(lambda x: {"y": factor * x}).get_concrete_function(tf.TensorSpec([]))
    assert internals.call_flat(graph, [tf.constant(2.0)])["y"] == 6


def test_layers_and_their_calls_are_found():
    x, inner = keras.Input((2,)), gx.layers.BiLSTM(2)
    first, last = keras.layers.Dense(2), keras.layers.Dense(2, "softmax")
    model = keras.Model(x, last(first(x)))
    assert inner.forward_layer.cell in internals.layers_within(inner)
    assert [node.operation for [node] in internals.calls_by_depth(model)][1:] == [first, last]
    logits = tf.constant([[0.0, 200.0]])
    assert_allclose(internals.logits_behind(keras.activations.softmax(logits)), logits)


def test_an_optimizer_tells_a_variable_s_place():
    variables, optimizer = [keras.Variable(np.zeros(2)) for _ in range(2)], keras.optimizers.SGD()
    optimizer.build(variables)
    assert internals.variable_place(optimizer, variables[1].value) == 1


def test_operations_are_seen_and_replaced_while_a_function_is_traced():
    @tf.function
    def doubled(x):
        with internals.watched_operations(lambda op: [2 * y for y in op.outputs]):
            watched = tf.negative(x)
        return watched, tf.negative(x)

    assert [float(x) for x in doubled(tf.constant(3.0))] == [-6, -3]


def test_a_vectorizer_s_words_and_ids_are_found():
    layer = keras.layers.TextVectorization(vocabulary=["a", "a b"], ngrams=2)
    assert internals.text_rules(layer) == ("lower_and_strip_punctuation", "whitespace", (1, 2))
    assert internals.split_words(layer, tf.constant(["A, b"])).to_list() == [[b"a", b"b"]]
    assert internals.token_ids(layer, tf.constant(["a b", "c"])).numpy().tolist() == [3, 1]


def test_keras_backups_and_running_averages_are_honoured(tmp_path):
    def stop(epoch, logs):
        if epoch == 2 and not stopped:
            stopped.append(True)
            raise KeyboardInterrupt

    table, labels = gx.datasets.load("wine").train
    model, stopped = gx.models.TableClassifier.from_data(table, labels), []
    model.jit_compile = False
    hooks = [
        keras.callbacks.BackupAndRestore(tmp_path),
        keras.callbacks.LambdaCallback(on_epoch_begin=stop),
    ]
    with contextlib.suppress(KeyboardInterrupt):
        model.fit(table, labels, epochs=4, callbacks=hooks, verbose=0)
    assert model.fit(table, labels, epochs=4, callbacks=hooks, verbose=0).epoch == [2, 3]
    averages = internals.averaged_weights(model.optimizer)
    assert [x.shape for x in averages] == [x.shape for x in model.trainable_weights]
    assert not internals.averaged_weights(keras.optimizers.SGD())
    assert np.any(averages[0])
