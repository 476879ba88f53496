import keras
import networkx as nx
import numpy as np
import pytest
import spektral
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx
from kerasgx.models import GraphClassifier


def path_graph(nodes, joined, rng):
    """A path with two marked nodes, which are neighbours or not: features alone cannot tell."""
    first = rng.integers(nodes - 3)
    marked = np.isin(np.arange(nodes), [first, first + (1 if joined else 3)])
    label = "joined" if joined else "apart"
    return gx.Graph(np.eye(2)[marked * 1], nx.path_graph(nodes).edges, directed=False, label=label)


def sample(count, seed):
    rng = np.random.default_rng(seed)
    return [path_graph(rng.integers(5, 20), i % 2, rng) for i in range(count)]


def test_learns_from_structure():
    keras.utils.set_random_seed(0)
    train, test = sample(200, 0), sample(50, 1)
    model = GraphClassifier.from_data(train)
    history = model.fit(train, epochs=25, batch_size=16, verbose=0).history
    assert history["val_accuracy"][-1] == 1
    predicted = np.array(model.class_names)[model.predict(test).argmax(axis=1)]
    assert predicted.tolist() == [graph.label for graph in test]


def test_a_regressor_soon_learns_a_value_that_grows_with_size():
    keras.utils.set_random_seed(0)
    graphs = sample(150, 0)
    masses = np.array([12.01 * graph.num_nodes + 100 for graph in graphs])
    model = gx.models.GraphRegressor.from_data(graphs, masses, num_layers=1)
    model.fit(graphs, masses, epochs=15, calibrate=False, verbose=0)
    assert np.std(model.predict(graphs) - masses) < 0.2 * masses.std()


@pytest.mark.parametrize(
    ("architecture", "pooling"), [("gatv2", "attention"), ("gcn", "mean"), ("appnp", "max")]
)
def test_five_graphs_in_batches_of_two(architecture, pooling):
    graphs, labels = [*sample(4, 0), gx.Graph([[1, 0]], [])], [0, 1, 0, 1, 2]
    model = GraphClassifier.from_data(graphs, labels, architecture, pooling=pooling, num_layers=1)
    model.fit(graphs, labels, epochs=2, batch_size=2, validation_data=(graphs, labels), verbose=0)
    loss, _ = model.evaluate(graphs, labels)
    alone = np.vstack([model.predict(graph) for graph in graphs])
    assert loss == pytest.approx(-np.log(alone[range(5), labels]).mean(), abs=1e-5)
    for _ in range(2):
        assert_allclose(model.predict(graphs, batch_size=2), alone, atol=1e-6)
    assert model.predict([]).shape == (0, 3)


def test_a_spektral_dataset_goes_straight_in():
    graphs = sample(6, 0)

    class Paths(spektral.data.Dataset):
        def read(self):
            return [
                spektral.data.Graph(x=graph.features, a=graph.to_scipy(), y=np.eye(2)[i % 2])
                for i, graph in enumerate(graphs)
            ]

    model = GraphClassifier.from_data(Paths(), num_layers=1)
    model.fit(Paths(), epochs=1, verbose=0)
    assert_array_equal(model.predict(Paths()), model.predict(graphs))
    assert model.evaluate(Paths()) == model.evaluate(graphs, [0, 1] * 3)


def test_mistakes_are_named():
    graphs = sample(2, 0)
    with pytest.raises(ValueError, match="None at position 2"):
        GraphClassifier.from_data([*graphs, gx.Graph([[1, 0]], [])])
    with pytest.raises(ValueError, match=r"same number of features.*\[1, 2\]"):
        GraphClassifier.from_data([*graphs, gx.Graph([[1]], [], label="apart")])
    with pytest.raises(TypeError, match="from_networkx"):
        GraphClassifier.from_data([nx.path_graph(3)])


def test_packed_batches_answer_as_plain_ones_do(monkeypatch):
    monkeypatch.setattr("kerasgx.feeds.graphs._PACKED_FROM_NODES", 1)
    monkeypatch.setattr("kerasgx.feeds.graphs._PACKED_NODES", 64)
    rng = np.random.default_rng(0)
    graphs = [
        gx.Graph(rng.random((n, 2)), rng.integers(n, size=(n, 2)), edge_weights=rng.random(n))
        for n in rng.integers(1, 12, 90)
    ]
    model = gx.models.GraphClassifier.from_data(graphs, [0, 1] * 45, num_layers=1, units=4)
    assert model.feed(graphs).all_batches(None, False).same_size
    np.testing.assert_allclose(
        model.predict(graphs), model.predict(graphs, batch_size=7), atol=1e-6
    )
