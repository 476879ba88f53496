"""Trains one small model of each kind: `replica_job.py alone|mirrored|worker FOLDER [STOP]`."""

import contextlib
import os
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import spacy
import tensorflow as tf

import kerasgx as gx

mode, folder, *stop = sys.argv[1:]
scope = contextlib.nullcontext
if mode == "mirrored":
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    scope = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope
elif mode == "worker":
    scope = tf.distribute.MultiWorkerMirroredStrategy().scope

rng = np.random.default_rng(0)
labels = np.arange(45) % 2
table = pd.DataFrame({"x": rng.normal(size=45) + labels, "kind": rng.choice(list("abc"), 45)})
texts = [" ".join(rng.choice(["a", "b", f"c{label}"], rng.integers(1, 6))) for label in labels]
graph = gx.Graph(rng.normal(size=(45, 3)), rng.integers(45, size=(200, 2)), labels)
graphs = [gx.Graph(rng.normal(size=(n % 4 + 2, 3)), [[0, 1]], label=n % 2) for n in range(45)]
values = np.where(rng.random((45, 2)) < 0.2, np.nan, rng.normal(size=(45, 2)))
# Replicas cannot draw the dropout masks of one process.
text_options = {"graph": "static", "units": 4, "num_layers": 1, "word_dropout": 0}
JOBS = {
    "table": (gx.models.TableClassifier, (table, labels), {"units": 4, "l1": 0.01}, {}),
    "text": (
        gx.models.TextGraphClassifier,
        (texts, labels),
        text_options | {"language": spacy.blank("en")},
        {},
    ),
    "nodes": (gx.models.NodeClassifier, (graph,), {"architecture": "gcn"}, {"fanout": 2}),
    "graphs": (gx.models.GraphClassifier, (graphs,), {"units": 4, "num_layers": 1}, {}),
    "values": (gx.models.TableRegressor, (table, values), {"units": 4}, {}),
    "node labels": (
        gx.models.NodeClassifier,
        (graph.replace(labels=[["a", "b"][: n % 3] for n in range(45)]),),
        {"architecture": "sage", "units": 4},
        {"fanout": 2},
    ),
}


class Stop(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if stop and len(self.model.history.epoch) == 2:
            os._exit(9)


results = {}
for name, (kind, data, options, fitting) in JOBS.items():
    keras.utils.set_random_seed(0)
    with scope():
        model = kind.from_data(*data, dropout=0, **options)
    model.jit_compile = False
    saved = Path(folder, f"{name}.npz")
    history = model.fit(
        *data, epochs=4, batch_size=13, checkpoint=saved, callbacks=[Stop()], verbose=0, **fitting
    )
    results[name] = np.concatenate([weight.numpy().ravel() for weight in model.trainable_weights])
    results[f"{name} losses"] = history.history["loss"] + history.history["val_loss"]
    results[f"{name} evaluated"] = model.evaluate(*data)
    results[f"{name} predicted"] = model.predict(data[0])
np.savez(Path(folder, f"results_{os.getpid()}.npz"), **results)
