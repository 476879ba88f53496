"""What `fit` and `predict` do alike in every model of the zoo."""

import keras
import numpy as np
import pandas as pd
import pytest

import kerasgx as gx

RNG = np.random.default_rng(0)
TABLE, LABELS = pd.DataFrame(RNG.normal(size=(200, 3))), RNG.integers(2, size=200)
GRAPH = gx.Graph(TABLE, RNG.integers(200, size=(300, 2)), LABELS)


def test_a_second_fit_validates_on_the_same_nodes_and_traces_nothing(monkeypatch):
    model = gx.models.NodeClassifier.from_data(GRAPH, "gcn", learning_rate=0.0)
    traces, step = [], model.train_step
    monkeypatch.setattr(model, "train_step", lambda data: traces.append(1) or step(data))
    losses = [model.fit(GRAPH, epochs=1, verbose=0).history["val_loss"] for _ in range(3)]
    assert losses[0] == losses[1] == losses[2]
    assert len(traces) == 1


def test_a_callback_can_stop_training_within_an_epoch():
    model = gx.models.TableClassifier.from_data(TABLE, LABELS)
    stop = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: setattr(model, "stop_training", batch >= 1)
    )
    model.fit(TABLE, LABELS, batch_size=10, callbacks=[stop], verbose=0)
    assert model.optimizer.iterations.numpy() == 2


def test_predict_shows_progress_when_asked(capsys):
    table = gx.models.TableClassifier.from_data(TABLE, LABELS)
    nodes = gx.models.NodeClassifier.from_data(GRAPH, "appnp")
    for verbose in (0, 1):
        table.predict(TABLE, verbose=verbose)
        nodes.predict(GRAPH, batch_size=150, verbose=verbose)
        assert capsys.readouterr().err.count("100%") == 2 * verbose


def test_weights_that_cannot_be_saved_leave_the_earlier_ones(tmp_path, monkeypatch):
    def fail(model, path, **options):
        path.write_text("half")
        raise OSError("No space left on device")

    model, path = gx.models.TableClassifier.from_data(TABLE, LABELS), tmp_path / "a.weights.h5"
    model.save_weights(path)
    earlier = path.read_bytes()
    monkeypatch.setattr(keras.Model, "save_weights", fail)
    with pytest.raises(OSError, match="No space"):
        model.save_weights(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]
