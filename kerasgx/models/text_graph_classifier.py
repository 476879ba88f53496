from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import keras
from keras import ops

from kerasgx.layers import BiLSTM, GraphAttention, GraphPooling
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.neighbours import EdgeList, Tensor
from kerasgx.models.labels import Label, as_labels, find_classes
from kerasgx.models.text_classifier import TextClassifier
from kerasgx.text.encoder import TextEncoder
from kerasgx.text.parser import Parser, as_texts, get_parser
from kerasgx.text.vocabulary import PADDING

if TYPE_CHECKING:
    from spacy.language import Language

_RELATION_UNITS = 16


@keras.saving.register_keras_serializable(package="kerasgx")
class TextGraphClassifier(TextClassifier):
    """Classifies raw texts: word features -> (BiLSTM) -> graph attention -> pooling -> classes.

    Make one with `from_data`, which passes these arguments on.

    Args:
        num_layers: Graph attention layers; 0 pools the word features as they are.
        num_heads: Heads of each layer, which share `units` between them.
        attention, residual, self_loops: As for `GraphAttention`.
        use_relations: Give the layers each edge's relation, such as its dependency label.
        lstm: Put a BiLSTM before the graph layers, and add its output to the word features.
        pooling: A method of `GraphPooling`.
        dropout: Dropout rate before each layer.
        **kwargs: `units`, `word_dropout` and `adversarial`, as for `TextClassifier`.
    """

    def __init__(
        self,
        class_names: Sequence[Label],
        encoder: TextEncoder,
        *,
        num_layers: int = 2,
        num_heads: int = 4,
        attention: str | None = "gat",
        residual: bool = True,
        self_loops: bool = False,
        use_relations: bool = False,
        lstm: bool = False,
        pooling: str = "sum",
        dropout: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, encoder, **kwargs)
        check_count("num_layers", num_layers, minimum=0)
        check_count("num_heads", num_heads)
        check_rate("dropout", dropout)
        if self.units % num_heads or (lstm and self.units % 2):
            raise ValueError(
                "`units` must be a multiple of `num_heads`, and even for an LSTM. "
                f"Received: units={self.units}, num_heads={num_heads}"
            )
        self.num_layers, self.num_heads, self.attention = num_layers, num_heads, attention
        self.residual, self.self_loops, self.use_relations = residual, self_loops, use_relations
        self.lstm, self.pooling, self.dropout = lstm, pooling, dropout

        policy = {"dtype": self.dtype_policy}
        self.drop = keras.layers.Dropout(dropout, **policy)
        if lstm:
            self.bilstm = BiLSTM(self.units // 2, return_sequences=True, **policy)
            self.bilstm.build((None, None, self.units))
        relations_shape = None
        if use_relations and num_layers:
            self.relations = keras.layers.Embedding(
                len(encoder.relations), _RELATION_UNITS, **policy
            )
            self.relations.build()
            relations_shape = (None, None, _RELATION_UNITS)
        self.graph_layers = [
            GraphAttention(
                self.units // num_heads,
                num_heads,
                attention=attention,
                residual=residual,
                self_loops=self_loops,
                activation="relu",
                # With no bias, a text without words gives zeros whatever its graph, so an
                # explanation's scores account for the whole prediction. They converge faster too.
                use_bias=False,
                dropout=dropout,
                **policy,
            )
            for _ in range(num_layers)
        ]
        for layer in self.graph_layers:
            layer.build((None, None, self.units), relations_shape)
        self.pool = GraphPooling(pooling, **policy)
        self.pool.build((None, None, self.units))
        # Sums over many tokens are large, so the head starts small.
        small = keras.initializers.RandomNormal(stddev=0.01)
        self.head = keras.layers.Dense(len(class_names), kernel_initializer=small, dtype="float32")
        self.head.build((None, self.units))
        self.built = True

    @classmethod
    def from_data(
        cls,
        texts: Iterable[str],
        labels: Iterable[Label],
        language: str | Language | Parser,
        *,
        graph: str = "dependency",
        num_neighbors: int = 3,
        split_mode: str | None = None,
        min_count: int = 4,
        learning_rate: float = 3e-3,
        **options: Any,
    ) -> TextGraphClassifier:
        """A compiled model, sized for these texts and labels.

        Args:
            language, graph, num_neighbors: As for `gx.text.to_graphs`.
            split_mode: As for `gx.text.get_parser`.
            min_count: How often a word that has a pretrained vector must occur to get a learned
                embedding too. Rarer ones would only help to learn texts by heart.
            **options: The constructor's arguments.
        """
        texts = as_texts(texts)
        class_names = find_classes(as_labels(labels, len(texts)))
        parser = get_parser(language, split_mode=split_mode, syntax=graph == "dependency")
        encoder = TextEncoder.fitted(texts, parser, graph, num_neighbors, min_count)
        model = cls(class_names, encoder, **options)
        model.embedding.set_vectors(parser.vectors.table)
        model.compile_for(len(texts), learning_rate)
        return model

    def logits(self, embedded: Tensor, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        h, real = embedded, batch["words"] != PADDING
        if self.lstm:
            h += self.bilstm(self.drop(h, training=training), mask=real, training=training)
        # The graph rules give clean edges, which need no checking or sorting again.
        edges = batch["edges"]
        if not self.self_loops:
            edges = EdgeList.from_padded(edges, ops.shape(h)[:2])
        relations = None
        if self.use_relations and self.num_layers:
            relations = self.relations(batch["relations"])
        for layer in self.graph_layers:
            h = layer(h, edges=edges, edge_features=relations, training=training)
        return self.head(self.pool(self.drop(h, training=training), mask=real))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "num_layers": self.num_layers,
            "num_heads": self.num_heads,
            "attention": self.attention,
            "residual": self.residual,
            "self_loops": self.self_loops,
            "use_relations": self.use_relations,
            "lstm": self.lstm,
            "pooling": self.pooling,
            "dropout": self.dropout,
        }
