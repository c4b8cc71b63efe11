"""A graph as an ONNX file that TensorRT 8.2 and ONNX Runtime 1.10 take."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import jdepth
from jdepth.export.graph import Graph
from jdepth.onboard.export_folder import INPUT, OUTPUT

OPSET, IR_VERSION = 13, 7
# Each is in the support matrix of TensorRT 8.2's parser.
OPERATORS = frozenset(
    {"Add", "Cast", "Clip", "Concat", "Conv", "DepthToSpace", "Exp", "Gather", "Max", "MaxPool", "Min", "Mul"}
    | {"Relu", "Resize", "Slice", "Transpose", "QuantizeLinear", "DequantizeLinear"}
)


def serialise(graph: Graph, watched: Sequence[str] = ()) -> bytes:
    """`watched` names float32 tensors that become further outputs."""
    nodes, last = [], graph.nodes[-1]
    constants: dict[str, np.ndarray] = {}
    for node in graph.nodes:
        names = ["" if value is None else f"{node.name}:{at}" for at, value in enumerate(node.constants)]
        constants |= {name: value for name, value in zip(names, node.constants, strict=True) if name}
        output = OUTPUT if node is last else node.name
        nodes.append(
            helper.make_node(node.op, [*node.inputs, *names], [output], node.name, **node.attributes)
        )
    image = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, (1, 3, *graph.image_hw), "RGB in [0, 1]")
    shapes = {node.name: (1, *node.shape) for node in graph.nodes}
    outputs = [
        helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, shapes[last.name], "z-depth in metres"),
        *(helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in watched),
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "jdepth", [image], outputs),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jdepth",
        producer_version=jdepth.__version__,
    )
    # Added last: each helper copies what it is given, which here would be all the weights.
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model.SerializeToString()


def checked(graph: Graph) -> bytes:
    if others := {node.op for node in graph.nodes} - OPERATORS:
        raise NotImplementedError(f"TensorRT 8.2 is not known to take {', '.join(sorted(others))}.")
    content = serialise(graph)
    onnx.checker.check_model(content, full_check=True)
    return content
