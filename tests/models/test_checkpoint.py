import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kerasgx as gx

RNG = np.random.default_rng(0)
TABLE, LABELS = pd.DataFrame(RNG.normal(size=(80, 3))), RNG.integers(2, size=80)


def train(checkpoint=None, stop_at=None, units=32):
    seen = []

    def on_epoch_end(epoch, logs):
        seen.append(epoch)
        if epoch == stop_at:
            raise KeyboardInterrupt

    keras.utils.set_random_seed(0)
    model = gx.models.TableClassifier.from_data(TABLE, LABELS, units=units, learning_rate=0.05)
    model.jit_compile = False
    hook = keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)
    history = model.fit(
        TABLE, LABELS, patience=6, checkpoint=checkpoint, callbacks=[hook], verbose=0
    )
    return model.predict(TABLE), history.history, seen


def test_a_stopped_fit_ends_as_if_it_had_run_through(tmp_path, monkeypatch):
    """With dropout, weight averaging, and the best epoch before the stop."""
    monkeypatch.setattr("kerasgx.models.checkpoint._WORK_PER_SAVE", 0)
    expected, history, epochs = train()
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state.npz", stop_at=epochs[-3])
    found, resumed, seen = train(tmp_path / "state.npz")
    assert (seen, resumed) == (epochs[-3:], history)
    assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="from another model"):
        train(tmp_path / "state.npz", units=5)
