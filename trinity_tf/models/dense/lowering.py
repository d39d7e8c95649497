"""From a traced graph to one that stands alone, and that XLA compiles well for a CPU."""

from collections.abc import Callable
from typing import Any

from trinity_tf.backend import tf


def compiled(function: Callable[..., dict[str, tf.Tensor]], *inputs: tf.Tensor) -> dict:
    """`function(*inputs)`, as one operation that XLA compiles for each shape that it is given."""
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in inputs]
    graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
    definition = standing_alone(graph, _vectorised)
    parameters = [tensor.name for tensor in graph.inputs[: len(inputs)]]
    results = {name: tensor.name for name, tensor in graph.structured_outputs.items()}

    def lowered(*arguments: tf.Tensor) -> dict[str, tf.Tensor]:
        given = dict(zip(parameters, arguments, strict=True))
        outputs = tf.graph_util.import_graph_def(definition, given, [*results.values()])
        return dict(zip(results, outputs, strict=True))

    return tf.function(lowered, autograph=False, jit_compile=True)(*inputs)


def standing_alone(
    graph: Any, replacement: Callable[[tf.Operation], tf.Tensor | None] = lambda _: None
) -> Any:
    """A traced graph's definition, with the weights that it captured as constants."""
    with graph.as_default():
        new = {op.name: replacement(op) for op in graph.get_operations()}
        for weight, placeholder in graph.captures:
            if weight.dtype != tf.resource:
                new[placeholder.op.name] = tf.constant(weight.numpy())
    renamed = {name: tensor.op.name for name, tensor in new.items() if tensor is not None}
    definition = graph.as_graph_def()
    for position in reversed(range(len(definition.node))):
        node = definition.node[position]
        if node.name in renamed:
            del definition.node[position]
        else:
            node.input[:] = [renamed.get(name, name) for name in node.input]
    return definition


def _vectorised(op: tf.Operation) -> tf.Tensor | None:
    """The same value, up to rounding, for operations that XLA would work out one at a time."""
    if op.type == "Elu":
        (x,) = op.inputs
        return tf.maximum(x, 0) + (tf.exp(tf.minimum(x, 0)) - 1)
    if op.type == "Log1p":
        return tf.math.log(1 + op.inputs[0])
    if op.type == "MatMul" and op.outputs[0].shape[1] == 1 and _is_plain_product(op):
        # A product with one column is fused, with all that leads to it, into a scalar loop.
        rows, column = op.inputs
        return tf.reduce_sum(rows @ tf.pad(column, [[0, 0], [0, 1]]), axis=1, keepdims=True)
    return None


def _is_plain_product(op: tf.Operation) -> bool:
    return not (op.get_attr("transpose_a") or op.get_attr("transpose_b"))
