"""Weights, parallel edges, GIN, sparse adjacencies and bipartite graphs, against NumPy."""

import keras
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import tensorflow as tf
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.layers import GraphAttention, GraphConvolution, GraphIsomorphism

RNG = np.random.default_rng(0)
X, TARGETS = (RNG.normal(size=(n, 5)).astype("float32") for n in (7, 4))
ADJACENCY = (RNG.random((7, 7)) < 0.35) & (np.arange(7) != 3)[:, None]
EDGES = np.argwhere(ADJACENCY)[:, ::-1].astype("int32")
FEATURES = RNG.normal(size=(len(EDGES), 2)).astype("float32")
WEIGHTS = RNG.uniform(0.05, 3, len(EDGES)).astype("float32")
CLOSE = {"atol": 2e-5, "rtol": 1e-4}
LAYERS = {
    "gat": lambda: GraphAttention(3, 2),
    "gatv2": lambda: GraphAttention(3, 2, attention="gatv2"),
    "gin": lambda: GraphIsomorphism(3),
    "max": lambda: GraphIsomorphism(3, aggregation="max"),
    "gcn": lambda: GraphConvolution(3),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


def as_matrix(values):
    matrix = np.zeros((7, 7, *values.shape[1:]), "float32")
    matrix[ADJACENCY] = values
    return matrix


def test_a_weighted_convolution_keeps_the_weight_of_a_given_loop():
    layer, weights = GraphConvolution(3), as_matrix(WEIGHTS)
    h = layer(X, edges=EDGES, edge_weights=WEIGHTS)
    assert 0 < np.count_nonzero(np.diag(weights)) < 7
    weights += np.diag(np.diag(weights) == 0)
    scale = np.diag(weights.sum(axis=1) ** -0.5)
    assert_allclose(h, scale @ weights @ scale @ X @ layer.kernel.numpy(), **CLOSE)


@pytest.mark.parametrize("aggregation", ["sum", "max", "mean"])
@pytest.mark.parametrize("features", [None, FEATURES], ids=["gin", "gine"])
def test_gin_matches_the_formula(aggregation, features):
    layer = GraphIsomorphism(3, aggregation=aggregation, hidden_units=6, learn_epsilon=True)
    layer(X, edges=EDGES, edge_features=features)
    layer.set_weights([RNG.normal(size=weight.shape) for weight in layer.weights])
    w, messages = {one.name: one.numpy() for one in layer.weights}, X[EDGES[:, 0]]
    if features is not None:
        messages = np.maximum(messages + features @ w["edge"] + w["edge_bias"], 0)
    heard = np.zeros_like(X)
    for node in set(EDGES[:, 1]):
        heard[node] = getattr(np, aggregation)(messages[EDGES[:, 1] == node], axis=0)
    hidden = np.maximum(((1 + w["epsilon"]) * X + heard) @ w["hidden"] + w["hidden_bias"], 0)
    expected = hidden @ w["kernel"] + w["bias"]
    assert_allclose(layer(X, edges=EDGES, edge_features=features), expected, **CLOSE)


@every_layer
def test_all_forms_agree_on_edge_data(make):
    layer, sparse = make(), scipy.sparse.csr_array(as_matrix(WEIGHTS))
    expected = layer(X, edges=EDGES, edge_features=FEATURES, edge_weights=WEIGHTS)
    dense = {"edge_features": as_matrix(FEATURES), "edge_weights": as_matrix(WEIGHTS)}
    assert_allclose(layer(X, ADJACENCY, **dense), expected, **CLOSE)
    assert_allclose(layer([X, sparse, FEATURES], edge_weights=sparse), expected, **CLOSE)
    batch = tf.sparse.from_dense(np.stack([np.zeros_like(ADJACENCY), ADJACENCY]).astype("f"))
    both = layer(np.stack([X, X]), batch, edge_features=FEATURES, edge_weights=WEIGHTS)
    assert_allclose(both[1], expected, **CLOSE)
    compiled = tf.function(layer, jit_compile=True)
    given = {"edges": EDGES, "edge_features": FEATURES, "edge_weights": WEIGHTS}
    assert_allclose(compiled(X, **given), expected, **CLOSE)


@pytest.mark.parametrize("name", ["gat", "gin", "gcn"])
def test_parallel_edges_count_as_their_total_weight_does(name):
    layer, twice = LAYERS[name](), np.vstack([EDGES, EDGES[:3]])
    doubled = 1.0 + (np.arange(len(EDGES)) < 3)
    assert_allclose(
        layer(X, edges=twice, edge_weights=np.ones(len(twice))),
        layer(X, edges=EDGES, edge_weights=doubled),
        **CLOSE,
    )


@every_layer
def test_the_second_of_two_payments_counts(make):
    layer, edges = make(), np.array([[0, 1], [0, 1]])
    small, large = (layer(X, edges=edges, edge_features=np.array([[5], [x]])) for x in (10, 1e6))
    assert not np.allclose(small[1], large[1])


@pytest.mark.parametrize("name", ["gat", "gatv2", "gin"])
def test_a_bipartite_graph_is_one_whose_targets_only_listen(name):
    matrix = RNG.random((4, 7)) < 0.4
    edges, layer, whole = (
        np.argwhere(matrix)[:, ::-1].astype("int32"),
        *(LAYERS[name]() for _ in "ab"),
    )
    h = layer(X, edges=edges, x_target=TARGETS)
    nodes = np.vstack([X, TARGETS]) if name == "gin" else scipy.linalg.block_diag(X, TARGETS)
    whole.build(nodes.shape)
    whole.set_weights(layer.get_weights())
    assert_allclose(h, whole(nodes, edges=edges + np.array([0, 7], "int32"))[7:], **CLOSE)
    for adjacency in (matrix, scipy.sparse.csr_array(matrix)):
        assert_allclose(layer(X, adjacency, x_target=TARGETS), h, **CLOSE)
    if name != "gin":
        _, dense = layer(X, matrix, x_target=TARGETS, return_attention_scores=True)
        _, (pairs, scores) = layer(X, edges=edges, x_target=TARGETS, return_attention_scores=True)
        assert pairs.numpy().tolist() == edges.tolist()
        assert_allclose(scores, dense.numpy()[:, matrix].T, **CLOSE)


@keras.saving.register_keras_serializable(package="tests")
class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.first, self.second = GraphAttention(4, 2), GraphIsomorphism(3)

    def call(self, inputs):
        x, edges, features = inputs
        return self.second(self.first(x, edges=edges, edge_features=features), edges=edges)


def test_models_of_these_layers_load_whole(tmp_path):
    x, targets = keras.Input((5,)), keras.Input((5,))
    adjacency = keras.Input((None,), sparse=True)
    functional = keras.Model(
        [x, adjacency, targets], GraphAttention(3)([x, adjacency], x_target=targets)
    )
    sparse = tf.sparse.from_dense(ADJACENCY[:4].astype("float32"))
    for model, inputs in (
        (Subclassed(), [X[None], EDGES[None], FEATURES[None]]),
        (functional, [tf.constant(X), sparse, tf.constant(TARGETS)]),
    ):
        expected = model(inputs)
        model.save(tmp_path / "model.keras")
        assert_allclose(keras.models.load_model(tmp_path / "model.keras")(inputs), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GraphConvolution(3)(X, edges=EDGES, edge_weights=-WEIGHTS), "at least 0"),
        (lambda: GraphConvolution(3)(X, edges=EDGES, edge_weights=WEIGHTS[1:]), "`edge_weights`"),
        (lambda: GraphAttention(3)(X, edges=np.array([[0, 5]]), x_target=TARGETS), r"\[6, 3\]"),
        (lambda: GraphIsomorphism(3)(X, edges=EDGES, x_target=X[:, :2]), "the 5 features of `x`"),
        (lambda: GraphAttention(3, self_loops=True)(X, edges=EDGES, x_target=X), "no self-loops"),
        (lambda: GraphAttention(3)([X]), r"layer\(x, adjacency\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_sources_mask_is_not_passed_on_to_the_targets():
    sources, targets = np.random.default_rng(0).normal(size=(2, 1, 3, 2))
    layer, mask = gx.layers.GraphAttention(4), np.array([[True, True, False]])
    states = layer(sources, np.ones((1, 3, 3)), x_target=targets, mask=mask)
    pooled = gx.layers.GraphPooling("sum")(states)
    np.testing.assert_allclose(pooled, np.sum(states, axis=1), atol=1e-6)
