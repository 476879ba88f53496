"""The encoder of the BERT family."""

import math
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kerasgx.layers.checks import check_choice, check_count
from kerasgx.layers.operations.neighbours import Tensor

ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "gelu_tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "relu": tf.nn.relu,
}
_NEVER = -1e9


@tf.custom_gradient
def _gelu_for_gradients(x: Tensor) -> tuple[Tensor, Any]:
    """Computes GELU and its gradient in half the time that TensorFlow's own GELU takes.

    Where no gradient is needed, TensorFlow's is used, because it fuses with the matrix product.
    """
    below = tf.cast(0.5 * tf.math.erf(tf.cast(x, "float32") * 0.5**0.5) + 0.5, x.dtype)

    def gradient(slopes: Tensor) -> Tensor:
        return slopes * (below + x * tf.exp(-0.5 * tf.square(x)) * (2 * math.pi) ** -0.5)

    return x * below, gradient


class Packing(NamedTuple):
    """Where the tokens of a packed `(tokens, width)` array stand in their sequences.

    Only attention needs rows of equal length. Everything else runs on the real tokens alone.
    """

    places: Tensor
    """`(tokens, 2)`: each token's sequence, and its position there."""
    key_bias: Tensor
    """`(sequences, longest)`: what is added to every attention score for the token there."""

    @classmethod
    def of(cls, real: Tensor, bias: Tensor | float = 0.0) -> Packing:
        """Packs the tokens that a `(sequences, longest)` mask marks, row by row."""
        return cls(tf.cast(tf.where(real), "int32"), tf.where(real, bias, _NEVER))

    def rounded(self) -> Packing:
        """Adds a few spare tokens at the end, to which nothing attends, to round the sizes up.

        oneDNN compiles and keeps kernels for each shape, which takes 10 MB. This leaves few shapes.
        """
        count, longest = tf.shape(self.places)[0], tf.shape(self.key_bias)[1]
        wider, more = 4 - longest % 4, -count % tf.where(count < 512, 8, 64)
        spare = tf.tile([[0, longest + wider - 1]], (more, 1))
        bias = tf.pad(self.key_bias, [(0, 0), (0, wider)], constant_values=_NEVER)
        return Packing(tf.concat([self.places, spare], 0), bias)

    def padded(self, packed: Tensor) -> Tensor:
        """Unpacks `(tokens, width)` to `(sequences, longest, width)`, with zeros for padding."""
        sequences, longest = tf.unstack(tf.shape(self.key_bias))
        return tf.scatter_nd(self.places, packed, (sequences, longest, packed.shape[-1]))

    def packed(self, padded: Tensor) -> Tensor:
        """Gathers the real tokens of `(sequences, longest, ...)` as `(tokens, ...)`."""
        return tf.gather_nd(padded, self.places)


class Weights(keras.layers.Layer):
    """A layer whose weights are float32, and which computes in the type of its inputs."""

    def __init__(self) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.built = True


class Linear(Weights):
    """A dense layer."""

    def __init__(self, inputs: int, outputs: int, initializer: Any) -> None:
        super().__init__()
        self.kernel = self.add_weight((inputs, outputs), initializer, name="kernel", autocast=False)
        self.bias = self.add_weight((outputs,), "zeros", name="bias", autocast=False)

    def call(self, x: Tensor) -> Tensor:
        product = tf.matmul(x, tf.cast(self.kernel.value, x.dtype))
        return tf.nn.bias_add(product, tf.cast(self.bias.value, x.dtype))


