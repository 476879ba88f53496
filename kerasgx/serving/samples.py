"""Made-up inputs for the zoo's models, to warm a server up and to check an export."""

from typing import Any

import numpy as np
import pandas as pd

from kerasgx.graphs import Graph

_SENTENCES = {"ja": "部屋は狭いが、朝食は最高だった。"}
_OTHERWISE = "The room was small, but breakfast was wonderful."


def made_up_inputs(model: Any) -> Any:
    """Two examples of different sizes."""
    if model.kind == "text":
        spec = model.reader.spec
        common = ("" if spec.unspaced else " ").join(model.vocabulary.words[:5])
        return [_SENTENCES.get(spec.language, _OTHERWISE), common]
    if model.kind == "table":
        means = model.encoding.number_means()
        columns = {
            column.name: [means[column.name], means[column.name] + 1]
            if column.categories is None
            else np.resize(list(column.categories) or [None], 2)
            for column in model.columns
        }
        return pd.DataFrame(columns)
    rng, edges = np.random.default_rng(0), [(1, 0), (2, 1), (0, 2), (2, 0)]
    return [Graph(rng.random((n, model.scaling.num_features)), edges[:n]) for n in (4, 3)]
