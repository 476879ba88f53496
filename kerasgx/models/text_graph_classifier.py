from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers import BiLSTM, GraphAttention, GraphPooling
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.neighbours import EdgeList, EdgeScores, Tensor
from kerasgx.models.labels import Label, as_labels, find_classes
from kerasgx.models.string_ids import StringIds
from kerasgx.models.text_classifier import Embedded, TextClassifier
from kerasgx.text.parser import Parser, as_texts, get_parser
from kerasgx.text.reader import TextReader
from kerasgx.text.vocabulary import FEATURES, Vocabulary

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
        bidirectional: False makes that LSTM read forwards only.
        jumping_knowledge: Pool every graph layer's output, not only the last one's.
        pooling: A method of `GraphPooling`.
        dropout: Dropout rate before each layer.
        **kwargs: `units`, `word_dropout` and `adversarial`, as for `TextClassifier`.
    """

    def __init__(
        self,
        class_names: Sequence[Label],
        reader: TextReader,
        vocabulary: Vocabulary,
        *,
        num_layers: int = 2,
        num_heads: int = 4,
        attention: str | None = "gat",
        residual: bool = True,
        self_loops: bool = False,
        use_relations: bool = False,
        lstm: bool = False,
        bidirectional: bool = True,
        jumping_knowledge: bool = False,
        pooling: str = "sum",
        dropout: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, reader, vocabulary, **kwargs)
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
        self.bidirectional, self.jumping_knowledge = bidirectional, jumping_knowledge

        policy = {"dtype": self.dtype_policy}
        self.drop = keras.layers.Dropout(dropout, **policy)
        if lstm:
            kind = BiLSTM if bidirectional else keras.layers.LSTM
            self.recurrent = kind(
                self.units // (1 + bidirectional), return_sequences=True, **policy
            )
            self.recurrent.supports_masking = True  # It does use the mask, but Keras 3.16 warns.
            self.recurrent.build((None, None, self.units))
        relations_shape = None
        if use_relations and num_layers:
            self.relation_ids = StringIds(vocabulary.relations)
            self.relations = keras.layers.Embedding(
                len(vocabulary.relations) + 1, _RELATION_UNITS, **policy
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
        width = self.units * max(1, num_layers * jumping_knowledge)
        self.pool.build((None, None, width))
        # Sums over many tokens are large, so the head starts small.
        small = keras.initializers.RandomNormal(stddev=0.01)
        self.head = keras.layers.Dense(len(class_names), kernel_initializer=small, dtype="float32")
        self.head.build((None, width))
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
        features: Collection[str] = FEATURES,
        split_mode: str | None = None,
        min_count: int = 4,
        learning_rate: float = 3e-3,
        **options: Any,
    ) -> TextGraphClassifier:
        """A compiled model, sized for these texts and labels.

        Args:
            language, graph, num_neighbors: As for `gx.text.to_graphs`.
            features: What a token's features are made of: pretrained `"vectors"`, and learned
                embeddings of `"words"` and of their `"kanji"`.
            split_mode: As for `gx.text.get_parser`.
            min_count: How often a word that has a pretrained vector must occur to get a learned
                embedding too. Rarer ones would only help to learn texts by heart.
            **options: The constructor's arguments.
        """
        texts = as_texts(texts)
        class_names = find_classes(as_labels(labels, len(texts)))
        parser = get_parser(language, split_mode=split_mode, syntax=graph == "dependency")
        reader = TextReader.using(parser, graph, num_neighbors)
        vocabulary = Vocabulary.of(reader.to_graphs(texts), parser, features, min_count)
        model = cls(class_names, reader, vocabulary, **options)
        model.prepare_to_fit(len(texts), learning_rate)
        return model

    @property
    def attention_methods(self) -> tuple[str, ...]:
        return ("attention",) if self.num_layers and self.attention else ()

    @property
    def batch_spec(self) -> dict[str, tf.TensorSpec]:
        spec = super().batch_spec | {"edges": tf.TensorSpec((None, None, 2), "int32")}
        if self.use_relations and self.num_layers:
            spec["relations"] = tf.TensorSpec((None, None), "string")
        return spec

    def embed(self, batch: dict[str, Tensor], training: bool = False) -> Embedded:
        embedded = super().embed(batch, training) | {"edges": batch["edges"]}
        if "relations" in batch:
            embedded["relations"] = self.relation_ids(batch["relations"])
        return embedded

    def _forward(self, embedded: Embedded, training: bool) -> tuple[Tensor, list[EdgeScores]]:
        h, real, edges = embedded["features"], embedded["real"], embedded["edges"]
        if self.lstm:
            h += self.recurrent(self.drop(h, training=training), mask=real, training=training)
        # The graph rules give clean edges, which need no checking or sorting again.
        if self.self_loops:
            graph = EdgeList.from_pairs(edges, ops.shape(h)[:2], real, self_loops=True)
        else:
            graph = EdgeList.from_padded(edges, ops.shape(h)[:2])
        relations = self.relations(embedded["relations"]) if "relations" in embedded else None
        outputs, scores = [], []
        for layer in self.graph_layers:
            h, own = layer(
                h,
                edges=graph,
                edge_features=relations,
                return_attention_scores=True,
                training=training,
            )
            outputs.append(h)
            scores.append(own)
        if self.jumping_knowledge and outputs:
            h = ops.concatenate(outputs, axis=-1)
        return self.head(self.pool(self.drop(h, training=training), mask=real)), scores

    def logits(self, embedded: Embedded, training: bool = False) -> Tensor:
        return self._forward(embedded, training)[0]

    def attention_links(self, embedded: Embedded) -> tuple[Tensor, Tensor]:
        layers = self._forward(embedded, False)[1]
        return layers[0].edges, tf.stack([layer.scores for layer in layers], axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "num_layers": self.num_layers,
            "num_heads": self.num_heads,
            "attention": self.attention,
            "residual": self.residual,
            "self_loops": self.self_loops,
            "use_relations": self.use_relations,
            "lstm": self.lstm,
            "bidirectional": self.bidirectional,
            "jumping_knowledge": self.jumping_knowledge,
            "pooling": self.pooling,
            "dropout": self.dropout,
        }
