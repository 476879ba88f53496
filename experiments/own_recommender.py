"""A plain Keras recommender with two embeddings, on Last.fm, explained by user and artist."""

import os
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras import layers, ops

import kerasgx as gx

OUT = Path("out/own_recommender")
EPOCHS, EXAMPLES = 5, 100


class Recommender(keras.Model):
    def __init__(self, users, artists):
        super().__init__()
        self.users, self.artists = layers.Embedding(users, 16), layers.Embedding(artists, 16)
        self.user_bias, self.artist_bias = layers.Embedding(users, 1), layers.Embedding(artists, 1)

    def call(self, pairs):
        user, artist = pairs[:, 0], pairs[:, 1]
        match = ops.sum(self.users(user) * self.artists(artist), axis=1, keepdims=True)
        return ops.sigmoid(match + self.user_bias(user) + self.artist_bias(artist))


keras.utils.set_random_seed(0)
path = Path(os.environ["KERASGX_DATA"], "lastfm/user_artist.dat")
heard = pd.read_csv(path, sep="\t", names=["user", "artist"], usecols=[0, 1])
unheard = heard.assign(
    artist=np.random.default_rng(0).integers(heard.artist.max(), size=len(heard))
)
pairs = pd.concat([heard, unheard], ignore_index=True).sample(frac=1, random_state=0)
test, train = pairs[:EXAMPLES], pairs[EXAMPLES:]
model = Recommender(*(pairs.max() + 1).tolist())
model.compile(keras.optimizers.Adam(0.005), "binary_crossentropy")
model.fit(train.to_numpy(), train.index < len(heard), 2048, EPOCHS, verbose=0)

whys = gx.explain(model, test, class_names=["skips", "listens"])
OUT.mkdir(parents=True, exist_ok=True)
whys[0].draw(OUT / "pair.png")
user, artist = np.mean([np.abs(why.scores) for why in whys], axis=0)
print(f"{sum(why.converged for why in whys)} of {len(whys)} converged")
print(f"The mean size of a score is {user:.3f} for the user and {artist:.3f} for the artist")
