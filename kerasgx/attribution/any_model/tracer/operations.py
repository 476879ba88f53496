"""TensorFlow's operations, by what they do with the places of their values."""

from collections.abc import Callable

import tensorflow as tf


def _named(names: str) -> frozenset[str]:
    return frozenset(names.split())


SHAPE_ONLY = _named("Shape ShapeN Size Rank ZerosLike OnesLike")
RESHAPING = _named("Identity EnsureShape Reshape Squeeze ExpandDims")
REARRANGING = RESHAPING | _named(
    "Transpose StridedSlice Slice Split SplitV Unpack Pack ConcatV2 ReverseV2 Roll Tile "
    "BroadcastTo Pad PadV2 MirrorPad GatherV2 GatherNd"
)
REDUCING = _named("Sum Mean Max Min Prod Any All ArgMax ArgMin")
EQUALITIES = _named("Equal NotEqual")
ORDERINGS = _named("Less LessEqual Greater GreaterEqual")
SELECTING = _named("Select SelectV2")
BINNING = _named("Bucketize UpperBound LowerBound")
STEPPING = _named("Floor Ceil Round Rint FloorDiv FloorMod")
"""The operations whose float results change in steps, and so pass no useful gradient."""
ARITHMETIC = _named("Add AddV2 Sub Mul Neg Minimum Maximum Abs Square")
EDITING = _named("StringLower StringUpper StringStrip StaticRegexReplace RegexReplace")
ELEMENTWISE = (
    EQUALITIES
    | ORDERINGS
    | SELECTING
    | STEPPING
    | ARITHMETIC
    | EDITING
    | _named(
        "Cast Bucketize AddN RealDiv Div DivNoNan Mod Pow Sqrt Rsqrt Reciprocal Exp Expm1 Log "
        "Log1p Sign Sin Cos Tanh Sigmoid Relu Softplus ClipByValue SquaredDifference IsNan IsInf "
        "IsFinite LogicalAnd LogicalOr LogicalNot BitwiseAnd BitwiseOr BitwiseXor LeftShift "
        "RightShift LookupTableFindV2 StringToHashBucket StringToHashBucketFast "
        "StringToHashBucketStrong AsString StringToNumber StringJoin StringLength Substr"
    )
)
"""The operations whose every value comes from those at the same place, after broadcasting."""
RESIZING = _named("ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor")
SIMPLE = ELEMENTWISE | REARRANGING | REDUCING
TABLES = _named("GatherV2 ResourceGather")
LOOK_UPS = TABLES | _named("OneHot DenseBincount")
"""The operations that take ids and give vectors."""


def data_positions(op: tf.Operation) -> list[int]:
    """Which inputs of a rearranging operation hold its values, and not axes, sizes or indices."""
    positions: list[int] = []
    position = 0
    for argument in op.op_def.input_arg:
        count = op.get_attr(argument.number_attr) if argument.number_attr else 1
        if argument.type_attr in ("T", "Tparams"):
            positions += range(position, position + count)
        position += count
    return positions


def again(tensor: tf.Tensor, inputs: list[tf.Tensor], dtype: tf.DType | None = None) -> tf.Tensor:
    """What the operation behind `tensor` gives for other inputs, whose values may be of `dtype`."""
    op = tensor.op
    attrs = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
    if dtype is not None:
        typed = tf.compat.v1.AttrValue(type=dtype.as_datatype_enum)
        attrs |= {name: typed for name in ("T", "Tparams") if name in attrs}
    result = op.graph.create_op(op.type, inputs, attrs=attrs).outputs[tensor.value_index]
    result.set_shape(tensor.shape)
    return result


def on_data(tensor: tf.Tensor, new: Callable[[tf.Tensor], tf.Tensor], dtype: tf.DType) -> tf.Tensor:
    """Repeats the operation behind `tensor`, with `new(input)` for each input that holds values."""
    data = data_positions(tensor.op)
    inputs = [new(x) if i in data else x for i, x in enumerate(tensor.op.inputs)]
    return again(tensor, inputs, dtype)


def is_wide(tensor: tf.Tensor) -> bool:
    """Whether `tensor` may hold more than one value for each example."""
    return tensor.shape.rank is None or tensor.shape[1:].num_elements() != 1


def with_rank(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """`tensor` with axes of size 1 added at its end, until it has as many as `like`."""
    if tensor.shape.rank is None or like.shape.rank is None:
        ones = tf.ones([tf.rank(like) - tf.rank(tensor)], "int32")
        return tf.reshape(tensor, tf.concat([tf.shape(tensor), ones], 0))
    return tensor[(..., *[None] * (like.shape.rank - tensor.shape.rank))]


def reaching(output: tf.Tensor) -> set[tf.Operation]:
    """The operations whose floats reach `output` by a way that a gradient can go back."""
    seen, waiting = set(), [output.op]
    while waiting:
        op = waiting.pop()
        if op not in seen and op.type not in SHAPE_ONLY and op.type != "StopGradient":
            seen.add(op)
            waiting += [x.op for x in op.inputs if x.dtype.is_floating or x.dtype == tf.variant]
    return seen
