"""A plain Keras graph network from `gx.layers`, on disjoint batches of Mutagenicity's molecules."""

from pathlib import Path

import keras
import numpy as np
from keras import layers, ops

import kerasgx as gx

OUT = Path("out/own_graph")
EPOCHS, MOLECULES = 30, 50
ATOMS = ["C", "O", "Cl", "H", "N", "F", "Br", "S", "P", "I", "Na", "K", "Li", "Ca"]


class Network(keras.Model):
    def __init__(self):
        super().__init__()
        self.atoms, self.pool = layers.Embedding(len(ATOMS), 32), gx.layers.GraphPooling("max")
        self.rounds = [gx.layers.GraphAttention(16, 2, activation="relu") for _ in range(3)]
        self.head = layers.Dense(2, "softmax")

    def call(self, batch):
        h = self.atoms(batch["atoms"])
        for layer in self.rounds:
            h = layer(h, edges=batch["bonds"])
        ids = batch["molecule"]
        return self.head(self.pool(h, graph_ids=ids, num_graphs=ops.max(ids) + 1))


def joined(graphs):
    sizes = [graph.num_nodes for graph in graphs]
    firsts = np.cumsum([0, *sizes[:-1]])
    return {
        "atoms": np.concatenate([graph.features.argmax(axis=1) for graph in graphs]),
        "bonds": np.vstack([g.edges + first for g, first in zip(graphs, firsts, strict=True)]),
        "molecule": np.arange(len(graphs)).repeat(sizes),
    }


keras.utils.set_random_seed(0)
graphs = gx.datasets.load("mutagenicity")
names = sorted({graph.label for graph in graphs})
test, train = graphs[:MOLECULES], graphs[MOLECULES:]
groups = [train[start : start + 64] for start in range(0, len(train), 64)]
batches = [(joined(group), np.array([names.index(g.label) for g in group])) for group in groups]
model = Network()
model(batches[0][0])
model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", jit_compile=False)
model.fit(
    (batch for _ in range(EPOCHS) for batch in batches * 2),
    steps_per_epoch=len(batches),
    epochs=EPOCHS,
    verbose=0,
    shuffle=False,
)

whys = gx.explain(model, joined(test), class_names=names, vocabulary=ATOMS)
OUT.mkdir(parents=True, exist_ok=True)
small = min(whys, key=lambda why: (why.label != names[0], abs(len(why.nodes) - 20)))
small.draw(OUT / "molecule.png")
print(f"{sum(why.converged for why in whys)} of {len(whys)} converged")
print(gx.compare_explanations(model, joined(test), randomise=False))
