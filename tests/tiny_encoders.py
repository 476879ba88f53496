"""Tiny models in the hub's layout, and what they compute, in plain NumPy."""

import json
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from tokenizers import BertWordPieceTokenizer

WIDTH, INNER, HEADS, LENGTH = 12, 20, 3, 24
WORDS = ["good", "bad", "film", "hi", "lo", "yes", "no", "the", "##でした", "猫", "満", "足"]
LETTERS = string.ascii_lowercase + string.digits
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *LETTERS, *".,!'"]
VOCABULARY += [f"##{letter}" for letter in LETTERS]
BERT = (
    "encoder.layer.{}.",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
DISTILBERT = (
    "transformer.layer.{}.",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm ffn.lin1 "
    "ffn.lin2 output_layer_norm",
)
HEADS_OF = {
    "bert": ("bert.pooler.dense", np.tanh, "classifier"),
    "distilbert": ("pre_classifier", lambda x: np.maximum(x, 0), "classifier"),
    "roberta": ("classifier.dense", np.tanh, "classifier.out_proj"),
}


def _blocks(kind, count):
    start, parts = DISTILBERT if kind == "distilbert" else BERT
    return [[f"{kind}.{start.format(i)}{part}" for part in parts.split()] for i in range(count)]


def write_encoder(folder, kind="bert", labels=(), num_layers=1, **changes):
    folder.mkdir()
    rng, weights = np.random.default_rng(0), {}

    def add(name, *shape):
        weights[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.3, shape)
        if "embeddings" not in name.rsplit(".", 1)[-1]:
            weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])

    positions = LENGTH + 2 * (kind == "roberta")
    add(f"{kind}.embeddings.word_embeddings", len(VOCABULARY), WIDTH)
    add(f"{kind}.embeddings.position_embeddings", positions, WIDTH)
    weights[f"{kind}.embeddings.position_embeddings.weight"] *= 0.3
    if kind != "distilbert":
        add(f"{kind}.embeddings.token_type_embeddings", 2, WIDTH)
    add(f"{kind}.embeddings.LayerNorm", WIDTH)
    shapes = [(WIDTH, WIDTH)] * 4 + [(WIDTH,), (INNER, WIDTH), (WIDTH, INNER), (WIDTH,)]
    for block in _blocks(kind, num_layers):
        for name, shape in zip(block, shapes, strict=True):
            add(name, *shape)
    keys = "hidden_size intermediate_size num_hidden_layers num_attention_heads hidden_act"
    keys = "dim hidden_dim n_layers n_heads activation" if kind == "distilbert" else keys
    config = dict(zip(keys.split(), (WIDTH, INNER, num_layers, HEADS, "gelu"), strict=True))
    config |= {"model_type": kind, "vocab_size": len(VOCABULARY), "pad_token_id": 1}
    config["max_position_embeddings"] = positions
    if labels:
        add(HEADS_OF[kind][0], WIDTH, WIDTH)
        add(HEADS_OF[kind][2], len(labels), WIDTH)
        config |= {"architectures": ["XForSequenceClassification"]}
        config["id2label"] = dict(enumerate(labels))
    (folder / "config.json").write_text(json.dumps(config | changes))
    save_file({name: np.float32(x) for name, x in weights.items()}, folder / "model.safetensors")
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", "utf-8")
    if kind != "distilbert":
        BertWordPieceTokenizer(str(folder / "vocab.txt")).save(str(folder / "tokenizer.json"))
    return folder


def reference(folder, ids):
    """The last states of one sequence, and the logits if the model has a head."""
    config = json.loads((folder / "config.json").read_bytes())
    kind, w = config["model_type"], load_file(folder / "model.safetensors")

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    tables = f"{kind}.embeddings.{{}}_embeddings.weight"
    x = np.float64(w[tables.format("word")][ids])
    x += w[tables.format("position")][np.arange(len(ids)) + 2 * (kind == "roberta")]
    x = norm(x + w.get(tables.format("token_type"), [0])[0], f"{kind}.embeddings.LayerNorm")
    count = config.get("n_layers") or config["num_hidden_layers"]
    for *three, out, first_norm, up, down, last_norm in _blocks(kind, count):
        heads = zip(*(np.split(dense(x, name), HEADS, axis=1) for name in three), strict=True)
        mixed = [softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads]
        x = norm(x + dense(np.hstack(mixed), out), first_norm)
        inner = dense(x, up)
        x = norm(x + dense(inner * (1 + erf(inner / np.sqrt(2))) / 2, down), last_norm)
    hidden, activation, last = HEADS_OF[kind]
    return x, dense(activation(dense(x[0], hidden)), last) if "id2label" in config else None
