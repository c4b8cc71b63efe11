"""Reads a network's graph off its jaxpr, so that no architecture is written twice.

Whatever does not depend on the image is computed on the way, which folds batch norm into the kernels.
A chain of reshapes says little about its purpose, so a layer that needs one is a jitted function, and is
recognised by its name.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jdepth.export.graph import INTERLEAVE, Graph, Node, per_channel, simplify, slice_bounds
from jdepth.models import functions
from jdepth.models.hardware import Compute
from jdepth.onboard.export_folder import INPUT
from jdepth.runtime.model_folder import Card

_NATIVE = Compute(native=True)
# JAX would compile each of these anew for every shape, which takes seconds in all.
_IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def trace(forward: Callable[[jax.Array], jax.Array], image_hw: tuple[int, int]) -> Graph:
    """`forward` takes [1, H, W, 3] to [1, H, W]."""
    closed = jax.make_jaxpr(forward)(jax.ShapeDtypeStruct((1, *image_hw, 3), jnp.float32))
    translator = _Translator(Graph(image_hw))
    translator.run(closed, [Node("Input", INPUT, [], (3, *image_hw))], "")
    simplify(translator.graph)
    return translator.graph


def count_macs(card: Card) -> int:
    """The multiply-accumulates of one frame's convolutions."""
    return _count_macs(functions.build(card, _NATIVE), card.image_hw)


@functools.cache
def _count_macs(network: nn.Module, image_hw: tuple[int, int]) -> int:
    closed = jax.make_jaxpr(
        lambda: network.init_with_output(jax.random.key(0), jnp.zeros((1, *image_hw, 3)))
    )()
    return sum(
        equation.outvars[0].aval.size * math.prod(equation.invars[1].aval.shape[:3])
        for equation in _equations(closed)
        if equation.primitive.name == "conv_general_dilated"
    )


def _equations(closed: Any) -> Iterator[Any]:
    for equation in closed.jaxpr.eqns:
        yield from _equations(inner) if (inner := _inner(equation)) else [equation]


def _inner(equation: Any) -> Any:
    """What a jitted function, or one with a derivative of its own, computes."""
    return equation.params.get("jaxpr") or equation.params.get("call_jaxpr")


