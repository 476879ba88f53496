"""A plain Keras model with a `FeatureSpace`, on Titanic's passengers, explained by column."""

import os
from pathlib import Path

import keras
import pandas as pd
import tensorflow as tf
from keras import layers

import kerasgx as gx

OUT = Path("out/own_feature_space")
EPOCHS, EXAMPLES = 40, 100
FEATURES = {
    "Pclass": "integer_categorical",
    "Sex": "string_categorical",
    "Age": "float_discretized",
    "SibSp": "integer_hashed",
    "Fare": "float_normalized",
    "Embarked": "string_categorical",
}

keras.utils.set_random_seed(0)
table = pd.read_csv(Path(os.environ["KERASGX_DATA"], "titanic/train.csv"))
table = table.fillna({"Age": table.Age.median(), "Embarked": "S"}).sample(frac=1, random_state=0)
test, train = table[:200], table[200:]


def batches(rows):
    columns = {name: rows[name].to_numpy() for name in FEATURES}
    return tf.data.Dataset.from_tensor_slices((columns, rows.Survived.to_numpy())).batch(32)


space = keras.utils.FeatureSpace(FEATURES, crosses=[("Sex", "Pclass")], num_discretization_bins=6)
space.adapt(batches(train).map(lambda columns, _: columns))
encoded = keras.Input(space.get_encoded_features().shape[1:])
hidden = layers.Dropout(0.3)(layers.Dense(32, "relu")(encoded))
network = keras.Model(encoded, layers.Dense(1, "sigmoid")(hidden))
network.compile("adam", "binary_crossentropy", metrics=["accuracy"])
network.fit(batches(train).map(lambda x, y: (space(x), y)).cache(), epochs=EPOCHS, verbose=0)
model = keras.Model(space.get_inputs(), network(space.get_encoded_features()))

options = {"background": train[:50], "class_names": ["died", "survived"]}
whys = gx.explain(model, test[:EXAMPLES], **options)
OUT.mkdir(parents=True, exist_ok=True)
whys[0].draw(OUT / "passenger.png")
print(f"{sum(why.converged for why in whys)} of {len(whys)} converged")
print(gx.overview(whys, top=3).round(3))
print(gx.compare_explanations(model, test[:EXAMPLES], randomise=False, **options))
