"""Random models, inputs and outputs against a plain integral in NumPy: right, or refused.

Each branch turns one input into floats, and says in NumPy how those move along the path. The rest
of the model is smooth, and its slopes come from finite differences of the same weights in float64.
"""

import os
from collections import OrderedDict
from typing import NamedTuple

import keras
import numpy as np
import pytest
from keras import layers, ops
from scipy.special import expit, roots_legendre, softmax

import kerasgx as gx

MODELS = int(os.environ.get("RANDOM_MODELS", 20))
ROWS = 2
WORDS = np.array(["a", "b", "c", "d"], object)


class Branch(NamedTuple):
    shape: tuple
    dtype: str
    layer: object
    draw: object
    """`draw(rows)` gives random inputs."""
    floats: object
    """`floats(x)` gives `(values in x, n)` floats, each row of which moves in a straight line."""
    rest: object = np.ravel
    """Those floats -> the branch's features."""
    is_looked_up: bool = False


def numbers(rng):
    mean, spread = rng.normal(size=3), rng.uniform(0.5, 2, 3)
    layer = layers.Normalization(mean=mean, variance=spread**2)
    return Branch(
        (3,),
        "float32",
        layer,
        lambda n: rng.normal(size=(n, 3)),
        lambda x: x[:, None],
        lambda v: (v[:, 0] - mean) / spread,
    )


def pixels(rng):
    layer = keras.Sequential(
        [layers.Rescaling(1 / 255), layers.AveragePooling2D(2), layers.Flatten()]
    )
    return Branch(
        (2, 2, 1),
        "uint8",
        layer,
        lambda n: rng.integers(256, size=(n, 2, 2, 1)),
        lambda x: x.reshape(-1, 1),
        lambda v: v.mean(0) / 255,
    )


def series(rng):
    cell = layers.SimpleRNN(2)

    def last_state(values):
        (kernel, recurrent, bias), state = cell.get_weights(), np.zeros(2)
        for step in values.reshape(3, 2):
            state = np.tanh(step @ kernel + state @ recurrent + bias)
        return state

    return Branch(
        (3, 2),
        "float32",
        cell,
        lambda n: rng.normal(size=(n, 3, 2)),
        lambda x: x.reshape(-1, 1),
        last_state,
    )


def ids(rng):
    embedding, order = (
        layers.Embedding(5, 2, keras.initializers.RandomNormal(stddev=1)),
        rng.permutation(3),
    )
    return Branch(
        (3,),
        rng.choice(["int32", "int64", "float32"]).item(),
        lambda x: ops.reshape(embedding(ops.take(x, order, axis=1)), (-1, 6)),
        lambda n: rng.integers(5, size=(n, 3)),
        lambda x: embedding.get_weights()[0][x],
        lambda v: v[order].ravel(),
        True,
    )


def one_hot_of(layer, width):
    def floats(x):
        return np.stack([np.ravel(layer(np.array([[x[i]]]))) for i in range(width)]).astype(float)

    return floats


def category(rng):
    kinds = [
        (layers.StringLookup(vocabulary=["a", "b"], output_mode="one_hot"), 1),
        (layers.StringLookup(vocabulary=["a", "b", "c"], output_mode="count"), 2),
        (layers.Hashing(3, output_mode="one_hot"), 1),
    ]
    layer, width = kinds[rng.integers(3)]
    return Branch(
        (width,),
        "string",
        lambda x: ops.cast(layer(x), "float32"),
        lambda n: rng.choice(WORDS, (n, width)),
        one_hot_of(layer, width),
        lambda v: v.sum(0),
        True,
    )


def code(rng):
    layer = layers.IntegerLookup(vocabulary=[7, 8], output_mode="one_hot")
    return Branch(
        (1,),
        "int64",
        lambda x: ops.cast(layer(x), "float32"),
        lambda n: rng.integers(6, 9, (n, 1)),
        one_hot_of(layer, 1),
        is_looked_up=True,
    )


def binned(rng):
    layer = layers.Discretization([-0.5, 0.5], output_mode="one_hot")
    return Branch((1,), "float32", layer, lambda n: rng.normal(size=(n, 1)), one_hot_of(layer, 1))


def flags(rng):
    return Branch(
        (2,),
        "bool",
        lambda x: ops.cast(x, "float32"),
        lambda n: rng.random((n, 2)) < 0.5,
        lambda x: 1.0 * x[:, None],
    )


BRANCHES = [numbers, pixels, series, ids, category, code, binned, flags]
ACTIVATIONS = {None: lambda z: z, "tanh": np.tanh, "sigmoid": expit, "softmax": softmax}


