import keras
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import spektral
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import kerasgx as gx
from kerasgx.models import NodeClassifier
from kerasgx.training.labelled import split_for_training

SMALL = {
    "gat": {},
    "gatv2": {"output_heads": 2},
    "gcn": {},
    "sage": {"units": 8},
    "appnp": {"steps": 2},
    "gcnii": {"num_layers": 2},
}


def planted(nodes=300, same=0.9, signal=0.7, degree=6, seed=0, shift=0):
    """Three classes. With chance `same`, an edge comes from its target's class plus `shift`."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % 3
    targets = rng.integers(nodes, size=nodes * degree)
    like = 3 * rng.integers(nodes // 3, size=len(targets)) + (labels[targets] + shift) % 3
    sources = np.where(
        rng.random(len(targets)) < same, like, rng.integers(nodes, size=len(targets))
    )
    features = rng.normal(size=(nodes, 12)) + signal * np.eye(3)[labels].repeat(4, axis=1)
    return gx.Graph(features, np.stack([sources, targets], 1), labels).split(0.2, 0.5, seed)


def build(graph, architecture=None, seed=0, jit_compile=False, **options):
    keras.utils.set_random_seed(seed)
    model = NodeClassifier.from_data(graph, architecture, **options)
    model.jit_compile = jit_compile  # Compiling takes longer than most of these tests.
    return model


@pytest.mark.parametrize("architecture", SMALL)
@pytest.mark.slow
def test_each_architecture_learns_from_neighbours(architecture):
    graph = planted(signal=0.5)
    model = build(graph, architecture, jit_compile=True, **SMALL[architecture])
    model.fit(graph, epochs=60, verbose=0)
    predicted = model.predict(graph).argmax(axis=1)
    accuracy = np.mean((predicted == graph.labels)[graph.test_mask])
    assert accuracy > 0.8  # The features alone allow about 0.63.
    assert model.evaluate(graph)[1] == pytest.approx(accuracy)


@pytest.mark.parametrize("architecture", SMALL)
@pytest.mark.parametrize("jumping_knowledge", [None, "concat"])
def test_forms_agree_and_masks_weigh_single_nodes(architecture, jumping_knowledge):
    """The batched form runs whole graphs; the edge form only the nodes that can matter."""
    graphs = []
    for nodes in (30, 45):
        weights = np.random.default_rng(nodes).random(nodes) * (np.arange(nodes) < 3)
        graphs.append(planted(nodes, degree=2).replace(train_mask=None, test_mask=weights))
    options = SMALL[architecture] | {"jumping_knowledge": jumping_knowledge}
    listed, batched = (build(graphs, architecture, form=f, **options) for f in ("edges", "batched"))
    batched.set_weights(listed.get_weights())
    listed.run_eagerly = batched.run_eagerly = True
    probabilities = np.vstack(listed.predict(graphs))
    assert_allclose(np.vstack(batched.predict(graphs)), probabilities, atol=1e-5)
    assert_allclose(listed.predict(graphs[1]), probabilities[30:], atol=1e-5)

    labels, weights = np.arange(75) % 3, np.concatenate([graph.test_mask for graph in graphs])
    loss = np.average(-np.log(probabilities[np.arange(75), labels]), weights=weights)
    accuracy = np.average(probabilities.argmax(axis=1) == labels, weights=weights)
    for model in (listed, batched):
        penalty = 0 if architecture.startswith("gat") else sum(model.losses)
        assert_allclose(model.evaluate(graphs), [loss + penalty, accuracy], atol=1e-5)


@pytest.mark.parametrize("architecture", ["appnp", "gcnii"])
def test_propagation_matches_the_papers(architecture):
    graph = planted(30, degree=2)
    model = build(graph, architecture, normalize=None, **SMALL[architecture])
    linked = graph.adjacency() | np.eye(30, dtype=bool)
    spread = linked / np.sqrt(np.outer(linked.sum(axis=1), linked.sum(axis=1)))
    first, *middle, last = [w.numpy() for w in model.trainable_weights if w.name == "kernel"]
    h = initial = np.maximum(graph.features @ first, 0)
    if architecture == "appnp":
        h = initial = h @ last
        for _ in range(2):
            h = 0.9 * spread @ h + 0.1 * initial
    else:
        for depth, kernel in enumerate(middle, 1):
            beta = np.log(0.5 / depth + 1)
            mixing = (1 - beta) * np.eye(64) + beta * kernel
            h = np.maximum((0.9 * spread @ h + 0.1 * initial) @ mixing, 0)
        h = h @ last
    assert_allclose(model.predict(graph), softmax(h, axis=1), atol=1e-5)


def test_sparse_features_train_like_dense_ones():
    features = scipy.sparse.random_array((60, 90), density=0.1, rng=0)
    graph, results = planted(60).replace(features=features), []
    for form in ("edges", "batched"):
        model = build(graph, "gatv2", form=form, jit_compile=True, dropout=0, edge_dropout=0)
        model.fit(graph, epochs=5, verbose=0)
        results.append(model.predict(graph))
    assert_allclose(*results, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"architecture": "gcn", "form": "batched"}])
def test_no_validation_or_test_label_reaches_training(options):
    graph, results = planted(150), []
    for labels in (graph.labels, np.where(graph.train_mask, graph.labels, 2 - graph.labels)):
        changed = graph.replace(labels=labels)
        model = build(changed, **options)
        model.fit(changed, epochs=5, patience=None, calibrate=False, verbose=0)
        results.append(model.predict(graph))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("graph", "gain"),
    [
        ({"same": 0}, -0.01),
        ({"same": 0.9}, 0.1),
        ({"same": 1, "shift": 1}, 0.1),
    ],
    ids=["noise", "like neighbours", "unlike neighbours"],
)
@pytest.mark.slow
def test_the_default_suits_any_kind_of_edges(graph, gain):
    graph = planted(1500, **graph)
    graph = graph.replace(features=graph.features * np.logspace(-2, 3, 12) + 50)
    model = build(graph, jit_compile=True)
    model.fit(graph, epochs=150, verbose=0)
    x, y = (graph.features - 50) / np.logspace(-2, 3, 12), graph.labels.astype(int)
    linear = LogisticRegression().fit(x[graph.train_mask], y[graph.train_mask])
    assert model.evaluate(graph)[1] >= linear.score(x[graph.test_mask], y[graph.test_mask]) + gain


def test_two_labels_are_enough_for_the_karate_club():
    graph = gx.Graph.from_networkx(nx.karate_club_graph(), labels="club")
    known = graph.replace(labels=[graph.labels[0], *[None] * 32, graph.labels[33]])
    model = build(known)
    model.fit(known, epochs=100, verbose=0)
    assert model.class_names == ["Mr. Hi", "Officer"]
    assert model.evaluate(graph)[1] > 0.9


def test_keras_callbacks_and_compile(tmp_path):
    graph = planted(90)
    model = build(graph, "gcn")
    model.compile(
        keras.optimizers.Adam(0.3), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    callbacks = [
        keras.callbacks.EarlyStopping("val_loss", patience=3, restore_best_weights=True),
        keras.callbacks.TensorBoard(tmp_path, histogram_freq=5),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
    ]
    history = model.fit(graph, callbacks=callbacks, calibrate=False).history
    assert {"loss", "accuracy", "val_loss", "val_accuracy"} <= history.keys()
    assert len(history["loss"]) == np.argmin(history["val_loss"]) + 4
    # While training, validation bounds the log-odds, which moves the loss by less than 1e-3.
    best = pytest.approx(min(history["val_loss"]), abs=1e-3)
    assert model.evaluate(graph, "validation")[0] == best
    assert {file.parent.name for file in tmp_path.glob("*/events.*")} == {"train", "validation"}
    assert_allclose(
        keras.models.load_model(tmp_path / "best.keras").predict(graph),
        model.predict(graph),
        atol=1e-6,
    )


def test_a_spektral_dataset_goes_straight_in():
    graph = planted(60)

    class Planted(spektral.data.Dataset):
        def read(self):
            self.mask_tr, self.mask_te = graph.train_mask, graph.test_mask
            y = np.eye(3)[graph.labels.astype(int)]
            return [spektral.data.Graph(x=graph.features, a=graph.to_scipy(), y=y)]

    model = build(Planted(), "gcn")
    assert "val_loss" in model.fit(Planted(), epochs=2, verbose=0).history
    assert_array_equal(model.predict(Planted()), model.predict(graph))
    assert model.evaluate(Planted()) == model.evaluate(graph)


def test_mistakes_are_named():
    graph = planted(30)
    model = build(graph, "gcn")
    for call, message in [
        (lambda: build(graph, "gin"), "`architecture` must be one of"),
        (lambda: build(graph, "gcn", num_heads=2), r"options of 'gcn'.*\['num_heads'\]"),
        (lambda: build(graph.replace(labels=None)), "at least two classes"),
        (lambda: model.predict(graph.replace(features=np.ones((30, 5)))), "takes 12 features.*5"),
        (
            lambda: model.evaluate(graph.replace(test_mask=None)),
            "no labelled node in its `test_mask`",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_dense_adjacency_too_large_for_memory_points_to_edge_lists():
    graph = planted(90_000, degree=1)
    with pytest.raises(ValueError, match="edge-list form"):
        build(graph, "gat", form="batched").fit(graph)
    with pytest.raises(ValueError, match="edge-list form"):
        gx.layers.GraphAttention(64, 8, attention="gatv2")(
            np.ones((3000, 2)), np.eye(3000, dtype=bool)
        )


def test_the_validation_mask_counts_for_labels_that_are_passed_apart():
    labels, is_held = [0, 1] * 10, np.arange(20) >= 14
    graph = gx.Graph(np.eye(20), [], labels[:14] + [None] * 6, validation_mask=is_held)
    model = gx.models.NodeClassifier.from_data(graph, "mlp")
    split = split_for_training(model, (graph, labels, None))
    assert split.validation.rows.tolist() == list(range(14, 20))
