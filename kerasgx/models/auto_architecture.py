"""Choosing a network for nodes: each candidate is trained briefly, and validation decides."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerasgx import progress
from kerasgx.feeds.nodes import node_weights
from kerasgx.graphs import Graph
from kerasgx.graphs.features import is_mostly_zeros
from kerasgx.models.architectures import PRESETS, options_of
from kerasgx.training.trials import trial_loss

_FEWEST_TO_JUDGE, _ENOUGH_TO_JUDGE = 15, 50
_HELD_OUT_RANGE = (0.1, 1 / 3)
_EPOCHS, _PATIENCE = 200, 15
# Past this many nodes and edges, a trial samples neighbours and takes only some labelled nodes.
_SAMPLED_FROM, _MOST_NODES, _FANOUT, _SAMPLED_EPOCHS = 1_000_000, 4_000, 5, 8
_COMPILED_FROM = 50_000


class Candidate(NamedTuple):
    """A named architecture, and how its settings differ from its paper's."""

    name: str
    defaults: dict[str, Any]


_SMOOTHING = Candidate(
    "appnp",
    {"consistency": 1.0, "weight_decay": 5e-4, "later_weight_decay": 5e-4, "weight_averaging": 0.9},
)
_FEATURES_ALONE = Candidate("mlp", {})
_DEEP = {"num_layers": 8, "units": 32}
_FOR_WORDS = {"input_dropout": 0.8, "dropout": 0.5}


def choose_architecture(
    graphs: Sequence[Graph], build: Callable[[Candidate], Any], options: Mapping[str, Any]
) -> Candidate:
    """The candidate with the lowest validation loss. No test label is read.

    Args:
        build: Makes a candidate's model.
        options: What the user gave. A candidate must have them all, and `epochs` bounds a trial.
    """
    residual = Candidate("residual", _FOR_WORDS if is_mostly_zeros(graphs[0].features) else {})
    usual = (_SMOOTHING, residual, _FEATURES_ALONE)
    candidates = [one for one in usual if options.keys() <= options_of(one.name)]
    if not candidates and (names := [x for x in PRESETS if options.keys() <= options_of(x)]):
        raise ValueError(f"With the options {sorted(options)}, name an `architecture` of {names}.")
    labelled = int(np.count_nonzero(node_weights(graphs, "train")))
    # With few labels, holding out the usual tenth would not tell the candidates apart.
    share = float(np.clip(_ENOUGH_TO_JUDGE / max(labelled, 1), *_HELD_OUT_RANGE))
    held_out = np.count_nonzero(node_weights(graphs, "validation")) or share * labelled
    if len(candidates) < 2 or held_out < _FEWEST_TO_JUDGE:
        # Most graphs link nodes that are alike, but only a deeper network can read edges well.
        reads_edges = residual in candidates and graphs[0].edge_features is not None
        return residual if reads_edges else [*candidates, _SMOOTHING][0]

    size = sum(graph.num_nodes + len(graph.edges) for graph in graphs)
    is_sampled = size > _SAMPLED_FROM
    data = _with_fewer_labels(graphs) if is_sampled else graphs

    def untrained(candidate: Candidate) -> Any:
        # Trials go without the consistency loss, which would double the work of a step.
        model = build(candidate._replace(defaults=candidate.defaults | {"consistency": 0.0}))
        model.jit_compile = size > _COMPILED_FROM
        return model

    def loss(candidate: Candidate) -> float:
        samples = is_sampled and len(data) == 1
        epochs, patience = (_SAMPLED_EPOCHS, 2) if samples else (_EPOCHS, _PATIENCE)
        epochs = min(epochs, options.get("epochs", epochs))
        fanout = _FANOUT if samples else None
        found = trial_loss(partial(untrained, candidate), data, epochs, patience, fanout, share)
        update(advance=1)
        return found

    with progress.stage("Choosing a network", len(candidates) + 1, False) as update:
        losses = list(map(loss, candidates))
        best = candidates[int(np.argmin(losses))]
        if best is not residual or is_sampled:
            return best
        deep = residual._replace(defaults=residual.defaults | _DEEP)
        return deep if loss(deep) < min(losses) else residual


def _with_fewer_labels(graphs: Sequence[Graph]) -> list[Graph]:
    """Shrinks a trial: one graph keeps a sample of its labels, and a list its first few graphs."""
    if len(graphs) > 1:
        labelled = [graph for graph in graphs if node_weights([graph], "train").any()]
        sizes = np.cumsum([graph.num_nodes + len(graph.edges) for graph in labelled])
        return labelled[: np.searchsorted(sizes, _SAMPLED_FROM) + 1]
    masks, rng = {}, np.random.default_rng(0)
    for split in ("train", "validation"):
        weights = masks[f"{split}_mask"] = node_weights(graphs, split)
        weights[rng.permutation(np.flatnonzero(weights))[_MOST_NODES:]] = 0
    return [graphs[0].with_masks(**masks)]
