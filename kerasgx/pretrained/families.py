"""How each family of the hub's models names its sizes and weights."""

from typing import NamedTuple


class Family(NamedTuple):
    """One `model_type` of the hub."""

    sizes: dict[str, str]
    """The key in config.json for each argument of `Transformer`."""
    block: str
    """The prefix of a block's weights, with `{}` for the block's number."""
    parts: tuple[str, ...]
    """A block's query, key, value, attention output and norm, two dense layers and last norm."""
    head: tuple[str, str, str]
    """A classifier's hidden layer, the activation of that, and its last layer."""
    counts_from_padding: bool = False
    """Whether the first position is the one after the padding's id."""


_BERT = Family(
    sizes={
        "width": "hidden_size",
        "inner_width": "intermediate_size",
        "num_layers": "num_hidden_layers",
        "num_heads": "num_attention_heads",
        "activation": "hidden_act",
    },
    block="encoder.layer.{}.",
    parts=(
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
    ),
    head=("pooler.dense", "tanh", "classifier"),
)
_DISTILBERT = Family(
    sizes={
        "width": "dim",
        "inner_width": "hidden_dim",
        "num_layers": "n_layers",
        "num_heads": "n_heads",
        "activation": "activation",
    },
    block="transformer.layer.{}.",
    parts=(
        "attention.q_lin",
        "attention.k_lin",
        "attention.v_lin",
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    ),
    head=("pre_classifier", "relu", "classifier"),
)
_ROBERTA = _BERT._replace(
    head=("classifier.dense", "tanh", "classifier.out_proj"), counts_from_padding=True
)

FAMILIES = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
}
ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
}
"""`Transformer`'s name for each of the hub's activations."""
