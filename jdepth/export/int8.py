"""The int8 variants: ranges calibrated on frames, written as QuantizeLinear and DequantizeLinear pairs.

ONNX Runtime fuses unsigned activations and integer biases into integer convolutions. TensorRT takes only
signed activations around zero, and float biases. So each gets a file, from one calibration.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jdepth.export import onnx_file
from jdepth.export.equalising import equalise
from jdepth.export.graph import Graph, Node, Shape
from jdepth.onboard import backends, pixels
from jdepth.onboard.export_folder import INPUT

_MOVES = ("Resize", "MaxPool", "Slice", "DepthToSpace")  # These keep their input's steps.
_SAMPLED_PIXELS = 1 << 17  # Of each tensor, over all frames and channels.
_SHRINKS = np.geomspace(1, 0.2, 24, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Seen:
    """What calibration saw of a tensor: some values with their channels, and each channel's statistics."""

    sample: np.ndarray
    channels: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    means: np.ndarray

    @property
    def peaks(self) -> np.ndarray:
        return np.maximum(self.highs, -self.lows)

    def amplified(self, gains: np.ndarray) -> "Seen":
        statistics = (gains * values for values in (self.lows, self.highs, self.means))
        return Seen(self.sample * gains[self.channels], self.channels, *statistics)

    def steps(self, signed: bool) -> tuple[np.float32, np.integer]:
        """The scale and the zero point with the least squared error. That clips rare outliers."""
        low, high = min(float(self.lows.min()), 0), max(float(self.highs.max()), 1e-6)
        least, most = (-128, 127) if signed else (0, 255)
        zero = 0 if signed else round(255 * -low / (high - low))
        scales = _SHRINKS * (max(high, -low) / 127 if signed else (high - low) / 255)
        rounded = np.count_nonzero(self.sample)
        at_risk = self.sample[
            (self.sample < (least - zero) * scales[-1]) | (self.sample > (most - zero) * scales[-1])
        ]

        def error(scale: np.float32) -> float:
            clipped = at_risk.clip((least - zero) * scale, (most - zero) * scale)
            return np.square(at_risk - clipped).sum() + rounded * scale**2 / 12

        return np.float32(min(scales, key=error)), (np.int8 if signed else np.uint8)(zero)


def calibrate(graph: Graph, images: Sequence[np.ndarray]) -> tuple[Graph, dict[str, Seen]]:
    """The graph with its channels equalised, and its tensors on `images`: uint8, at the network's size."""
    seen = observe(graph, images)
    graph, gains = equalise(graph, {name: one.peaks for name, one in seen.items()})
    return graph, seen | {name: seen[name].amplified(gains[name]) for name in seen if name in gains}