class Norm(Weights):
    """Layer normalisation."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.gamma = self.add_weight((width,), "ones", name="gamma", autocast=False)
        self.beta = self.add_weight((width,), "zeros", name="beta", autocast=False)
        self.epsilon = epsilon

    def call(self, x: Tensor) -> Tensor:
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.math.rsqrt(variance + self.epsilon) * self.gamma.value + self.beta.value


class Block(Weights):
    """Self-attention and a perceptron. The states between them are always float32."""

    def __init__(self, sizes: Transformer, initializer: Any) -> None:
        super().__init__()
        width, self._heads = sizes.width, sizes.num_heads
        self._activation = ACTIVATIONS[sizes.activation]
        self.query_key_value = Linear(width, 3 * width, initializer)
        self.attention_output = Linear(width, width, initializer)
        self.attention_norm = Norm(width, sizes.epsilon)
        self.expand = Linear(width, sizes.inner_width, initializer)
        self.contract = Linear(sizes.inner_width, width, initializer)
        self.output_norm = Norm(width, sizes.epsilon)

    def step(self, x: Tensor, packing: Packing, precision: str, for_gradients: bool) -> Tensor:
        """Runs the block on packed states, with its matrix products in `precision`."""
        width, (sequences, longest) = x.shape[-1], tf.unstack(tf.shape(packing.key_bias))
        size = width // self._heads
        joined = packing.padded(self.query_key_value.call(tf.cast(x, precision)))
        by_head = tf.reshape(joined, (sequences, longest, 3, self._heads, size))
        query, key, value = tf.unstack(tf.transpose(by_head, (2, 0, 3, 1, 4)))
        scores = tf.cast(tf.matmul(query * size**-0.5, key, transpose_b=True), "float32")
        attention = tf.nn.softmax(scores + packing.key_bias[:, None, None])
        mixed = tf.transpose(tf.matmul(tf.cast(attention, precision), value), (0, 2, 1, 3))
        mixed = packing.packed(tf.reshape(mixed, (sequences, longest, width)))
        x = self.attention_norm.call(x + tf.cast(self.attention_output.call(mixed), "float32"))
        is_gelu = for_gradients and self._activation is tf.nn.gelu
        inner = (_gelu_for_gradients if is_gelu else self._activation)(
            self.expand.call(tf.cast(x, precision))
        )
        return self.output_norm.call(x + tf.cast(self.contract.call(inner), "float32"))


@keras.saving.register_keras_serializable(package="kerasgx")
class Transformer(keras.layers.Layer):
    """The encoder of BERT (Devlin et al., 2019), DistilBERT, RoBERTa and their kin.

    It takes `(B, T)` ids, and a `mask` that is False for padding, which is left out of the work. It
    gives the last states, `(B, T, width)`, with zeros for padding. `gx.pretrained.load_encoder`
    makes one with published weights.

    The tables of tokens and positions are not trained. Under `"mixed_bfloat16"` the matrix
    products are in bfloat16, and the states are float32 all the same.

    Args:
        vocabulary_size, max_length: The rows of the tables of tokens and of positions.
        width, inner_width: The size of a state, and of each block's perceptron.
        num_layers, num_heads: How many blocks there are, and heads in each.
        activation: `"gelu"`, `"gelu_tanh"` or `"relu"`.
        epsilon: What the layer norms add to the variance.
        initializer: The initializer of the tables and kernels.

    Example:
        >>> layer = gx.layers.Transformer(100, 16, 8, 32, num_layers=2, num_heads=2)
        >>> ids = np.array([[5, 6, 7], [5, 7, 0]])
        >>> tuple(layer(ids, mask=ids > 0).shape)
        (2, 3, 8)
    """

    def __init__(
        self,
        vocabulary_size: int,
        max_length: int,
        width: int,
        inner_width: int,
        num_layers: int,
        num_heads: int,
        activation: str = "gelu",
        epsilon: float = 1e-12,
        initializer: str = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size, self.max_length = vocabulary_size, max_length
        self.width, self.inner_width = width, inner_width
        self.num_layers, self.num_heads = num_layers, num_heads
        self.activation, self.epsilon, self.initializer = activation, epsilon, initializer
        for name, count in self._sizes().items():
            check_count(name, count)
        check_choice("activation", activation, ACTIVATIONS)
        if width % num_heads:
            raise ValueError(f"`num_heads` must divide `width`. Received: {num_heads=}, {width=}")
        fixed = {"initializer": initializer, "trainable": False, "autocast": False}
        self.tokens = self.add_weight((vocabulary_size, width), name="tokens", **fixed)
        self.positions = self.add_weight((max_length, width), name="positions", **fixed)
        self.norm = Norm(width, epsilon)
        self.blocks = [Block(self, initializer) for _ in range(num_layers)]
        self.supports_masking, self.built = True, True

    def call(self, ids: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """The last states of `(B, T)` ids."""
        if (ids.shape[1] or 0) > self.max_length:
            raise ValueError(
                f"A sequence may have at most {self.max_length} ids. Received: {ids.shape[1]}"
            )
        real = tf.ones_like(ids, "bool") if mask is None else tf.cast(mask, "bool")
        packing = Packing.of(real)
        ids = packing.packed(tf.cast(ids, "int32"))
        positions = packing.packed(tf.cumsum(tf.cast(real, "int32"), 1, exclusive=True))
        states = self.run(ids, self.embed_positions(positions), packing, None, bool(training))
        return packing.padded(states)

    def embed_positions(self, positions: Tensor) -> Tensor:
        """The vector of each position."""
        return tf.gather(self.positions.value, positions)

    def run(
        self,
        ids: Tensor,
        positions: Tensor,
        packing: Packing,
        precision: str | None,
        for_gradients: bool,
    ) -> Tensor:
        """The last states of packed ids, given the vectors of their positions."""
        states = self.norm.call(tf.gather(self.tokens.value, ids) + positions)
        count, packing = tf.shape(ids)[0], packing.rounded()
        states = tf.pad(states, [(0, tf.shape(packing.places)[0] - count), (0, 0)])
        for block in self.blocks:
            states = block.step(states, packing, precision or self.compute_dtype, for_gradients)
        return states[:count]

    def compute_output_spec(
        self, ids: Tensor, mask: Tensor | None = None, training: bool = False
    ) -> keras.KerasTensor:
        """One float32 state for each id."""
        return keras.KerasTensor((*ids.shape, self.width), "float32")

    def _sizes(self) -> dict[str, int]:
        names = ("vocabulary_size", "max_length", "width", "inner_width", "num_layers", "num_heads")
        return {name: getattr(self, name) for name in names}

    def get_config(self) -> dict[str, Any]:
        """The arguments from which Keras makes this layer again."""
        others = {name: getattr(self, name) for name in ("activation", "epsilon", "initializer")}
        return super().get_config() | self._sizes() | others
