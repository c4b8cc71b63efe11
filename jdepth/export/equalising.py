"""Rescales channels so that each fills more of its tensor's int8 range.

A tensor has one step size, which its widest channel sets. ReLU commutes with a positive gain, so the
convolution before can amplify a narrow channel and the one after can take that back.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from jdepth.export.graph import Graph
from jdepth.onboard.export_folder import INPUT

# Short of equal ranges: a channel that calibration saw little of must keep room for other frames.
_POWER, _MAX_GAIN = 0.8, 4


def equalise(graph: Graph, peaks: Mapping[str, np.ndarray]) -> tuple[Graph, dict[str, np.ndarray]]:
    """The new graph, and the gains of each tensor that has any.

    `peaks` has each channel's largest magnitude. None is raised past its tensor's, and so past a clip.
    """
    gains: dict[str, np.ndarray] = {}
    for group in _sharing_channels(graph):
        room = np.min(
            [(peaks[name].max() + 1e-9) / (peaks[name] + 1e-9) for name in group & peaks.keys()], axis=0
        )
        gains |= dict.fromkeys(group, np.minimum(room**_POWER, _MAX_GAIN).astype(np.float32))
    nodes, same = [], np.ones(1, np.float32)
    for node in graph.nodes:
        if node.op == "Conv":
            kernel, bias = node.constants
            before, after = gains.get(node.inputs[0], same), gains.get(node.name, same)
            before = before.reshape((-1, 1, 1, 1) if node.attributes["group"] > 1 else (1, -1, 1, 1))
            node = dataclasses.replace(
                node, constants=[kernel * (after[:, None, None, None] / before), bias * after]
            )
        nodes.append(node)
    return Graph(graph.image_hw, nodes), gains


def _sharing_channels(graph: Graph) -> list[set[str]]:
    """The sets of tensors that lie between convolutions, and that can take a gain for each channel."""
    groups, fixed = [{INPUT}], {INPUT}
    for index, node in enumerate(graph.nodes):
        joined = [group for group in groups if node.op != "Conv" and not group.isdisjoint(node.inputs)]
        groups = [*(group for group in groups if group not in joined), {node.name}.union(*joined)]
        is_sum = node.op == "Add" and not node.constants
        if index >= graph.head_start or not (
            is_sum or node.op in ("Conv", "Relu", "Clip", "Resize", "MaxPool", "Slice")
        ):
            fixed.add(node.name)
    return [group for group in groups if group.isdisjoint(fixed)]
