"""The texts of a request, checked and turned into what an encoder takes."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from kerasgx.chunks import in_chunks
from kerasgx.encoders.texts import TextEncoder
from kerasgx.graphs.padding import MAX_POSITIONS
from kerasgx.serving.signatures.guards import (
    Condition,
    Input,
    Inputs,
    Limits,
    Request,
    Screened,
    counted,
    within,
)
from kerasgx.text.graphs import BEFORE, REVERSED, SIMILAR

PIECES_A_TOKEN = 8
_OF_PIECES = ("pieces", "piece_words")


class Texts:
    """Declares, checks and converts the inputs of a text. A table's text `columns` add an axis."""

    def __init__(self, encoder: TextEncoder, limits: Limits, columns: Sequence[str] = ()) -> None:
        self._encoder, self._schema, self._limits = encoder, encoder.schema, limits
        rows = (None, len(columns)) if columns else (None,)
        self._of_tokens = self._token_inputs(rows, columns)
        length = f"How many of the words are real, at most {limits.max_tokens}."
        self.inputs = self._of_tokens | {"length": Input(rows, "int32", length)}
        if self._schema.subwords:
            self.inputs |= _piece_inputs(rows)

    def _token_inputs(self, rows: tuple[int | None, ...], columns: Sequence[str]) -> Inputs:
        schema, tokens = self._schema, (*rows, None)
        whose = f" of the columns {list(columns)}" if columns else ""
        words = (
            f"NOT raw text: the normalised tokens{whose}, as `words` of kerasgx's parser for "
            f"{schema.spec.language!r} has them, padded with anything. Any other split or spelling "
            "is answered without complaint, and worse."
        )
        inputs = {"words": Input(tokens, "string", words)}
        if schema.graph == "dependency":
            heads = "The position of each word's head. A root is its own head."
            inputs["heads"] = Input(tokens, "int32", heads)
            if schema.uses_relations:
                labels = "The label of each word's dependency, such as nsubj."
                inputs["dependencies"] = Input(tokens, "string", labels)
        elif schema.graph == "similarity":
            similar = "The positions of each word's most similar words, padded with -1."
            inputs["neighbours"] = Input((*tokens, schema.num_neighbors), "int32", similar)
        return inputs

    def screen(self, request: Request) -> Screened:
        """Cuts the inputs to the limits, clears their padding, and lists each row's conditions."""
        request, most = {name: request[name] for name in self.inputs}, self._limits.max_tokens
        request, real, fits = counted(request, "length", list(self._of_tokens), most=most)
        conditions = [
            (request["length"] <= most, f"A text may have at most {most} tokens"),
            fits,
            (tf.not_equal(request["words"], "") | ~real, "No word may be empty"),
        ]
        if self._schema.graph in ("dependency", "similarity"):
            conditions += _link_conditions(request, real)
        if self._schema.subwords:
            request, more = _screen_pieces(request, self._schema.subwords.size, most)
            conditions += more
        return request, conditions

    def screen_for_attention(self, request: Request) -> Screened:
        """Screens a request for attention, whose answer has all pairs of tokens.

        The more rows there are, the shorter each text must be.
        """
        request, conditions = self.screen(request)
        most, rows = self._limits.max_values, tf.cast(tf.size(request["length"]), "float64")
        width = tf.cast(tf.sqrt(most / rows), "int32")
        message = f"Attention may have at most {most} pairs of tokens in a request"
        fits = request["length"] <= width, message
        return self._cut(request, {"length": width}), [*conditions, fits]

    def _cut(self, request: Request, widths: Request) -> Request:
        """Cuts padded inputs to `widths`, whose keys are `"length"` and `"num_pieces"`."""
        before = [slice(None)] * request["length"].shape.rank
        return request | {
            name: request[name][(*before, slice(width))]
            for count, width in widths.items()
            for name in (self._of_tokens if count == "length" else _OF_PIECES)
        }

    def arrays(self, request: Request) -> Request:
        """The encoder's arrays, for rows that passed `screen`."""
        schema, batch = self._schema, {"words": request["words"]}
        if schema.graph is not None:
            real = tf.sequence_mask(request["length"], tf.shape(request["words"])[-1])
            batch |= _links(schema.graph, schema.num_neighbors, request, real)
        if schema.subwords:
            real = tf.sequence_mask(request["num_pieces"], tf.shape(request["pieces"])[-1])
            batch["pieces"] = tf.where(real, request["pieces"], -1)
            batch["piece_words"] = request["piece_words"]
        spec = self._encoder.raw_spec
        return {name: tf.ensure_shape(batch[name], x.shape) for name, x in spec.items()}

    def by_length(
        self,
        function: Callable[[Request], Request],
        widened: Callable[[Request, tf.Tensor], Request] = lambda answer, _: answer,
    ) -> Callable[[Request], Request]:
        """Wraps `function` to run on a few rows of similar length at a time, without their padding.

        One caller's long text would otherwise make every row of a joined batch as costly.

        Args:
            widened: Pads the answer for some rows to the request's number of tokens.
        """

        def in_turn(request: Request) -> Request:
            spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, request)
            traced = tf.function(function, autograph=False).get_concrete_function(spec)
            count, width = tf.shape(request["length"])[0], tf.shape(request["words"])[-1]
            longest = tf.reduce_max(tf.reshape(request["length"], (count, -1)), axis=1)
            order = tf.argsort(longest)
            size = tf.maximum(MAX_POSITIONS // tf.maximum(tf.reduce_max(longest), 1), 1)

            def step(places: tf.Tensor, parts: dict[str, tf.TensorArray]) -> Request:
                rows = tf.gather(order, places)
                some = {name: tf.gather(values, rows) for name, values in request.items()}
                counts: list[str] = [name for name in ("length", "num_pieces") if name in some]
                widths = {name: tf.maximum(tf.reduce_max(some[name]), 1) for name in counts}
                answer = widened(traced(self._cut(some, widths)), width)
                return {name: parts[name].write(places[0] // size, answer[name]) for name in parts}

            outputs, places = traced.structured_outputs, tf.math.invert_permutation(order)
            parts = {
                name: tf.TensorArray(x.dtype, -(-count // size), infer_shape=False)
                for name, x in outputs.items()
            }
            return {
                name: tf.ensure_shape(tf.gather(chunks.concat(), places), outputs[name].shape)
                for name, chunks in in_chunks(count, size, step, parts).items()
            }

        return in_turn


def padded(values: tf.Tensor, size: tf.Tensor, axes: Sequence[int]) -> tf.Tensor:
    """Pads `values` with zeros up to `size` along these axes."""
    shape = tf.shape(values)
    return tf.pad(values, [(0, size - shape[i] if i in axes else 0) for i in range(values.ndim)])


def _piece_inputs(rows: tuple[int | None, ...]) -> Inputs:
    ids = "The ids that the encoder's tokenizer gives the whole text, without its marks, padded."
    words = "The first and the last of the words that each piece overlaps."
    return {
        "pieces": Input((*rows, None), "int32", ids),
        "piece_words": Input((*rows, None, 2), "int32", words),
        "num_pieces": Input(rows, "int32", "How many of the pieces are real."),
    }


def _screen_pieces(request: Request, vocabulary_size: int, max_tokens: int) -> Screened:
    most = PIECES_A_TOKEN * max_tokens
    request, real, fits = counted(request, "num_pieces", _OF_PIECES, most=most)
    first, last = tf.unstack(request["piece_words"], 2, axis=-1)
    are_words = (first >= 0) & (first <= last) & (last < request["length"][..., None])
    overlaps = tf.reduce_sum(tf.cast(last - first, "int64"), axis=-1)
    allowed = tf.cast(request["length"], "int64") * PIECES_A_TOKEN
    return request, [
        (request["num_pieces"] <= most, f"A text may have at most {most} pieces"),
        fits,
        within(request, "pieces", 0, vocabulary_size - 1, f"0 to {vocabulary_size - 1}"),
        (~real | are_words, "piece_words must be a first and a last word, from 0 to length - 1"),
        (overlaps <= allowed, "Pieces overlap too much"),
    ]


def _positions(real: tf.Tensor) -> tf.Tensor:
    """Each token's position in its text, in the shape `(rows, tokens, 1)`."""
    return tf.broadcast_to(tf.range(tf.shape(real)[1]), tf.shape(real))[..., None]


def _given_sources(request: Request, real: tf.Tensor) -> tf.Tensor:
    """Each token's head or neighbours, as `(rows, tokens, sources)`. Padding points to itself."""
    given = request["heads"][..., None] if "heads" in request else request["neighbours"]
    return tf.where(real[..., None], given, _positions(real))


def _link_conditions(request: Request, real: tf.Tensor) -> list[Condition]:
    name, lowest = ("heads", 0) if "heads" in request else ("neighbours", -1)
    sources, positions = _given_sources(request, real), _positions(real)
    in_range = (sources >= lowest) & (sources < request["length"][:, None, None])
    linked = in_range & (sources >= 0) & tf.not_equal(sources, positions)
    if name == "heads":
        heads = tf.clip_by_value(sources[..., 0], 0, tf.shape(real)[1] - 1)
        repeated = linked & tf.equal(tf.gather(sources, heads, batch_dims=1), positions)
    else:
        ordered = tf.sort(tf.where(linked, sources, -1))
        repeated = tf.equal(ordered[..., 1:], ordered[..., :-1]) & (ordered[..., 1:] >= 0)
    return [
        (in_range | ~real[..., None], f"{name} must be from {lowest} to length - 1"),
        (~repeated, "Two tokens may be linked only once"),
    ]


def _links(rule: str, count: int, request: Request, real: tf.Tensor) -> Request:
    """The edges of `to_graphs`, from a few sources for each token; -1 is none."""
    targets = _positions(real)
    if rule == "static":
        sources = targets - tf.range(1, count + 1)
        labels = tf.constant([BEFORE.format(distance + 1) for distance in range(count)])
    else:
        sources = _given_sources(request, real)
        labels = request["dependencies"][..., None] if "dependencies" in request else SIMILAR
    linked = real[..., None] & (sources >= 0) & tf.not_equal(sources, targets)
    edges = tf.where(linked[..., None], tf.stack([sources, targets + 0 * sources], axis=-1), -1)
    relations = tf.broadcast_to(labels, tf.shape(sources))
    if rule == "dependency":
        edges = tf.concat([edges, edges[..., ::-1]], axis=2)
        relations = tf.concat([relations, tf.strings.join([REVERSED, relations])], axis=2)
    rows = tf.shape(real)[0]
    return {
        "edges": tf.reshape(edges, (rows, -1, 2)),
        "relations": tf.reshape(relations, (rows, -1)),
    }
