"""Which graph helps text? TextGraphClassifier on chABSA, one choice at a time."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import kerasgx as gx

OUT = Path("out/text_graphs")
SEEDS, EPOCHS = [0, 1, 2], 12
LSTMS = {"": {}, " + LSTM": {"lstm": True, "bidirectional": False}, " + BiLSTM": {"lstm": True}}
PANELS = {
    "no graph": {
        "summed word vectors": {"num_layers": 0, "features": ["vectors"]},
        "summed vectors and embeddings": {"num_layers": 0},
    },
    **{
        graph: {graph + name: {"graph": graph} | lstm for name, lstm in LSTMS.items()}
        for graph in ("dependency", "similarity", "static")
    },
    "one change": {
        "self-loops, no residual": {"residual": False, "self_loops": True},
        "mean pooling": {"pooling": "mean"},
        "one layer": {"num_layers": 1},
        "jumping knowledge": {"jumping_knowledge": True},
        "1 head": {"num_heads": 1},
        "8 heads": {"num_heads": 8},
    },
}
data = gx.datasets.load("chabsa")


def train(options, seed):
    """(test macro F1, history). Adversarial training is off, which halves the time."""
    keras.utils.set_random_seed(seed)
    model = gx.models.TextGraphClassifier.from_data(*data.train, "ja", adversarial=0, **options)
    history = model.fit(*data.train, epochs=EPOCHS, patience=EPOCHS, verbose=0)
    predicted = model.predict_labels(data.test[0])
    return f1_score(data.test[1], predicted, average="macro"), pd.DataFrame(history.history)


OUT.mkdir(parents=True, exist_ok=True)
results = []
for panel, variants in PANELS.items():
    curves = {}
    for name, options in variants.items():
        scores, histories = zip(*(train(options, seed) for seed in SEEDS), strict=True)
        curves[name] = (sum(histories) / len(SEEDS)).to_dict("list")
        results.append({"model": name, "macro_f1": np.mean(scores), "std": np.std(scores, ddof=1)})
        print(results[-1], flush=True)
    gx.drawing.learning_curves(curves).savefig(OUT / f"{panel.replace(' ', '_')}.png")

table = pd.DataFrame(results)
table.to_csv(OUT / "results.csv", index=False)
print(table.round(4).to_string(index=False))
