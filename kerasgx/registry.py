"""Lets Keras load our classes after a bare `import kerasgx`, which imports none of them."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import wrapt

SAVED_CLASSES = {
    "layers": [
        "BiLSTM",
        "GraphAttention",
        "GraphConvolution",
        "GraphIsomorphism",
        "GraphPooling",
        "SeqSelfAttention",
        "Transformer",
    ],
    "models": [
        "GraphClassifier",
        "GraphRegressor",
        "LinkPredictor",
        "NodeClassifier",
        "NodeRegressor",
        "TableClassifier",
        "TableRegressor",
        "TextAttentionClassifier",
        "TextAttentionRegressor",
        "TextClassifier",
        "TextGraphClassifier",
        "TextGraphRegressor",
        "TextRegressor",
    ],
}


@dataclass(frozen=True)
class _Placeholder:
    """Holds a class's place in Keras's registry until importing the class replaces it."""

    package: str
    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        module = importlib.import_module(f"kerasgx.{self.package}")
        return getattr(module, self.name).from_config(config)


def register_with_keras() -> None:
    """Registers now if Keras has been imported, and otherwise as soon as it is."""
    wrapt.register_post_import_hook(_add_placeholders, "keras")


def _add_placeholders(keras: ModuleType) -> None:
    registered = keras.saving.get_custom_objects()
    for package, names in SAVED_CLASSES.items():
        for name in names:
            registered.setdefault(f"kerasgx>{name}", _Placeholder(package, name))
