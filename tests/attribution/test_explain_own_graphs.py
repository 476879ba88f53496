"""Users' own models from `gx.layers` give the same explanation in every form."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 3)).astype("float32")
EDGES = np.array([[1, 0], [2, 0], [3, 2], [0, 3]])
ADJACENCY = np.zeros((4, 4), "float32")
ADJACENCY[EDGES[:, 1], EDGES[:, 0]] = 1
MEAN = gx.layers.GraphAttention(2, attention=None, residual=False, use_bias=False)
MEAN(X, edges=EDGES)
MEAN.kernel.assign(RNG.uniform(-1, 1, (3, 2)))


class Network(keras.Model):
    def __init__(self, stack, pools=True):
        super().__init__()
        self.stack, self.pool, self.built = stack, gx.layers.GraphPooling() if pools else None, True

    def call(self, inputs):
        x, ids = inputs["x"], inputs.get("ids")
        for layer in self.stack:
            x = layer(x, inputs.get("adjacency"), inputs.get("edges"))
        if self.pool is None:
            return x
        return self.pool(
            x, graph_ids=ids, num_graphs=None if ids is None else keras.ops.max(ids) + 1
        )


OTHER = RNG.normal(size=(2, 3)).astype("float32")
FORMS = {
    "adjacency": {"x": X, "adjacency": ADJACENCY},
    "adjacencies": {"x": np.stack([2 * X, X]), "adjacency": np.stack([ADJACENCY.T, ADJACENCY])},
    "padded": {"x": X[None], "edges": np.vstack([EDGES[::-1], [[-1, -1]]])[None]},
    "disjoint": {
        "x": np.vstack([OTHER, X]),
        "edges": np.vstack([EDGES + 2, [[0, 1]]]),
        "ids": np.array([0, 0, 1, 1, 1, 1]),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mean_over_neighbours_is_shared_by_its_messages(form):
    found = gx.explain(Network([MEAN]), FORMS[form], 1)
    why = found if form == "adjacency" else found[-1]
    by_feature = X * MEAN.kernel.numpy()[:, 1]
    first = 2 if form == "disjoint" else 0
    assert_array_equal(why.to_frame()[["source", "target"]], EDGES + first)
    assert_allclose(why.scores, by_feature.sum(1)[[1, 2, 3, 0]] * [0.5, 0.5, 1, 1], atol=1e-6)
    assert_allclose(why.feature_scores, by_feature * [[1], [0.5], [0.5], [1]], atol=1e-6)
    assert why.converged
    assert "<svg" in why.to_html()


def test_a_node_of_a_large_graph_is_explained_by_its_field():
    keras.utils.set_random_seed(0)
    x, edges = keras.Input((3,)), keras.Input((2,), dtype="int32")
    h = gx.layers.GraphConvolution(3, activation="tanh")(x, edges=edges)
    model = keras.Model([x, edges], gx.layers.GraphConvolution(2)(h, edges=edges))
    inputs = [RNG.normal(size=(100, 3)), np.c_[np.arange(99), np.arange(1, 100)]]
    why = gx.explain(model, inputs, 0, node=50, feature_names=["a", "b", "c"])
    assert why.names == ["48 → 49", "49 → 50"]
    assert why.prediction == pytest.approx(float(model(inputs)[50, 0]), abs=1e-6)
    assert why.node_scores.sum() == pytest.approx(why.prediction, rel=0.01)
    assert why.to_frame("features").feature.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="Pass `node=`"):
        gx.explain(model, inputs)


def test_a_model_that_holds_its_graph_is_explained_for_the_nodes_it_is_given():
    class Holder(keras.Model):
        def __init__(self):
            super().__init__()
            self.layer, self.built = MEAN, True

        def call(self, nodes):
            return keras.ops.take(self.layer(X, edges=EDGES), nodes, axis=0)

    _, why = gx.explain(Holder(), np.array([2, 0]), 0)
    messages = X @ MEAN.kernel.numpy()[:, 0] / 2
    assert (why.node, why.names) == (0, ["1 → 0", "2 → 0"])
    assert_allclose([why.scores, why.node_scores[1:]], [messages[1:3]] * 2, atol=1e-6)


def test_attention_is_mapped_and_compared():
    keras.utils.set_random_seed(0)
    layer, inputs = gx.layers.GraphAttention(2, 2, residual=False), {"x": X, "edges": EDGES}
    _, expected = layer(X, ADJACENCY, return_attention_scores=True)
    model = Network([layer], pools=False)
    maps = gx.attention_maps(model, inputs)
    assert maps.tokens == ["0", "1", "2", "3"]
    assert_allclose(maps.layers[0], expected, atol=1e-6)
    why = gx.explain(model, inputs, node=0, method="attention")
    assert_allclose(why.scores, np.mean(expected, axis=0)[0, 1:3], atol=1e-6)
    table, _ = gx.compare_explanations(model, inputs, node=[0, 2], randomise=False)
    assert (len(table), table.isna().any(axis=None)) == (5, False)


def test_the_attention_of_parallel_edges_adds_up():
    inputs = [keras.Input((1,)), keras.Input((2,), dtype="int32"), keras.Input((1,))]
    layer = gx.layers.GraphAttention(2)
    model = keras.Model(inputs, layer(inputs[0], edges=inputs[1], edge_features=inputs[2]))
    graph = [np.ones((2, 1)), np.array([[0, 1], [0, 1]]), np.array([[1.0], [2.0]])]
    np.testing.assert_allclose(gx.attention_maps(model, graph).layers[0], [[[0, 0], [1, 0]]], 1e-6)
