"""GraphAttention and GraphConvolution against loops in NumPy, on directed graphs."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kerasgx.layers import GraphAttention, GraphConvolution, GraphPooling

BATCH, NODES, FEATURES, EDGE_FEATURES, HEADS, UNITS = 2, 7, 5, 6, 3, 4
CLOSE = {"atol": 2e-5, "rtol": 1e-4}

LAYERS = {
    "gat": lambda **kw: GraphAttention(UNITS, HEADS, **kw),
    "gatv2": lambda **kw: GraphAttention(UNITS, HEADS, attention="gatv2", **kw),
    "mean": lambda **kw: GraphAttention(UNITS, HEADS, attention=None, **kw),
    "paper": lambda **kw: GraphAttention(UNITS, HEADS, residual=False, self_loops=True, **kw),
    "gcn": lambda **kw: GraphConvolution(UNITS, **kw),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


def random_graph(seed=0, nodes=NODES):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(nodes, FEATURES)).astype("float32"), rng.random((nodes, nodes)) < 0.35


def to_edges(adjacency):
    return np.argwhere(adjacency)[:, ::-1].astype("int32")


def attention_by_loops(layer, x, adjacency, edge_features):
    w = {variable.name: variable.numpy() for variable in layer.weights}
    values = (x @ w["kernel"]).reshape(NODES, HEADS, UNITS)
    output, weights = np.zeros((NODES, HEADS, UNITS)), np.zeros((HEADS, NODES, NODES))

    def leaky(z):
        return np.where(z > 0, z, 0.2 * z)

    for i, head in np.ndindex(NODES, HEADS):
        messages = {}
        for j in range(NODES):
            if adjacency[i, j] or (layer.self_loops and i == j):
                messages[j] = values[j, head]
            if adjacency[i, j] and edge_features is not None:
                messages[j] = (
                    messages[j] + (edge_features[i, j] @ w["edge"]).reshape(HEADS, -1)[head]
                )
        for j, message in messages.items():
            score = 0.0
            if layer.attention == "gat":
                score = leaky(w["target"][head] @ values[i, head] + w["attention"][head] @ message)
            elif layer.attention == "gatv2":
                query = (x[i] @ w["target"]).reshape(HEADS, UNITS)[head]
                score = w["attention"][head] @ leaky(query + message)
            weights[head, i, j] = np.exp(score)
        if messages:
            weights[head, i] /= weights[head, i].sum()
        output[i, head] = sum(weights[head, i, j] * message for j, message in messages.items())
    output = output.reshape(NODES, -1) if layer.concat_heads else output.mean(axis=1)
    if layer.residual:
        output = output + x @ w["residual"]
    return np.tanh(output + w["bias"]), weights


@pytest.mark.parametrize("attention", ["gat", "gatv2", None])
@pytest.mark.parametrize("with_edge_features", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"residual": False, "self_loops": True}, {"concat_heads": False}]
)
def test_attention_matches_the_formula(attention, with_edge_features, options):
    x, adjacency = random_graph()
    adjacency[3] = False
    features = np.random.default_rng(1).normal(size=(NODES, NODES, EDGE_FEATURES)).astype("float32")
    dense_features, listed_features = (features[None], features[adjacency])
    if not with_edge_features:
        features = dense_features = listed_features = None
    layer = GraphAttention(
        UNITS, HEADS, attention=attention, activation="tanh", bias_initializer="normal", **options
    )

    h, scores = layer(
        x[None], adjacency[None], edge_features=dense_features, return_attention_scores=True
    )
    expected, expected_scores = attention_by_loops(layer, x, adjacency, features)
    assert_allclose(h[0], expected, **CLOSE)
    assert_allclose(scores[0], expected_scores, **CLOSE)
    assert_array_equal(scores[0] == 0, expected_scores == 0)

    h, (pairs, scores) = layer(
        x, edges=to_edges(adjacency), edge_features=listed_features, return_attention_scores=True
    )
    assert_allclose(h, expected, **CLOSE)
    assert_array_equal(pairs, to_edges(expected_scores[0]))
    assert_allclose(scores, expected_scores[:, pairs[:, 1], pairs[:, 0]].T, **CLOSE)


@pytest.mark.parametrize("self_loops", [False, True])
def test_convolution_matches_the_formula(self_loops):
    x, adjacency = random_graph()
    adjacency[3] = False
    layer = GraphConvolution(UNITS, self_loops=self_loops, bias_initializer="normal")
    h = layer(x, adjacency * 3.5)
    linked = adjacency | (np.eye(NODES, dtype=bool) & self_loops)
    scale = np.diag(np.maximum(linked.sum(axis=1), 1) ** -0.5)
    expected = scale @ linked @ scale @ x @ layer.kernel.numpy() + layer.bias.numpy()
    assert_allclose(h, expected, **CLOSE)


@every_layer
@given(seed=st.integers(0, 1000), nodes=st.integers(1, 9))
def test_forms_agree_in_values_and_gradients(make, seed, nodes):
    x, adjacency = random_graph(seed, nodes)
    x, layer = tf.constant(x), make()
    edges = to_edges(adjacency)
    shuffled_with_repeats = np.random.default_rng(seed).permutation(np.vstack([edges, edges[:2]]))
    results = []
    for graph in ({"adjacency": adjacency}, {"edges": shuffled_with_repeats}):
        with tf.GradientTape() as tape:
            tape.watch(x)
            h = layer(x, **graph)
            loss = tf.reduce_sum(tf.sin(h))
        gradients = tape.gradient(loss, [x, *layer.trainable_weights])
        results.append([h, *map(tf.convert_to_tensor, gradients)])
    for dense, listed in zip(*results, strict=True):
        assert np.isfinite(dense).all()
        assert_allclose(dense, listed, **CLOSE)


@every_layer
@given(order=st.permutations(range(NODES)))
def test_renumbering_nodes_changes_nothing(make, order):
    x, adjacency = random_graph()
    layer = make()
    expected = layer(x, adjacency).numpy()[order]
    renumbered = adjacency[np.ix_(order, order)]
    assert_allclose(layer(x[order], renumbered), expected, **CLOSE)
    assert_allclose(layer(x[order], edges=to_edges(renumbered)), expected, **CLOSE)


def test_a_message_flows_to_the_target_only():
    x, _ = random_graph(nodes=3)
    layer = GraphAttention(UNITS, residual=False)
    h = layer(x, edges=np.array([[1, 0]])).numpy()
    assert_allclose(h[0], x[1] @ layer.kernel.numpy(), **CLOSE)
    assert not h[1:].any()
    assert_allclose(layer(x, np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]])), h, **CLOSE)


@every_layer
def test_padding_and_batch_company_change_nothing(make):
    small, small_adjacency = random_graph(1, 3)
    large, large_adjacency = random_graph(2, 50)
    x = np.stack([np.pad(small, [(0, 47), (0, 0)], constant_values=np.nan), large])
    adjacency = np.stack([np.pad(small_adjacency, (0, 47), constant_values=True), large_adjacency])
    mask = np.arange(50) < np.array([[3], [50]])
    edges = np.full((BATCH, 2500, 2), -1)
    for padded, matrix in zip(edges, adjacency, strict=True):
        padded[: matrix.sum()] = to_edges(matrix)
    layer = make(bias_initializer="normal")
    for h in (layer(x, adjacency, mask=mask), layer(x, edges=edges, mask=mask)):
        assert_allclose(h[0, :3], layer(small, small_adjacency), **CLOSE)
        assert_allclose(h[1], layer(large, large_adjacency), **CLOSE)
        assert not h[0, 3:].numpy().any()


def test_scores_of_a_batch_of_edge_lists_name_their_graph():
    x = np.stack([random_graph(seed)[0] for seed in (0, 1)])
    edges = np.array([[[1, 0], [2, 0]], [[4, 5], [-1, -1]]])
    _, (rows, scores) = GraphAttention(UNITS, attention=None)(
        x, edges=edges, return_attention_scores=True
    )
    assert_array_equal(rows, [[0, 1, 0], [0, 2, 0], [1, 4, 5]])
    assert_array_equal(scores, [[0.5], [0.5], [1]])


def test_keras_masks_pass_from_an_embedding_to_pooling():
    ids, adjacency = keras.Input((None,), dtype="int32"), keras.Input((None, None))
    h = keras.layers.Embedding(10, FEATURES, mask_zero=True)(ids)
    h, scores = GraphAttention(UNITS, HEADS)(h, adjacency, return_attention_scores=True)
    h = GraphConvolution(UNITS, bias_initializer="ones")(h, adjacency)
    model = keras.Model([ids, adjacency], [GraphPooling("mean")(h), scores])
    assert scores.shape == (None, HEADS, None, None)

    alone, _ = model([np.array([[5, 6, 7]]), np.ones((1, 3, 3))])
    padded, scores = model([np.array([[5, 6, 7, 0, 0], [0] * 5]), np.ones((2, 5, 5))])
    assert_allclose(padded[0], alone[0], **CLOSE)
    assert not padded[1].numpy().any()
    assert not scores[0, :, :, 3:].numpy().any()


@every_layer
@pytest.mark.parametrize("form", ["adjacency", "edges"])
@pytest.mark.parametrize(("dtype", "jit_compile"), [("mixed_float16", False), ("float32", True)])
@pytest.mark.slow
def test_trains_with_an_unknown_node_count(make, form, dtype, jit_compile):
    x, adjacency = random_graph()
    adjacency[3] = False
    data = [x[None], (adjacency if form == "adjacency" else to_edges(adjacency))[None]]
    graph = (
        keras.Input((None, None)) if form == "adjacency" else keras.Input((None, 2), dtype="int32")
    )
    features, layer = keras.Input((None, FEATURES)), make(dtype=dtype, dropout=0.1)
    model = keras.Model([features, graph], layer(features, **{form: graph}))
    model.compile("sgd", "mse", jit_compile=jit_compile)
    before = layer.kernel.numpy()
    model.train_on_batch(data, np.ones((1, NODES, layer.output_units)))
    assert not np.array_equal(layer.kernel.numpy(), before)
    assert_allclose(
        model.predict_on_batch(data), layer(x, adjacency)[None], atol=0.02, equal_nan=False
    )


def test_dropout_acts_in_training_only():
    x, adjacency = random_graph()
    for option in ("dropout", "attention_dropout"):
        layer = GraphAttention(UNITS, HEADS, **{option: 0.5})
        assert_array_equal(layer(x, adjacency), layer(x, adjacency))
        assert not np.allclose(layer(x, adjacency, training=True), layer(x, adjacency))


def test_regularizers_reach_their_weights():
    layer = GraphAttention(
        UNITS,
        kernel_regularizer=keras.regularizers.L2(1),
        attention_regularizer=keras.regularizers.L1(1),
        bias_regularizer=keras.regularizers.L1(1),
        bias_initializer="ones",
    )
    layer(*random_graph())
    squares = sum(np.square(w.numpy()).sum() for w in (layer.kernel, layer.residual_kernel))
    others = (layer.attention_kernel, layer.target_kernel, layer.bias)
    assert_allclose(sum(layer.losses), squares + sum(np.abs(w.numpy()).sum() for w in others), 1e-5)


def test_kernels_start_different():
    layer = GraphAttention(UNITS, attention="gatv2")
    layer(*random_graph())
    assert not np.allclose(layer.kernel, layer.residual_kernel)
    assert not np.allclose(layer.kernel, layer.target_kernel)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ({"edges": np.array([[0, 1], [99, 2]])}, r"`edges` must name nodes from 0 to 6.*\[99, 2\]"),
        ({"edges": np.array([[-1, 2]])}, r"`edges` must name nodes.*\[-1, 2\]"),
        ({"edges": np.zeros((2, 5), int)}, r"`edges` must have shape \(edges, 2\).*\(2, 5\)"),
        ({"edges": np.zeros((5, 2))}, "`edges` must hold integers"),
        ({"adjacency": np.ones((5, 6))}, r"`adjacency` must have shape.*\(7, 7\).*\(5, 6\)"),
        ({}, "exactly one of `adjacency` and `edges`"),
        (
            {"edges": np.zeros((5, 2), int), "edge_features": np.zeros((4, 3))},
            r"`edge_features` must have shape.*\(4, 3\)",
        ),
    ],
)
def test_bad_graphs_are_named(graph, message):
    with pytest.raises(ValueError, match=message):
        GraphAttention(UNITS)(random_graph()[0], **graph)


def test_a_stray_edge_is_never_silent_when_compiled():
    layer, x, edges = GraphAttention(UNITS), random_graph()[0], tf.constant([[99, 2]])
    layer.build(x.shape)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"from 0 to 6.*99 2"):
        tf.function(layer)(x, edges=edges)
    assert np.isnan(tf.function(layer, jit_compile=True)(x, edges=edges)).all()


@pytest.mark.parametrize(
    "options", [{"num_head": 2}, {"num_heads": 0}, {"attention": "gta"}, {"dropout": 1.0}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GraphAttention(UNITS, **options)


def test_an_edge_list_never_builds_a_dense_matrix():
    nodes = 300_000  # As a matrix, 360 GB.
    chain = np.stack([np.arange(nodes - 1), np.arange(1, nodes)], axis=1)
    x = np.random.default_rng(0).normal(size=(nodes, 2)).astype("float32")
    layer = GraphAttention(2, residual=False)
    assert_allclose(layer(x, edges=chain)[1:], x[:-1] @ layer.kernel.numpy(), **CLOSE)


@pytest.mark.parametrize(
    ("attention", "low", "high"), [("gat", 0.99, 1), ("gatv2", 0.99, 1), (None, 0, 0.6)]
)
def test_only_attention_learns_to_copy_the_marked_neighbour(attention, low, high):
    classes, nodes, marked, others = 4, 40, 8, 15
    rng = np.random.default_rng(0)

    def sample(graphs):
        labels = rng.integers(classes, size=(graphs, nodes))
        marks = np.broadcast_to(np.arange(nodes)[:, None] < marked, (graphs, nodes, 1))
        chosen = rng.integers(marked, size=(graphs, nodes))
        unmarked = rng.random((graphs, nodes, nodes - marked)).argsort(axis=-1) < others
        adjacency = np.concatenate([np.eye(marked)[chosen], unmarked], axis=-1)
        x = np.concatenate([np.eye(classes)[labels], marks], axis=-1)
        return [x, adjacency], np.take_along_axis(labels, chosen, axis=1)

    keras.utils.set_random_seed(0)
    inputs = [keras.Input((nodes, classes + 1)), keras.Input((nodes, nodes))]
    h = GraphAttention(8, 2, attention=attention)(*inputs)
    model = keras.Model(inputs, keras.layers.Dense(classes, activation="softmax")(h))
    model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(*sample(256), epochs=8, batch_size=16, verbose=0)
    assert low <= model.evaluate(*sample(64), verbose=0)[1] <= high
