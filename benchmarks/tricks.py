"""Each speed trick on and off, in one process, with the two taking turns.

A trick is turned off by putting the plain way in its place. Arguments choose tricks by number.
"""

import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.harness import run, show

SECONDS, LEAST_ROUNDS = 4, 3


def sequence_step(length=691):
    import keras

    import kerasgx as gx

    layers = [
        keras.layers.Embedding(5000, 300),
        gx.layers.SeqSelfAttention(),
        gx.layers.BiLSTM(356),
    ]
    model = keras.Sequential(
        [keras.Input((length,), dtype="int32"), *layers, keras.layers.Dense(2)]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    ids = np.random.default_rng(0).integers(5000, size=(10, length))
    return lambda: model.train_on_batch(ids, np.arange(10) % 2)


def classic_steps():
    """Real articles, so that the keys spread out as they do in training."""
    import keras

    from benchmarks.sequence_epoch import classic

    keras.utils.set_random_seed(0)
    model, texts, labels, _ = classic()
    return lambda: model.fit(texts[::8], labels[::8], verbose=0)


def node_epochs(name="cora", all_nodes=False):
    from benchmarks.graphs import train_nodes

    return train_nodes(name, 3 if name.isdecimal() else 30, all_nodes)[0]


def molecule_epoch():
    from benchmarks.graphs import train_molecules

    return train_molecules("molecules", 1)[0]


def table_epochs():
    import kerasgx as gx

    rows = np.random.default_rng(0).normal(size=(10_000, 16))
    model = gx.models.TableClassifier.from_data(rows, rows[:, 0] > 0)
    model.jit_compile = True
    return lambda: model.fit(rows, rows[:, 0] > 0, epochs=5, validation_split=0, verbose=0)


def one_explanation():
    import keras

    import kerasgx as gx

    layers = [keras.layers.Dense(64, "relu"), keras.layers.Dense(10, "softmax")]
    model, x = keras.Sequential([keras.Input((64,)), *layers]), np.ones((1, 64), "float32")
    return lambda: gx.integrated_gradients(model, x)


def tokenising():
    import kerasgx as gx
    from kerasgx.text import Parser

    shared, texts = gx.text.get_parser("ja", syntax=False), gx.datasets.load("livedoor").texts[::40]
    parser = Parser(shared.nlp, shared.spec)
    return lambda: (parser.forget(), parser.parse(texts))


def tricks():
    """By name: the work, what it is, and the patches that turn the trick off."""
    import keras

    from kerasgx.feeds.graphs import GraphFeed
    from kerasgx.graphs.neighbourhood import EdgeIndex
    from kerasgx.layers import BiLSTM

    def whole_graph(index, nodes, hops):
        return index.part(None, hops, False, None)

    def uneven(feed, rows, batching, even=GraphFeed.training_batches):
        return even(feed, rows, replace(batching, shuffle=False))

    def keras_lstm(layer, sequences, mask=None, training=None):
        return keras.layers.Bidirectional.call(layer, sequences, mask=mask, training=training)

    def never():
        return False

    return {
        "Chebyshev series": (
            classic_steps,
            "18 classic steps",
            [patch("kerasgx.layers.operations.additive_scores._MAX_TERMS", 0)],
        ),
        "Fused LSTM kernel": (
            sequence_step,
            "A step at 10 x 691",
            [patch.object(BiLSTM, "call", keras_lstm)],
        ),
        "Ending at a faded gradient": (
            sequence_step,
            "A step at 10 x 691",
            [patch("kerasgx.layers.operations.lstm_scan._NEGLIGIBLE", -1.0)],
        ),
        "Messages summed in pieces": (
            lambda: node_epochs("5000000"),
            "3 epochs, 5M edges",
            [patch("kerasgx.layers.operations.neighbours.under_xla", never)],
        ),
        "Sparse features in slices": (
            node_epochs,
            "30 Cora epochs",
            [patch("kerasgx.feeds.node_inputs.is_mostly_zeros", lambda _: False)],
        ),
        "Dropout by hash": (
            node_epochs,
            "30 Cora epochs",
            [patch("kerasgx.layers.operations.dropout.under_xla", never)],
        ),
        "Only nodes that reach a label": (
            lambda: node_epochs("pubmed"),
            "30 Pubmed epochs",
            [patch.object(EdgeIndex, "receptive_field", whole_graph)],
        ),
        "Even, compiled batches of graphs": (
            molecule_epoch,
            "A Mutagenicity epoch",
            [patch.object(GraphFeed, "training_batches", uneven)],
        ),
        "Next batch on a thread": (
            molecule_epoch,
            "A Mutagenicity epoch",
            [patch("kerasgx.training.loop.ahead", iter)],
        ),
        "Flat calls, explaining": (
            one_explanation,
            "One MLP explanation",
            [patch("kerasgx.tracing.call_flat", lambda graph, tensors: graph(*tensors))],
        ),
        "Flat calls, training": (
            table_epochs,
            "5 epochs of 10,000 rows",
            [patch("kerasgx.tracing.call_flat", lambda graph, tensors: graph(*tensors))],
        ),
        "One thread and no loop for a small integral": (
            one_explanation,
            "One MLP explanation",
            [patch("kerasgx.attribution.integral.array_integral._FEW", 10**9)],
        ),
        "Tokenising on threads": (
            tokenising,
            "185 articles",
            [patch("kerasgx.text.sudachi._THREADS", 1)],
        ),
    }


def measure(number):
    name, (make, what, patches) = list(tricks().items())[number]

    def without(work):
        with ExitStack() as stack:
            for one in patches:
                stack.enter_context(one)
            return work()

    on, off = make(), without(make)
    sides, seconds = [on, lambda: without(off)], [[], []]
    for work in sides:
        work()
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end or len(seconds[0]) < LEAST_ROUNDS:
        # Patching takes time too, so both sides are timed inside it or outside it alike.
        seconds[0].append(timed_once(on))
        seconds[1].append(without(lambda: timed_once(off)))
    with_it, without_it = (1000 * statistics.median(times) for times in seconds)
    return {
        "name": name,
        "work": what,
        "on_(ms)": with_it,
        "off_(ms)": without_it,
        "gain": without_it / with_it,
    }


def timed_once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def count():
    return {"count": len(tricks())}


if __name__ == "__main__":
    numbers = list(map(int, sys.argv[1:])) or range(run("benchmarks.tricks:count")["count"])
    rows = [run("benchmarks.tricks:measure", number) for number in numbers]
    show(
        "Trick", {row.pop("name"): {k: v for k, v in row.items() if k != "peak_mb"} for row in rows}
    )
