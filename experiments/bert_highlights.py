"""Highlights for pretrained DistilBERT, with a head trained on SST-2. Needs the `hub` extra."""

from pathlib import Path

import keras
import keras_hub
import numpy as np

import kerasgx as gx

OUT = Path("out/bert_highlights")
TRAINING_TEXTS = 3000
TEXTS = [
    "The plot is unbelievably clumsy, but the acting is superb.",
    "A tiresome sequel that never finds a reason to exist.",
    "Not a bad way to spend an evening!",
]
keras.utils.set_random_seed(0)
data = gx.datasets.load("sst2")
model = keras_hub.models.TextClassifier.from_preset(
    "hf://distilbert/distilbert-base-uncased", num_classes=2
)
model.class_names = ["negative", "positive"]


def encoded(texts, labels):
    """Each text's [CLS] state, and its class. The encoder is frozen, so it runs once."""
    inputs = model.preprocessor(list(texts))
    lengths = np.sum(inputs["padding_mask"], axis=1)
    states = np.zeros((len(texts), model.backbone.hidden_dim), "float32")
    for rows in np.array_split(np.argsort(lengths), -(-len(texts) // 64)):
        batch = {name: np.asarray(x)[rows, : lengths[rows].max()] for name, x in inputs.items()}
        states[rows] = model.backbone(batch)[:, 0]
    return states, np.array([model.class_names.index(label) for label in labels])


sample = np.random.default_rng(0).permutation(np.transpose(data.train))[:TRAINING_TEXTS]
head = keras.Sequential([model.pooled_dense, model.output_dropout, model.output_dense])
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
head.compile(keras.optimizers.Adam(3e-4), loss, metrics=["accuracy"])
head.fit(*encoded(*sample.T.tolist()), epochs=15, verbose=0)
print(f"Test accuracy {head.evaluate(*encoded(*data.test), verbose=0)[1]:.3f}")

for method in ("integrated_gradients", "attention"):
    for number, why in enumerate(gx.explain(model, TEXTS, method=method)):
        why.to_figure(OUT / f"text_{number}_{method}.png")
        print(method, why.summary(), why.steps)
maps = gx.attention_maps(model, TEXTS[0])
maps.draw(OUT / "last_layer_head_0.png")
maps.draw(OUT / "rollout.png", layer="rollout")
