"""What the four Cora experiments share: one GAT, trained for 120 epochs with no early stop."""

from pathlib import Path

import keras
import pandas as pd

import kerasgx as gx

OUT = Path("out/cora")
EPOCHS = 120


def run(name, form, attention, seeds):
    """Writes each seed's history and test accuracy to NAME.csv, and the curves to NAME.png."""
    graph, histories = gx.datasets.load("cora"), []
    for seed in seeds:
        keras.utils.set_random_seed(seed)
        model = gx.models.NodeClassifier.from_data(graph, "gat", form=form, attention=attention)
        history = model.fit(graph, epochs=EPOCHS, patience=None, verbose=0).history
        final = {
            f"final_{s}_accuracy": model.evaluate(graph, split=s)[1] for s in ("train", "test")
        }
        histories.append(pd.DataFrame(history).assign(seed=seed, **final))
    table = pd.concat(histories).rename_axis("epoch")
    OUT.mkdir(parents=True, exist_ok=True)
    table.to_csv(OUT / f"{name}.csv")
    gx.drawing.learning_curves({name: table.groupby("epoch").mean()}).savefig(OUT / f"{name}.png")
    print(table.groupby("seed").last().round(3).to_string())