class Wrapper(keras.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, inputs):
        return self.inner(inputs)


def build(rng, branches, names):
    """A model, the same from its branches' features on in NumPy, and the output to ask for."""
    inputs = [
        keras.Input(b.shape, dtype=b.dtype, name=n) for b, n in zip(branches, names, strict=True)
    ]
    joined = ops.concatenate([b.layer(x) for b, x in zip(branches, inputs, strict=True)], axis=1)
    last = list(ACTIVATIONS)[rng.integers(4)]
    hidden, head = layers.Dense(4, "tanh"), layers.Dense(3, last)
    wanted, other = head(hidden(joined)), layers.Dense(3)(joined)
    outputs, output = [
        (wanted, None),
        ([other, wanted], 1),
        ({"z": wanted, "a": other}, "z"),
        (OrderedDict(z=other, a=wanted), "a"),
    ][rng.integers(4)]
    model = keras.Model(
        dict(zip(names, inputs, strict=True)) if rng.random() < 0.5 else inputs, outputs
    )
    (w1, b1), (w2, b2) = hidden.get_weights(), head.get_weights()
    return model, lambda features: ACTIVATIONS[last](np.tanh(features @ w1 + b1) @ w2 + b2), output


def integral(branches, head, ends, starts, target):
    """One score for each row of each branch's floats."""
    scores = [np.zeros(len(end)) for end in ends]
    for alpha, weight in zip(*roots_legendre(24), strict=True):
        point = [a + (alpha + 1) / 2 * (b - a) for a, b in zip(starts, ends, strict=True)]
        for part, own in enumerate(scores):
            for row in range(len(own)):
                for sign in (1, -1):
                    moved = [values.copy() for values in point]
                    moved[part][row] += sign * 1e-5 * (ends[part][row] - starts[part][row])
                    features = [b.rest(x) for b, x in zip(branches, moved, strict=True)]
                    own[row] += sign * weight / 2 * head(np.concatenate(features))[target] / 2e-5
    return np.concatenate(scores)


def error_of(seed):
    """The largest error of a score, as a share of the example's largest."""
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
    branches = [BRANCHES[i](rng) for i in rng.integers(len(BRANCHES), size=rng.integers(1, 4))]
    names = rng.permutation(["x", "b", "k"])[: len(branches)].tolist()
    model, head, output = build(rng, branches, names)
    arrays, kind = (
        [b.draw(ROWS) for b in branches],
        rng.choice(["default", "baseline", "background"]),
    )
    others = [b.draw(2 if kind == "background" else 1) for b in branches]

    def packed(values):
        pairs = list(zip(names, values, strict=True))
        return dict(pairs[::-1]) if isinstance(model.input, dict) or rng.random() < 0.5 else values

    explained, given, options = (
        model,
        packed(arrays),
        {} if kind == "default" else {kind: packed(others)},
    )
    if isinstance(model.input, dict) and rng.random() < 0.5:
        explained = Wrapper(model)
        explained.built = True
    result = gx.integrated_gradients(explained, given, output=output, tolerance=1e-3, **options)
    scores = result.attributions
    scores = [scores[name] for name in names] if isinstance(scores, dict) else scores
    errors = []
    for row, target in enumerate(result.target):
        ends = [1.0 * b.floats(x[row]).astype(float) for b, x in zip(branches, arrays, strict=True)]
        if kind == "default":
            paths = [
                [
                    0 * end if b.is_looked_up else b.floats(np.zeros(b.shape))
                    for b, end in zip(branches, ends, strict=True)
                ]
            ]
        else:
            paths = [
                [b.floats(x[i]) for b, x in zip(branches, others, strict=True)]
                for i in range(len(others[0]))
            ]
        expected = np.mean([integral(branches, head, ends, starts, target) for starts in paths], 0)
        found = np.concatenate([part[row].ravel() for part in scores])
        errors.append(np.abs(found - expected).max() / (np.abs(expected).max() + 1e-3))
    assert result.converged.all()
    return max(errors)


@pytest.mark.filterwarnings("ignore:The structure of `inputs`")
@pytest.mark.slow
def test_every_outcome_is_right_or_a_refusal_and_nearly_all_are_right():
    errors, refusals = {}, {}
    for seed in range(MODELS):
        try:
            errors[seed] = error_of(seed)
        except ValueError as error:
            refusals[seed] = str(error)
    assert {seed: error for seed, error in errors.items() if not error < 0.01} == {}
    assert len(errors) >= 0.95 * MODELS, refusals
