"""How good is the default TableClassifier, and do its explanations find the data's two rules?"""

from pathlib import Path

import keras
import pandas as pd

import kerasgx as gx

OUT = Path("out/car_default")
SEEDS = [0, 1, 2, 3, 4]
ALWAYS_UNACCEPTABLE = {"safety = low", "persons = 2"}

rows = []
for seed in SEEDS:
    keras.utils.set_random_seed(seed)
    data = gx.datasets.load("car", seed=seed)
    model = gx.models.TableClassifier.from_data(*data.train)
    model.fit(*data.train, verbose=0)
    explanations = gx.explain(model, data.test[0])
    ruled = [why for why in explanations if ALWAYS_UNACCEPTABLE & set(why.names)]
    first = pd.Series([why.names[why.scores.argmax()] for why in ruled])
    overview = gx.overview(explanations, top=2)
    rows.append(
        {
            "accuracy": model.evaluate(*data.test)[1],
            "rule_scores_highest": first.isin(ALWAYS_UNACCEPTABLE).mean(),
            "rules_top_the_overview": set(overview[overview["class"] == "unacc"].name)
            == ALWAYS_UNACCEPTABLE,
        }
    )
    print(rows[-1], flush=True)

print(pd.DataFrame(rows).agg(["mean", "std"]).round(4), overview, sep="\n")
ruled[0].draw(OUT / "explanation.png")
gx.draw_dense(model, OUT / "weights.png")
