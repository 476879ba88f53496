import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kerasgx as gx
from kerasgx.training.labelled import grouped

RNG = np.random.default_rng(0)
TABLE, LABELS = pd.DataFrame(RNG.normal(size=(80, 3))), RNG.integers(2, size=80)


def train(checkpoint=None, stop_at=None, units=32, labels=LABELS):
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
        TABLE, labels, patience=6, checkpoint=checkpoint, callbacks=[hook], verbose=0
    )
    return model.predict(TABLE), history.history, seen


def test_a_stopped_fit_ends_as_if_it_had_run_through(tmp_path, monkeypatch):
    """With dropout, weight averaging, and the best epoch before the stop."""
    monkeypatch.setattr("kerasgx.training.checkpoint._WORK_PER_SAVE", 0)
    expected, history, epochs = train()
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state.npz", stop_at=epochs[-3])
    found, resumed, seen = train(tmp_path / "state.npz")
    assert (seen, resumed) == (epochs[-3:], history)
    assert_array_equal(found, expected)


def test_a_checkpoint_resumes_only_the_job_that_wrote_it(tmp_path, monkeypatch):
    monkeypatch.setattr("kerasgx.training.checkpoint._WORK_PER_SAVE", 0)
    path = tmp_path / "state.npz"
    with pytest.raises(KeyboardInterrupt):
        train(path, stop_at=2)
    unfinished = path.read_bytes()
    for other in ({"units": 5}, {"labels": 1 - LABELS}):
        with pytest.raises(ValueError, match="from another model, other data"):
            train(path, **other)
    assert path.read_bytes() == unfinished
    assert train(path)[2][0] == 2
    # Once that job has finished, another starts from nothing.
    assert_array_equal(train(path, labels=1 - LABELS)[0], train(labels=1 - LABELS)[0])


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    np.savez(tmp_path / "mine.npz", data=[1])
    with pytest.raises(ValueError, match="is not a checkpoint"):
        train(tmp_path / "mine.npz")


def test_with_groups_other_inputs_are_still_another_job():
    table = pd.DataFrame({"x": np.arange(8.0)})
    model = gx.models.TableClassifier.from_data(table, [0, 1] * 4)
    feeds = (grouped(model.feed(x), "aabbccdd") for x in (table, table + 0.5))
    assert not np.array_equal(*(feed.contents() for feed in feeds))
