"""A model as the hub publishes it: its sizes, tokenizer and weights. Nothing in it is run."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.files import PathLike
from kerasgx.layers.transformer import Transformer
from kerasgx.pretrained.families import ACTIVATIONS, FAMILIES
from kerasgx.pretrained.files import CONFIG, WEIGHTS, ModelFiles
from kerasgx.text.subwords import Subwords

_READS = "BERT, MiniLM, E5, DistilBERT, RoBERTa and XLM-R"
_WORD_PIECES = re.compile("(Distil)?BertTokenizer(Fast)?")
_TOKENS, _ROWS_AT_ONCE = "embeddings.word_embeddings.weight", 16_384
_OLD_ENDINGS = {"gamma": "weight", "beta": "bias"}


class Published:
    """A published model's sizes, tokenizer and weights.

    It refuses a model that `Transformer` would not run as its authors' code does.
    """

    def __init__(self, name: PathLike) -> None:
        self._files = files = ModelFiles(name)
        self.name = files.name
        self.short_name = files.short_name
        files.need(CONFIG)
        self.config = config = files.settings(CONFIG)
        if (kind := config.get("model_type")) not in FAMILIES:
            raise self._refusal(f"its model_type is {kind!r}")
        self._family = FAMILIES[kind]
        usual = {"position_embedding_type": "absolute", "is_decoder": False, "auto_map": None}
        for key, value in (usual | {"quantization_config": None}).items():
            if (config.get(key) or value) != value:
                raise self._refusal(f"its {key} is {config[key]!r:.60}")
        self._first_position = 0
        if self._family.counts_from_padding:
            self._first_position = config.get("pad_token_id", 1) + 1
        self.sizes = self._sizes()
        """The arguments of its `Transformer`."""

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The encoder {self.name!r} is not supported: {reason}. kerasgx reads {_READS}."
        )

    def _sizes(self) -> dict[str, Any]:
        keys = self._family.sizes | {"vocabulary_size": "vocab_size"}
        keys |= {"max_length": "max_position_embeddings"}
        if absent := [key for key in keys.values() if key not in self.config]:
            raise self._refusal(f"its {CONFIG} lacks {absent[0]}")
        sizes = {ours: self.config[theirs] for ours, theirs in keys.items()}
        if sizes["activation"] not in ACTIVATIONS:
            raise self._refusal(f"its activation is {sizes['activation']!r}")
        return sizes | {
            "activation": ACTIVATIONS[sizes["activation"]],
            "max_length": sizes["max_length"] - self._first_position,
            "epsilon": self.config.get("layer_norm_eps", 1e-12),
            "initializer": "zeros",
        }

    @cached_property
    def window(self) -> int:
        """The longest sequence that the model was trained on."""
        trained_on = self._files.settings("sentence_bert_config.json").get("max_seq_length")
        return min(trained_on or self.sizes["max_length"], self.sizes["max_length"])

    @cached_property
    def subwords(self) -> Subwords:
        """The model's tokenizer, from `tokenizer.json` or else from `vocab.txt`."""
        from tokenizers import BertWordPieceTokenizer

        if (path := self._files.find("tokenizer.json")) is not None:
            subwords = Subwords(path.read_text("utf-8"))
        else:
            options = self._files.settings("tokenizer_config.json")
            kind = options.get("tokenizer_class") or self.config.get("tokenizer_class")
            if self._first_position or not _WORD_PIECES.fullmatch(kind or "BertTokenizer"):
                raise self._refusal(f"its {kind or 'tokenizer'} comes with no tokenizer.json")
            tokenizer = BertWordPieceTokenizer(
                str(self._files.need("vocab.txt", "Nor has it a tokenizer.json.")),
                handle_chinese_chars=options.get("tokenize_chinese_chars", True),
                strip_accents=options.get("strip_accents"),
                lowercase=options.get("do_lower_case", True),
            )
            subwords = Subwords(tokenizer.to_str())
        try:
            size = subwords.size
        # The library has no class of its own for its errors.
        except Exception as error:
            raise ValueError(f"The tokenizer of {self.name!r} is damaged: {error}") from error
        if size > self.sizes["vocabulary_size"]:
            raise self._refusal("its tokenizer has more pieces than its weights have")
        return subwords

    def _open(self) -> Any:
        """Opens the weights. What was read stays in memory for as long as the file is open."""
        from safetensors import SafetensorError, safe_open

        why = "Other formats are pickles, which can run code, or are cut into shards."
        try:
            return safe_open(self._files.need(WEIGHTS, why), "numpy")
        except SafetensorError as error:
            raise ValueError(f"{WEIGHTS} of {self.name!r} is damaged: {error}") from error

    @cached_property
    def _names(self) -> dict[str, str]:
        """Maps each weight's name, without its family's prefix, to its name in the file."""
        names = {}
        for name in self._open().keys():  # noqa: SIM118 (It is no mapping.)
            stem, _, ending = re.sub(r"^(bert|distilbert|roberta)\.", "", name).rpartition(".")
            names[f"{stem}.{_OLD_ENDINGS.get(ending, ending)}"] = name
        return names

    def _stored(self, name: str) -> Any:
        if name not in self._names:
            raise self._refusal(f"its weights lack {name}")
        return self._open().get_slice(self._names[name])

    def _read(self, name: str) -> np.ndarray:
        return np.asarray(self._stored(name)[:], np.float32)

    def _pair(self, *layers: str) -> list[np.ndarray]:
        """The kernel and bias of dense layers side by side, or a norm's scale and shift."""
        kernels, biases = (
            [self._read(f"{layer}.{kind}") for layer in layers] for kind in ("weight", "bias")
        )
        return [np.concatenate(kernels).T, np.concatenate(biases)]

    def load_into(self, transformer: Transformer) -> None:
        """Loads the weights into a `Transformer`. One with fewer layers gets the first ones."""
        tokens = transformer.tokens.value
        self._check_shape(self._stored(_TOKENS).get_shape(), tokens)
        # A few rows at a time: a multilingual table has 400 MB, and each copy of it would count.
        for start in range(0, tokens.shape[0], _ROWS_AT_ONCE):
            rows = slice(start, min(start + _ROWS_AT_ONCE, tokens.shape[0]))
            values = np.asarray(self._stored(_TOKENS)[rows], np.float32)
            tokens.scatter_update(tf.IndexedSlices(values, np.arange(start, rows.stop)))
        for variable, value in self._values_for(transformer):
            self._check_shape(value.shape, variable)
            variable.assign(value)

    def _check_shape(self, shape: Any, variable: Any) -> None:
        if tuple(shape) != tuple(variable.shape):
            raise self._refusal(f"its weights do not have the sizes in its {CONFIG}")

    def _values_for(self, transformer: Transformer) -> Iterator[tuple[Any, np.ndarray]]:
        positions = self._read("embeddings.position_embeddings.weight")[self._first_position :]
        if (kinds := "embeddings.token_type_embeddings.weight") in self._names:
            # A single text is all of the first kind.
            positions = positions + self._read(kinds)[0]
        yield transformer.positions, positions
        yield from zip(transformer.norm.weights, self._pair("embeddings.LayerNorm"), strict=True)
        for index, block in enumerate(transformer.blocks):
            names = [self._family.block.format(index) + part for part in self._family.parts]
            others = (value for name in names[3:] for value in self._pair(name))
            yield from zip(block.weights, [*self._pair(*names[:3]), *others], strict=True)

    def head(self) -> tuple[str, list[np.ndarray]]:
        """A classifier's activation, and the kernels and biases of its two dense layers."""
        kinds = self.config.get("architectures") or ["bare encoder"]
        if not kinds[0].endswith("ForSequenceClassification"):
            raise ValueError(
                f"{self.name!r} is a {kinds[0]}, which has no head for whole texts. Train one: "
                f"`from_data(texts, labels, encoder={self.name!r})`."
            )
        hidden, activation, last = self._family.head
        return activation, [*self._pair(hidden), *self._pair(last)]
