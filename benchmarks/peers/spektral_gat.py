"""The benchmarked GAT in Spektral on TensorFlow 2.15, with a traced step in place of `fit`."""

import numpy as np
import tensorflow as tf
from spektral.layers import GATConv
from tensorflow import keras


def train_nodes(path, epochs):
    data = dict(np.load(path))
    x, rows, nodes = tf.constant(data.pop("features")), data["train"], len(data["labels"])
    edges = data["edges"].astype("int64")
    adjacency = tf.sparse.reorder(tf.SparseTensor(edges, tf.ones(len(edges)), (nodes, nodes)))
    penalty = keras.regularizers.L2(2.5e-4)
    options = {
        "dropout_rate": 0.6,
        "add_self_loops": False,
        "kernel_regularizer": penalty,
        "attn_kernel_regularizer": penalty,
    }
    inputs = [keras.Input(x.shape[1:]), keras.Input((nodes,), sparse=True)]
    h = GATConv(8, 8, activation="elu", **options)(
        [keras.layers.Dropout(0.6)(inputs[0]), inputs[1]]
    )
    last = GATConv(data["labels"].max() + 1, concat_heads=False, activation="softmax", **options)
    model = keras.Model(inputs, last([keras.layers.Dropout(0.6)(h), inputs[1]]))
    optimizer, loss = keras.optimizers.Adam(0.005), keras.losses.SparseCategoricalCrossentropy()

    @tf.function
    def step(x, adjacency):
        with tf.GradientTape() as tape:
            probabilities = tf.gather(model([x, adjacency], training=True), rows)
            total = loss(data["labels"][rows], probabilities) + sum(model.losses)
        optimizer.minimize(total, model.trainable_variables, tape)

    def train():
        for _ in range(epochs):
            step(x, adjacency)

    predict = tf.function(lambda x, adjacency: model([x, adjacency], training=False))
    return train, lambda: predict(x, adjacency).numpy()
