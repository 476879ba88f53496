"""Can KerasTuner find a better text graph model for chABSA? Run it again to resume."""

import keras
import keras_tuner
import numpy as np
from sklearn.model_selection import StratifiedKFold

import kerasgx as gx

TRIALS, EPOCHS = 12, 12
# The search is given the training part only.
texts, labels = np.array(gx.datasets.load("chabsa").train, object)
fitted, held = next(StratifiedKFold(4, shuffle=True, random_state=0).split(texts, labels))

space = keras_tuner.HyperParameters()
space.Choice("graph", ["dependency", "similarity", "static"])
space.Choice("lstm", ["none", "forward", "both"])
space.Boolean("residual")
space.Choice("pooling", ["sum", "mean"])
space.Choice("num_layers", [1, 2])
space.Boolean("jumping_knowledge")
space.Choice("num_heads", [1, 4, 8])


class Search(keras_tuner.RandomSearch):
    def run_trial(self, trial, **_):
        keras.utils.set_random_seed(0)
        options = dict(trial.hyperparameters.values)
        lstm = options.pop("lstm")
        options |= {"lstm": lstm != "none", "bidirectional": lstm == "both"}
        train = texts[fitted], labels[fitted]
        model = gx.models.TextGraphClassifier.from_data(
            *train, "ja", self_loops=not options["residual"], adversarial=0, **options
        )
        model.fit(*train, epochs=EPOCHS, patience=3, verbose=0)
        return model.evaluate(texts[held], labels[held], return_dict=True)


search = Search(
    objective=keras_tuner.Objective("accuracy", "max"),
    max_trials=TRIALS,
    hyperparameters=space,
    seed=1,
    directory="out",
    project_name="text_search",
)
search.search(verbose=0)
for trial in search.oracle.get_best_trials(TRIALS):
    print(f"{trial.score:.3f}", trial.hyperparameters.values)
