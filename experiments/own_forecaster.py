"""A plain Keras LSTM that forecasts a made-up demand, whose true causes are known.

The next demand is twice the temperature of 6 steps before, less the price of the step before.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers

import kerasgx as gx

OUT = Path("out/own_forecaster")
EPOCHS, EXAMPLES = 25, 100
STEPS, CHANNELS = 24, ["temperature", "price", "wind"]

keras.utils.set_random_seed(0)
rng, times = np.random.default_rng(0), np.arange(4000)
series = rng.normal(size=(len(times), 3)) * [2, 1, 3] + [15, 10, 5]
series[:, 0] += 3 * np.sin(times * 2 * np.pi / 24)
demand = 2 * series[STEPS - 6 : -6, 0] - series[STEPS - 1 : -1, 1] - 20
windows = keras.utils.timeseries_dataset_from_array(series[:-1], demand, STEPS, batch_size=32)
train, test = windows.take(100).cache(), windows.skip(100).unbatch().take(EXAMPLES).batch(32)

scale = layers.Normalization(mean=series.mean(axis=0), variance=series.var(axis=0))
model = keras.Sequential([keras.Input((STEPS, 3)), scale, layers.LSTM(32), layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.01), "mse")
model.fit(train, epochs=EPOCHS, verbose=0)

options = {"baseline": series.mean(axis=0), "feature_names": CHANNELS, "class_names": ["demand"]}
whys = gx.explain(model, test, **options)
OUT.mkdir(parents=True, exist_ok=True)
whys[0].draw(OUT / "window.png")
sizes = np.mean([np.abs(why.heat_map) for why in whys], axis=0)
print(f"{sum(why.converged for why in whys)} of {len(whys)} converged")
print(f"The two true causes have {(sizes[-6, 0] + sizes[-1, 1]) / sizes.sum():.1%} of the scores")
print(gx.compare_explanations(model, test, randomise=False, **options))
