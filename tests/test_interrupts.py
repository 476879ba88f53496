"""Ctrl-C stops the work, even if native code swallows the KeyboardInterrupt."""

import signal
from contextlib import suppress

import keras
import pytest

import kerasgx as gx
from kerasgx import interrupts
from kerasgx.files import staged


@pytest.fixture(autouse=True)
def usual_handler():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler


def swallow_ctrl_c(*_, **__):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_training_stops_at_the_next_step():
    table, labels = gx.datasets.load("wine").train
    model = gx.models.TableClassifier.from_data(table, labels, units=4)
    swallowing = keras.callbacks.LambdaCallback(on_train_batch_end=swallow_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table, labels, callbacks=[swallowing], verbose=0)
    assert model.optimizer.iterations.numpy() == 1
    interrupts.check()


def test_no_output_is_replaced(tmp_path):
    (path := tmp_path / "a.txt").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), interrupts.remembered(), staged(path) as draft:
        draft.write_text("later")
        swallow_ctrl_c()
    assert path.read_text() == "earlier"
