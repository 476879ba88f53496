"""A plain Keras Transformer that classifies SST-2's raw sentences, explained by word."""

from pathlib import Path

import keras
import numpy as np
from keras import layers, ops

import kerasgx as gx

OUT = Path("out/own_transformer")
EPOCHS, EXAMPLES = 3, 100
WORDS, LENGTH, WIDTH = 10_000, 48, 32
TEXT = "Not a masterpiece, but it's warm, funny and beautifully acted."


class WordsAndPlaces(layers.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = layers.Embedding(WORDS, WIDTH), layers.Embedding(LENGTH, WIDTH)

    def call(self, ids):
        return self.words(ids) + self.places(ops.arange(ops.shape(ids)[1]))

    def compute_mask(self, ids, mask=None):
        return ops.not_equal(ids, 0)


keras.utils.set_random_seed(0)
data = gx.datasets.load("sst2")
split = layers.TextVectorization(WORDS, output_sequence_length=LENGTH)
split.adapt(data.train[0])
ids = keras.Input((LENGTH,), dtype="int64")
x = WordsAndPlaces()(ids)
x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, WIDTH)(x, x))
x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(WIDTH, "relu")(x)))
mean = layers.GlobalAveragePooling1D()(x, mask=ops.not_equal(ids, 0))
network = keras.Model(ids, layers.Dense(2, "softmax")(layers.Dropout(0.3)(mean)))
network.compile("adam", "sparse_categorical_crossentropy")
network.fit(split(data.train[0]), np.array(data.train[1]) == "positive", epochs=EPOCHS, verbose=0)
model = keras.Sequential([keras.Input((), dtype="string"), split, network])

names, texts = ["negative", "positive"], data.test[0][:: len(data.test[0]) // EXAMPLES][:EXAMPLES]
OUT.mkdir(parents=True, exist_ok=True)
gx.explain(model, TEXT, class_names=names).draw(OUT / "text.png")
gx.attention_maps(model, TEXT).draw(OUT / "attention.png")
whys = gx.explain(model, texts, class_names=names)
print(f"{sum(why.converged for why in whys)} of {len(whys)} converged")
print(gx.overview(whys, top=4).round(3))
print(gx.compare_explanations(model, texts, randomise=False))
