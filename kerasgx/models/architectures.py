"""The named graph networks, with their papers' settings."""

from dataclasses import fields, replace
from typing import Any

import keras

from kerasgx.layers.checks import check_choice
from kerasgx.networks.architecture import Architecture
from kerasgx.training.objectives import Consistency, plain
from kerasgx.training.trainable import Recipe

_GAT = {
    "units": 8,
    "num_heads": 8,
    "dropout": 0.6,
    "edge_dropout": 0.6,
    "learning_rate": 0.005,
    "validate_penalty": False,
    "later_weight_decay": 5e-4,
}
PRESETS: dict[str, dict[str, Any]] = {
    "gat": _GAT | {"attention": "gat"},
    "gatv2": _GAT | {"attention": "gatv2"},
    "gcn": {"units": 16, "epochs": 200},
    "sage": {"units": 256, "residual": True, "later_weight_decay": 5e-4, "epochs": 200},
    "appnp": {"steps": 10, "edge_dropout": 0.5, "weight_decay": 5e-3},
    "gcnii": {"num_layers": 64, "dropout": 0.6, "later_weight_decay": 0.01, "epochs": 1500},
    "residual": {
        "num_layers": 3,
        "dropout": 0.2,
        "weight_decay": 0.0,
        "weight_averaging": 0.9,
        "validate_penalty": False,
        "patience": 50,
    },
    "mlp": {"later_weight_decay": 5e-4},
}

# Each of these options applies only to the architectures listed. Any other applies to all.
_ONLY_IN = {
    "num_heads": ("gat", "gatv2"),
    "output_heads": ("gat", "gatv2"),
    "attention": ("gat", "gatv2"),
    "residual": ("gat", "gatv2"),
    "edge_dropout": ("gat", "gatv2", "sage", "appnp"),
    "steps": ("appnp",),
    "teleport": ("appnp", "gcnii"),
    "identity_strength": ("gcnii",),
    "aggregation": ("residual",),
    "input_dropout": ("residual",),
    "edge_values": (),
}


def options_of(name: str) -> set[str]:
    """The fields that mean something in the named architecture."""
    return {f.name for f in fields(Architecture)[1:] if name in _ONLY_IN.get(f.name, [name])}


def preset(
    name: str, defaults: dict[str, Any], options: dict[str, Any], edge_values: int
) -> Architecture:
    """Returns the named architecture, overruled by `defaults` and then by a user's `options`."""
    check_choice("architecture", name, PRESETS)
    known = options_of(name)
    if unknown := sorted(options.keys() - known):
        raise ValueError(f"The options of {name!r} are {sorted(known)}. Received: {unknown}")
    if options.get("jumping_knowledge") in (True, False):
        options = options | {
            "jumping_knowledge": "concat" if options["jumping_knowledge"] else None
        }
    defaults = {key: value for key, value in defaults.items() if key in known}
    return replace(
        Architecture(name, edge_values=edge_values, **PRESETS[name]), **defaults | options
    )


def recipe_for(architecture: Architecture) -> Recipe:
    """The defaults of `fit` that an architecture brings."""
    objective = Consistency(architecture.consistency) if architecture.consistency else plain
    return Recipe(
        architecture.epochs,
        architecture.patience,
        architecture.batch_size,
        objective=objective,
        anneals=architecture.anneal,
        validate_penalty=architecture.validate_penalty,
    )


def optimizer_for(architecture: Architecture) -> keras.Optimizer:
    """Adam, with the architecture's learning rate and weight averaging."""
    return keras.optimizers.Adam(
        architecture.learning_rate,
        epsilon=1e-8,
        global_clipnorm=1.0 if architecture.anneal else None,
        use_ema=architecture.weight_averaging > 0,
        ema_momentum=architecture.weight_averaging,
    )