@dataclasses.dataclass
class _Translator:
    """Runs a jaxpr whose values are arrays, or nodes where they depend on the image."""

    graph: Graph
    scope: str = ""

    def run(self, closed: Any, arguments: Sequence[Any], scope: str) -> list[Any]:
        jaxpr = closed.jaxpr
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

        def read(variable: Any) -> Any:
            value = variable.val if isinstance(variable, core.Literal) else values[variable]
            return value if isinstance(value, Node) else np.asarray(value, variable.aval.dtype)

        def variables(atoms: Sequence[Any]) -> list[Any]:
            return [atom for atom in atoms if not isinstance(atom, core.Literal)]

        last_reader = {variable: one for one in jaxpr.eqns for variable in variables(one.invars)}
        last_reader |= dict.fromkeys(variables(jaxpr.outvars))
        for equation in jaxpr.eqns:
            self.scope = scope or str(equation.source_info.name_stack)
            results = self._apply(equation, [read(variable) for variable in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
            for variable in variables(equation.invars):  # Or every kernel would be held several times.
                if last_reader[variable] is equation:
                    values.pop(variable, None)
        return [read(variable) for variable in jaxpr.outvars]

    def _apply(self, equation: Any, arguments: list[Any]) -> list[Any]:
        name, inner = equation.primitive.name, _inner(equation)
        if not any(isinstance(argument, Node) for argument in arguments):
            return self.run(inner, arguments, self.scope) if inner else _fold(equation, arguments)
        if rule := getattr(self, f"_on_{equation.params.get('name') if inner else name}", None):
            _, height, width, *channels = equation.outvars[0].aval.shape
            return [rule((math.prod(channels), height, width), equation.params, *arguments)]
        if inner:
            return self.run(inner, arguments, self.scope)
        raise NotImplementedError(f"The operation {name}, in {self.scope}, has no translation to ONNX.")

    def _emit(self, op: str, inputs: Sequence[Node], shape: Any, *constants: Any, **attributes: Any) -> Node:
        layers = [part for part in self.scope.split("/")[1:] if re.fullmatch(r"\w+", part)]
        name = "/".join([*layers, f"{op}_{len(self.graph.nodes)}"])
        self.graph.nodes.append(
            Node(op, name, [node.name for node in inputs], shape, [*constants], attributes)
        )
        return self.graph.nodes[-1]

    def _arithmetic(self, op: str, shape: Any, left: Any, right: Any) -> Node:
        if isinstance(left, Node) and isinstance(right, Node):
            return self._emit(op, [left, right], shape)
        x, constant = (left, right) if isinstance(left, Node) else (right, left)
        _require(constant.size == (constant.shape or (1,))[-1], "a constant that varies across the image")
        return self._emit(op, [x], shape, per_channel(constant))

    def _on_add(self, shape: Any, _: Any, left: Any, right: Any) -> Node:
        return self._arithmetic("Add", shape, left, right)

    def _on_mul(self, shape: Any, _: Any, left: Any, right: Any) -> Node:
        return self._arithmetic("Mul", shape, left, right)

    def _on_sub(self, shape: Any, _: Any, x: Node, constant: np.ndarray) -> Node:
        return self._arithmetic("Add", shape, x, -constant)

    def _on_div(self, shape: Any, _: Any, x: Node, constant: np.ndarray) -> Node:
        return self._arithmetic("Mul", shape, x, 1 / constant)

    def _on_max(self, shape: Any, _: Any, x: Node, bound: np.ndarray) -> Node:
        return self._emit("Clip", [x], shape, np.float32(bound), np.float32(np.inf))

    def _on_min(self, shape: Any, _: Any, x: Node, bound: np.ndarray) -> Node:
        return self._emit("Clip", [x], shape, np.float32(-np.inf), np.float32(bound))

    def _on_exp(self, shape: Any, _: Any, x: Node) -> Node:
        return self._emit("Exp", [x], shape)

    def _on_conv_general_dilated(self, shape: Any, params: Any, x: Node, kernel: np.ndarray) -> Node:
        _require({*params["lhs_dilation"], *params["rhs_dilation"]} == {1}, "a dilated convolution")
        weights, bias = np.ascontiguousarray(kernel.transpose(3, 2, 0, 1)), np.zeros(shape[0], np.float32)
        window = _window(kernel.shape[:2], params["window_strides"], params["padding"])
        return self._emit("Conv", [x], shape, weights, bias, group=params["feature_group_count"], **window)

    def _on_reduce_window_max(self, shape: Any, params: Any, x: Node) -> Node:
        sizes = (params[name][1:3] for name in ("window_dimensions", "window_strides", "padding"))
        return self._emit("MaxPool", [x], shape, **_window(*sizes))

    def _on_slice(self, shape: Any, params: Any, x: Node) -> Node:
        _require(set(params["strides"] or [1]) == {1}, "a slice with steps")
        _, top, left, first = params["start_indices"]
        return self._crop(x, (first, top, left), shape)

    def _on_squeeze(self, shape: Any, _: Any, x: Node) -> Node:
        _require(x.shape == shape, "a squeeze of another axis than the channels")
        return x

    def _on_upsample(self, shape: Any, _: Any, x: Node) -> Node:
        channels, height, width = x.shape
        doubled = self._emit(
            *("Resize", [x], (channels, 2 * height, 2 * width), None, np.array([1, 1, 2, 2], np.float32)),
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
        return self._crop(doubled, (0, 0, 0), shape)

    def _on_interleave(self, shape: Any, _: Any, *parts: Node) -> Node:
        return self._emit(INTERLEAVE, parts, shape)

    def _crop(self, x: Node, starts: tuple[int, ...], shape: Any) -> Node:
        if x.shape == shape:
            return x
        return self._emit("Slice", [x], shape, *slice_bounds(starts, shape))


def _fold(equation: Any, arguments: list[np.ndarray]) -> list[np.ndarray]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _IN_NUMPY:
        return [_IN_NUMPY[primitive.name](*arguments)]
    if primitive.name == "broadcast_in_dim":
        new_axes = tuple(set(range(len(params["shape"]))) - set(params["broadcast_dimensions"]))
        return [np.broadcast_to(np.expand_dims(arguments[0], new_axes), params["shape"])]
    if primitive.name == "slice":
        steps = params["strides"] or [1] * arguments[0].ndim
        return [arguments[0][tuple(map(slice, params["start_indices"], params["limit_indices"], steps))]]
    results = primitive.bind(*map(jnp.asarray, arguments), **params)
    return list(map(np.asarray, results if primitive.multiple_results else [results]))


def _window(size: Sequence[int], strides: Sequence[int], padding: Sequence[Sequence[int]]) -> dict[str, Any]:
    (top, bottom), (left, right) = padding
    lists = {"kernel_shape": size, "strides": strides, "pads": (top, left, bottom, right)}
    return {name: [int(value) for value in values] for name, values in lists.items()}


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise NotImplementedError(f"The network has {otherwise}, which has no translation to ONNX.")
