"""The plain recipe on chABSA, built from the layers: word vectors -> GCN -> GCN -> mean -> MLP."""

from pathlib import Path

import keras
import numpy as np
from sklearn.metrics import classification_report

import kerasgx as gx

OUT = Path("out/sentiment_gcn")
CLASSES = ["negative", "positive"]
SAMPLES = (1000, 200)
rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)
parser = gx.text.get_parser("ja")


def balanced_sample(texts, labels, size):
    """(graphs, [word vectors, adjacency, mask], class indices), half from each class."""
    rows = [rng.permutation(np.flatnonzero(np.array(labels) == c))[: size // 2] for c in CLASSES]
    graphs = gx.text.to_graphs([texts[row] for row in np.concatenate(rows)], parser)
    length = max(map(len, graphs))
    vectors = [np.pad(parser.vectors(g.words), [(0, length - len(g)), (0, 0)]) for g in graphs]
    adjacency = [np.pad(g.adjacency(), (0, length - len(g))) for g in graphs]
    mask = [np.arange(length) < len(g) for g in graphs]
    return (
        graphs,
        [np.array(part) for part in (vectors, adjacency, mask)],
        np.repeat([0, 1], size // 2),
    )


data = gx.datasets.load("chabsa")
_, x_train, y_train = balanced_sample(*data.train, SAMPLES[0])
graphs, x_test, y_test = balanced_sample(*data.test, SAMPLES[1])

vectors = keras.Input((None, 300))
adjacency, mask = keras.Input((None, None), dtype="bool"), keras.Input((None,), dtype="bool")
h = gx.layers.GraphConvolution(32, activation="relu")(vectors, adjacency, mask=mask)
h = gx.layers.GraphConvolution(16, activation="relu")(h, adjacency, mask=mask)
h = keras.layers.Dense(256, activation="relu")(gx.layers.GraphPooling("mean")(h, mask=mask))
model = keras.Model([vectors, adjacency, mask], keras.layers.Dense(1, activation="sigmoid")(h))
model.compile(keras.optimizers.Adam(1e-3), "binary_crossentropy", metrics=["accuracy"])
model.fit(x_train, y_train, epochs=5, verbose=2)

predicted = model.predict(x_test, verbose=0)[:, 0] > 0.5
print(classification_report(y_test, predicted, target_names=CLASSES, digits=3))

rows = [0, 1, len(graphs) - 2, len(graphs) - 1]
result = gx.integrated_gradients(model, [part[rows] for part in x_test])
for i, row in enumerate(rows):
    graph, target = graphs[row], result.target[i]
    check = f"Labelled {CLASSES[y_test[row]]}; gap {result.completeness_gap[i]:.2g}"
    caption = gx.drawing.Caption(
        CLASSES[target], result.outputs[i, target], check, result.converged[i]
    )
    scores = result.attributions[0][i, : len(graph)].sum(axis=-1)
    gx.drawing.token_graph(graph.tokens, scores, graph.links(), caption).save(
        OUT / f"tree_{row}.png"
    )
print(f"Trees: {OUT}")
