import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.feeds.feed import Batching
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.sampling import sample_block
from kerasgx.models import NodeClassifier

RNG = np.random.default_rng(0)
GRAPH = gx.Graph(RNG.normal(size=(60, 5)), RNG.integers(59, size=(300, 2)), np.arange(60) % 3)


@given(st.lists(st.integers(1, 8), max_size=3), st.integers(0, 99))
def test_a_sample_has_real_edges_each_once_and_within_the_fanout(fanout, seed):
    block = sample_block(
        EdgeIndex.of(GRAPH), np.array([59, 3, 7]), fanout, np.random.default_rng(seed)
    )
    sources, targets = block.nodes[block.edges].T
    assert GRAPH.adjacency()[targets, sources].all()
    assert len(np.unique(block.edges, axis=0)) == len(block.edges)
    assert np.bincount(targets, minlength=1).max() <= max(fanout, default=0)
    degrees = GRAPH.adjacency().sum(axis=1)
    assert_allclose(np.bincount(targets, block.stands_for, 60)[targets], degrees[targets], 1e-5)


def test_every_neighbour_is_as_likely():
    star, rng = gx.Graph(np.ones((8, 1)), [[i, 0] for i in range(1, 8)]), np.random.default_rng(0)
    drawn = [
        sample_block(EdgeIndex.of(star), np.array([0]), [3], rng).nodes[1:] for _ in range(2000)
    ]
    assert_allclose(np.bincount(np.concatenate(drawn))[1:] / 2000, 3 / 7, atol=0.04)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("gcn", {}),
        ("gatv2", {"jumping_knowledge": "max"}),
        ("sage", {"jumping_knowledge": "concat", "units": 4}),
        ("appnp", {"steps": 3}),
        ("gcnii", {"num_layers": 3}),
        ("mlp", {}),
    ],
)
def test_blocks_give_what_the_whole_graph_gives(architecture, options):
    model = NodeClassifier.from_data(GRAPH, architecture, **options)
    model.run_eagerly = True
    whole = model.predict(GRAPH)
    assert_allclose(model.predict(GRAPH, batch_size=7), whole, atol=1e-6)
    nodes, everything = np.array([3, 7, 59]), [99] * model.architecture.rounds
    batches = model.feed(GRAPH).training_batches(nodes, Batching(9, True, everything, RNG))
    [(order, inputs)] = batches
    assert_allclose(model(inputs), whole[nodes[order]], atol=1e-6)
    share = batches.share(inputs, np.array([1]))
    assert_allclose(model(share), whole[nodes[order[1:2]]], atol=1e-6)


def test_a_sampled_sum_is_unbiased():
    model = NodeClassifier.from_data(GRAPH, "gcn", num_layers=1)
    batching = Batching(60, True, [2], np.random.default_rng(0))
    batches = model.feed(GRAPH).training_batches(np.arange(60), batching)
    draws = [np.log(model(x))[np.argsort(order)] for _ in range(150) for order, x in batches]
    exact = np.log(model.predict(GRAPH, batch_size=60))
    errors = np.diff(draws) - np.diff(exact)
    assert (np.abs(errors.mean(axis=0)) < 4.5 * errors.std(axis=0) / np.sqrt(150) + 1e-4).all()


def test_a_large_graph_is_sampled_from_a_file_and_predicted_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("kerasgx.feeds.nodes.MAX_FULL_BATCH_EDGES", 1000)
    labels, ends = np.arange(600) % 2, RNG.integers(300, size=(6000, 2))
    np.save(tmp_path / "x.npy", np.float32(RNG.normal(size=(600, 4)) + 0.5 * labels[:, None]))
    alike = 2 * ends + RNG.integers(2, size=(6000, 1))
    graph = gx.Graph(np.load(tmp_path / "x.npy", mmap_mode="r"), alike, labels).split()
    assert isinstance(graph.features, np.memmap)
    keras.utils.set_random_seed(0)
    model = NodeClassifier.from_data(graph, "gcn")
    with pytest.raises(ValueError, match="fanout=10"):
        model.fit(graph)
    history = model.fit(graph, fanout=4, batch_size=64, verbose=0)
    assert history.params["steps"] == 7
    right = model.predict(graph).argmax(axis=1) == labels
    assert model.evaluate(graph)[1] == pytest.approx(right[graph.test_mask].mean())
    assert right.mean() > 0.9  # A node's own features allow 0.69.