def observe(graph: Graph, images: Sequence[np.ndarray]) -> dict[str, Seen]:
    names, rng = _quantised_tensors(graph), np.random.default_rng(0)
    session = backends.session(onnx_file.serialise(graph, names))

    def look(tensor: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = tensor.reshape(tensor.shape[1], -1)
        places = rng.integers(rows.size, size=_SAMPLED_PIXELS // len(images))
        channels = (places // rows.shape[1]).astype(np.uint16)
        return rows.take(places), channels, rows.min(axis=1), rows.max(axis=1), rows.mean(axis=1)

    looks = [list(map(look, session.run(names, {INPUT: pixels.to_input(image)}))) for image in images]
    seen = {}
    for name, *frames in zip(names, *looks, strict=True):
        samples, channels, lows, highs, means = map(np.stack, zip(*frames, strict=True))
        seen[name] = Seen(samples.ravel(), channels.ravel(), lows.min(0), highs.max(0), means.mean(0))
    return seen


def convert(graph: Graph, seen: dict[str, Seen], for_tensorrt: bool) -> Graph:
    steps: dict[str, tuple[np.float32, np.integer]] = {}
    nodes = []
    for node in graph.nodes[: graph.head_start]:
        source = node.inputs[0]
        if node.op == "Conv" and source in steps:
            *weights, node = _convolution(node, seen[source].means, steps[source][0], for_tensorrt)
            nodes += weights
        if node.name not in seen:
            nodes.append(node)
            continue
        kept = node.op in _MOVES and source in steps
        steps[node.name] = steps[source] if kept else seen[node.name].steps(for_tensorrt)
        exact, coded = f"{node.name}/exact", f"{node.name}/int8"
        if node.op == "Resize" and not for_tensorrt:
            nodes += _doubled(f"{source}/int8", coded, node.shape)
        else:
            nodes.append(dataclasses.replace(node, name=exact))
            nodes.append(Node("QuantizeLinear", coded, [exact], node.shape, [*steps[node.name]]))
        nodes.append(Node("DequantizeLinear", node.name, [coded], node.shape, [*steps[node.name]]))
    return Graph(graph.image_hw, nodes + graph.nodes[graph.head_start :])


def _quantised_tensors(graph: Graph) -> list[str]:
    """All before the head, except those that only an activation reads, which fuses with their source."""
    readers = graph.readers()
    return [
        node.name
        for node in graph.nodes[: graph.head_start]
        if not all(reader.op in ("Relu", "Clip") for reader in readers[node.name])
    ]


def _doubled(source: str, name: str, shape: Shape) -> list[Node]:
    """Nearest upsampling as copies of whole pixels. ONNX Runtime's Resize moves int8 a byte at a time.

    Its integer convolutions keep channels last, so the transposes cancel against theirs.
    """
    rows, columns = (np.arange(size) // 2 for size in shape[1:])
    return [
        Node("Transpose", f"{name}/pixels", [source], shape, [], {"perm": [0, 2, 3, 1]}),
        Node("Gather", f"{name}/wide", [f"{name}/pixels"], shape, [columns], {"axis": 2}),
        Node("Gather", f"{name}/tall", [f"{name}/wide"], shape, [rows], {"axis": 1}),
        Node("Transpose", name, [f"{name}/tall"], shape, [], {"perm": [0, 3, 1, 2]}),
    ]


def _convolution(
    conv: Node, input_means: np.ndarray, input_scale: np.float32, for_tensorrt: bool
) -> list[Node]:
    """The nodes that give its weights, and then itself."""
    kernel, bias = conv.constants
    # A channel whose kernel is all but zero must still keep its bias within 32 bits.
    scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / 127, np.abs(bias) / input_scale / 2**30)
    scales = np.maximum(scales, 1e-20).astype(np.float32)
    codes = np.rint(kernel / scales[:, None, None, None])
    rounded = codes * scales[:, None, None, None]
    # Rounding errors times the mean input shift every output, which the bias can take back.
    means = np.repeat(
        input_means.reshape(conv.attributes["group"], -1), len(kernel) // conv.attributes["group"], 0
    )
    bias = bias + ((kernel - rounded).sum(axis=(2, 3)) * means).sum(axis=1)

    def node(op: str, suffix: str, inputs: list[str], *constants: np.ndarray) -> Node:
        return Node(op, f"{conv.name}/{suffix}", inputs, conv.shape, [*constants], {"axis": 0})

    zeros = np.zeros(len(kernel), np.int8)
    if for_tensorrt:  # Version 8.2 refuses integer weights.
        coded = node("QuantizeLinear", "codes", [], rounded, scales, zeros)
        weights = node("DequantizeLinear", "kernel", [coded.name], scales, zeros)
        return [
            coded,
            weights,
            dataclasses.replace(conv, inputs=[*conv.inputs, weights.name], constants=[bias]),
        ]
    bias_scales = scales * input_scale
    bias_codes = np.rint(bias / bias_scales).astype(np.int32)
    weights = node("DequantizeLinear", "kernel", [], codes.astype(np.int8), scales, zeros)
    offsets = node("DequantizeLinear", "bias", [], bias_codes, bias_scales, zeros.astype(np.int32))
    inputs = [*conv.inputs, weights.name, offsets.name]
    return [weights, offsets, dataclasses.replace(conv, inputs=inputs, constants=[])]
