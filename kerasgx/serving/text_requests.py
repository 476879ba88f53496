"""The texts of a request, checked and turned into what an encoder takes."""

import tensorflow as tf

from kerasgx.encoders.texts import TextEncoder
from kerasgx.serving.guards import Limits, Request, checked, same_size, within
from kerasgx.text.graphs import BEFORE, REVERSED, SIMILAR

_PIECES_A_TOKEN = 8


def _per_token(encoder: TextEncoder) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape and type of what each token has."""
    schema = encoder.schema
    fields: dict[str, tuple[tuple[int, ...], str]] = {"words": ((), "string")}
    if schema.graph == "dependency":
        fields["heads"] = (), "int32"
        if schema.uses_relations:
            fields["dependencies"] = (), "string"
    elif schema.graph == "similarity":
        fields["neighbours"] = (schema.num_neighbors,), "int32"
    return fields


def text_spec(encoder: TextEncoder) -> dict[str, tf.TensorSpec]:
    """The inputs for a text, or with one more axis for a table's text columns."""
    rows = encoder.raw_spec["words"].shape[:-1]
    spec = {
        name: tf.TensorSpec((*rows, None, *shape), dtype)
        for name, (shape, dtype) in _per_token(encoder).items()
    }
    spec["length"] = tf.TensorSpec(rows, "int32")
    if encoder.schema.subwords:
        spec |= {name: encoder.raw_spec[name] for name in ("pieces", "piece_words")}
        spec["num_pieces"] = spec["length"]
    return spec


def read_texts(request: Request, encoder: TextEncoder, limits: Limits) -> Request:
    """The encoder's arrays."""
    schema, width = encoder.schema, tf.shape(request["words"])[-1]
    names, axis = list(_per_token(encoder)), request["length"].shape.rank
    request = checked(
        request,
        same_size(request, names, axis),
        (width <= limits.max_tokens, f"A text may have at most {limits.max_tokens} tokens"),
        within(request, "length", 0, width, "0 to the length of words"),
    )
    # A batching server pads with copies of a request's first value, so only `length` tells.
    real = tf.sequence_mask(request["length"], width)
    request = checked(request, ((request["words"] != "") | ~real, "No word may be empty"))
    batch = {"words": tf.where(real, request["words"], "")}
    if schema.graph is not None:
        batch |= _links(schema.graph, schema.num_neighbors, request, real)
    if schema.subwords:
        batch |= _pieces(request, schema.subwords.size, limits)
    return {name: tf.ensure_shape(batch[name], x.shape) for name, x in encoder.raw_spec.items()}


def _pieces(request: Request, vocabulary_size: int, limits: Limits) -> Request:
    width, most = tf.shape(request["pieces"])[-1], _PIECES_A_TOKEN * limits.max_tokens
    request = checked(
        request,
        same_size(request, ["pieces", "piece_words"], request["length"].shape.rank),
        (width <= most, f"A text may have at most {most} pieces"),
        within(request, "num_pieces", 0, width, "0 to the length of pieces"),
    )
    real, ids = tf.sequence_mask(request["num_pieces"], width), request["pieces"]
    words = tf.where(real[..., None], request["piece_words"], 0)
    first, last = tf.unstack(words, 2, axis=-1)
    are_words = (first >= 0) & (first <= last) & (last < request["length"][..., None])
    overlaps = tf.reduce_sum(tf.cast(last - first, "int64"))
    return checked(
        {"pieces": tf.where(real, ids, -1), "piece_words": words},
        (~real | ((ids >= 0) & (ids < vocabulary_size)), f"pieces must be below {vocabulary_size}"),
        (~real | are_words, "piece_words must be a first and a last word, from 0 to length - 1"),
        (
            overlaps <= tf.size(request["words"], "int64") * _PIECES_A_TOKEN,
            "Pieces overlap too much",
        ),
    )


def _links(rule: str, count: int, request: Request, real: tf.Tensor) -> Request:
    """The edges of `to_graphs`, from a few sources for each token; -1 is none."""
    own = tf.broadcast_to(tf.range(tf.shape(real)[1]), tf.shape(real))[..., None]
    if rule == "static":
        sources = own - tf.range(1, count + 1)
        labels = tf.constant([BEFORE.format(distance + 1) for distance in range(count)])
    else:
        name, lowest = ("heads", 0) if rule == "dependency" else ("neighbours", -1)
        given = request[name][..., None] if rule == "dependency" else request[name]
        given = {name: tf.where(real[..., None], given, own)}
        last = tf.where(real, request["length"][:, None] - 1, own[..., 0])[..., None]
        sources = checked(given, within(given, name, lowest, last, f"{lowest} to length - 1"))[name]
        labels = request["dependencies"][..., None] if "dependencies" in request else SIMILAR
    linked = real[..., None] & (sources >= 0) & (sources != own)
    edges = tf.where(linked[..., None], tf.stack([sources, own + 0 * sources], axis=-1), -1)
    relations = tf.broadcast_to(labels, tf.shape(sources))
    if rule == "dependency":
        edges = tf.concat([edges, edges[..., ::-1]], axis=2)
        relations = tf.concat([relations, tf.strings.join([REVERSED, relations])], axis=2)
        repeated = linked & (tf.gather(sources, sources[..., 0], batch_dims=1) == own)
    else:
        ordered = tf.sort(tf.where(linked, sources, -1))
        repeated = (ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] >= 0)
    rows = tf.shape(real)[0]
    links = {
        "edges": tf.reshape(edges, (rows, -1, 2)),
        "relations": tf.reshape(relations, (rows, -1)),
    }
    return checked(links, (~repeated, "Two tokens may be linked only once"))
