"""One direction of an LSTM on a CPU: TensorFlow's fused kernel, with a faster gradient."""

from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.layers.operations.neighbours import Tensor

# A gradient that has faded to this share of its start, the square of float32's precision, is 0.
_NEGLIGIBLE = float(np.finfo("float32").eps) ** 2
# Up to this length, if it is known, the steps are written out. A loop costs more than small ones.
_UNROLLED_STEPS = 64


def lstm_scan(steps: Tensor, kernel: Tensor, every_step: bool) -> Tensor:
    """Runs an LSTM over float32 `(T, B, F)` steps, and gives its hidden states.

    Args:
        kernel: `(F + units, 4 * units)`, with Keras's order of gates. There is no bias.
        every_step: Whether to give all the states, `(T, B, units)`, or only the last.
    """
    enter, forget, candidate, leave = tf.split(kernel, 4, axis=1)
    units = enter.shape[1]

    @tf.custom_gradient
    def scan(steps: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        zeros = tf.zeros((tf.shape(steps)[1], units))
        states = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.shape(steps, "int64")[0],
            x=tf.stop_gradient(steps),
            w=tf.stop_gradient(kernel),
            cs_prev=zeros,
            h_prev=zeros,
            forget_bias=0.0,
            cell_clip=-1.0,
            **_unused_weights(units),
        )

        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream = tf.convert_to_tensor(upstream)
            first, d_gates = _back_through_time(states, kernel[-units:], upstream, every_step)
            d_steps = tf.matmul(_rows(d_gates), kernel[:-units], transpose_b=True)
            d_steps = tf.reshape(d_steps, tf.shape(steps[first:]))
            start = tf.maximum(first, 1)
            pairs = (steps[first:], d_gates), (states.h[start - 1 : -1], d_gates[start - first :])
            d_kernel = [tf.matmul(_rows(x), _rows(d), transpose_a=True) for x, d in pairs]
            d_steps = tf.ensure_shape(tf.pad(d_steps, [(first, 0), (0, 0), (0, 0)]), steps.shape)
            return d_steps, tf.concat(d_kernel, axis=0)

        return states.h if every_step else states.h[-1], gradient

    return scan(steps, tf.concat([enter, candidate, forget, leave], axis=1))


def _back_through_time(
    states: Any, recurrent: Tensor, upstream: Tensor, every_step: bool
) -> tuple[Tensor, Tensor]:
    """Returns the first step that the gradient reaches, and the gates' gradients from there on.

    TensorFlow's own gradient also adds to the weights' gradient at each step, which takes most of
    its time.
    """
    units, length = recurrent.shape[0], tf.shape(states.h)[0]
    zeros, transposed = tf.zeros_like(states.h[0]), tf.transpose(recurrent)
    cells = tf.concat([zeros[None], states.cs], axis=0)
    unused = _unused_weights(units) | {"x": zeros[:, :0], "w": recurrent, "h_prev": zeros}
    by_step = {name: getattr(states, name) for name in ("i", "f", "o", "ci", "co")}
    by_step |= {"cs_prev": cells} | ({"upstream": upstream} if every_step else {})

    def back(at_step: dict[str, Tensor], d_h: Tensor, d_c: Tensor) -> tuple[Tensor, ...]:
        d_h = d_h + at_step.pop("upstream") if every_step else d_h
        d_c, d_gate, *_ = tf.raw_ops.LSTMBlockCellGrad(
            **at_step, **unused, cs=zeros, cs_grad=d_c, h_grad=d_h, use_peephole=False
        )
        return tf.matmul(d_gate, transposed), d_c, d_gate

    d_h, d_c = zeros if every_step else upstream, zeros
    if (known := states.h.shape[0]) and known <= _UNROLLED_STEPS:
        listed = {
            name: tf.unstack(x, known + 1 if name == "cs_prev" else known)
            for name, x in by_step.items()
        }
        found = [zeros] * known
        for t in reversed(range(known)):
            d_h, d_c, found[t] = back({name: x[t] for name, x in listed.items()}, d_h, d_c)
        return 0, tf.stack(found)

    floor = _NEGLIGIBLE * tf.reduce_max(tf.abs(upstream), axis=-1)

    def goes_on(t: Tensor, d_h: Tensor, d_c: Tensor, _: Any) -> Tensor:
        if every_step:
            return t >= 0
        # From the last state alone, a gradient often fades long before a long text's start.
        faded = tf.reduce_all(tf.reduce_sum(tf.abs(d_h) + tf.abs(d_c), axis=1) <= floor)
        return (t >= 0) & ~faded

    def step(t: Tensor, d_h: Tensor, d_c: Tensor, d_gates: Any) -> tuple[Any, ...]:
        d_h, d_c, d_gate = back({name: x[t] for name, x in by_step.items()}, d_h, d_c)
        return t - 1, d_h, d_c, d_gates.write(t, d_gate)

    d_gates = tf.TensorArray("float32", length, element_shape=(zeros.shape[0], 4 * units))
    t, *_, d_gates = tf.while_loop(goes_on, step, step(length - 1, d_h, d_c, d_gates))
    return t + 1, d_gates.gather(tf.range(t + 1, length))


def _unused_weights(units: int) -> dict[str, Tensor]:
    return {"b": tf.zeros(4 * units)} | dict.fromkeys(("wci", "wcf", "wco"), tf.zeros(units))


def _rows(x: Tensor) -> Tensor:
    return tf.reshape(x, (-1, x.shape[-1]))
