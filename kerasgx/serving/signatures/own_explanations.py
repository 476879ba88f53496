"""The `explain` signature of a user's own Keras model."""

from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.any_model.gating import refuse_stateful
from kerasgx.attribution.any_model.gradients import chosen
from kerasgx.attribution.any_model.graph_gating import with_edge_gates
from kerasgx.attribution.any_model.input_gating import InputGating
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.any_model.plain_calls import PlainCalls
from kerasgx.attribution.integral.path_integral import Integral, Integrator
from kerasgx.attribution.integral.paths import Paths, Tensors, ends_of
from kerasgx.attribution.subjects.own.seen_graphs import SeenGraphs
from kerasgx.attribution.taps import layers_in
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.serving.signatures.answers import check_of
from kerasgx.serving.signatures.guards import Limits, Request


class Explainer:
    """Explains a request as `integrated_gradients` does, and adds the scores of a graph's edges.

    Args:
        names: What a request calls each input.
        options: `baseline`, `background`, `output` and `fixed`.
    """

    def __init__(
        self,
        model: keras.Model,
        inputs: ModelInputs,
        names: list[str],
        limits: Limits,
        options: dict[str, Any],
    ) -> None:
        refuse_stateful(layers_in(model))
        self._names, self._limits = names, limits
        self._baseline, choices = chosen(model, inputs, **options)
        if self._baseline.has_rows():
            raise ValueError("`baseline` must be one example, which serves for every request.")
        gating = choices.gating(model, inputs, inputs.specs())
        assert isinstance(gating, InputGating)
        self._gating, self._roles, self.num_outputs = gating, [], gating.num_outputs
        if layers := layers_in(model, MessagePassing):
            self._roles = SeenGraphs.of(gating.call, inputs.arrays).roles
        self._adds_loops = all(layer.self_loops for layer in layers)

    def __call__(self, request: Request, inputs: Tensors) -> Request:
        gating, names = self._gating, self._names
        starts = self._baseline.starts(inputs, gating.with_baseline)
        paths, chunk = gating.paths(inputs, starts, self._baseline.each), gating.chunk_size(inputs)
        plain = PlainCalls(gating)
        ends, agree = plain.trusted(plain.ends(paths, chunk), ends_of(gating.outputs, paths, chunk))
        rest = request["target"], self._limits.rule(), chunk, request["max_steps"]
        integral = Integrator(gating.outputs).whole(paths, ends, *rest)
        answer = check_of(integral, "outputs") | {"converged": integral.converged & agree}
        for source, scores in zip(gating.scored, integral.attributions, strict=True):
            answer[f"{names[source]}_scores"] = scores
        for source, (words, _) in gating.words(inputs).items():
            answer[f"{names[source]}_tokens"] = words
        for role in {"adjacency", "edges"}.intersection(self._roles):
            edges = self._of_edges(inputs, role, rest)
            answer |= {
                f"{names[self._roles.index(role)]}_scores": edges.attributions[0],
                "edge_delta": edges.delta,
                "converged": answer["converged"] & edges.converged,
            }
        return answer

    def _of_edges(self, inputs: Tensors, role: str, rest: tuple[Any, ...]) -> Integral:
        """One score for each entry of an adjacency, or for each row of an edge list."""
        position = self._roles.index(role)

        def outputs(gates: Tensors, fixed: Tensors, _: Any) -> tf.Tensor:
            def gates_of(graphs: tf.Tensor, sources: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
                if role == "edges":
                    found = _listed(gates[0], fixed[position], graphs, sources, targets)
                else:
                    places = tf.stack([graphs, targets, sources], axis=-1)
                    is_given = tf.cast(tf.gather_nd(fixed[position], places), "bool")
                    found = tf.where(is_given, tf.gather_nd(gates[0], places), 1)
                return tf.where(sources == targets, 1.0, found) if self._adds_loops else found

            return with_edge_gates(self._gating.call, fixed, gates_of)

        like = inputs[position][..., 0] if role == "edges" else inputs[position]
        paths = Paths([tf.ones_like(like, "float32")], inputs)
        return Integrator(outputs).whole(paths, ends_of(outputs, paths, rest[2]), *rest)


def _listed(gates: tf.Tensor, edges: tf.Tensor, *wanted: tf.Tensor) -> tf.Tensor:
    """Looks up the gate of each (graph, source, target): that of its first row in `edges`, or 1."""
    edges = tf.cast(edges, "int64")
    graphs, sources, targets = (tf.cast(x, "int64") for x in wanted)
    size = tf.reduce_max(tf.stack([tf.reduce_max(x) for x in (edges, sources, targets)])) + 1
    rows = tf.range(tf.shape(edges, "int64")[0])[:, None]
    keys = tf.where(edges[..., 0] >= 0, (rows * size + edges[..., 1]) * size + edges[..., 0], -1)
    order = tf.argsort(keys := tf.reshape(keys, [-1]), stable=True)
    asked = (graphs * size + targets) * size + sources
    places = tf.searchsorted(tf.gather(keys, order), tf.reshape(asked, [-1]))
    places = tf.reshape(tf.gather(order, tf.minimum(places, tf.size(keys) - 1)), tf.shape(asked))
    return tf.where(tf.gather(keys, places) == asked, tf.gather(tf.reshape(gates, [-1]), places), 1)
