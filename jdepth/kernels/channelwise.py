"""Normalisation and activation, each with its sums in the same pass over memory.

Maps are [groups, pixels, channels], and per-channel vectors [groups, channels]. A whole batch is one group
for batch normalisation; for instance normalisation each image is. Channels are a multiple of `LANES`.

What is `rounded` is stored as bfloat16, because a product would round it next. JAX still sees float32: XLA
drops that conversion together with the product's own.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jdepth.kernels.activations import Activation
from jdepth.kernels.calls import call, result
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, Value, loop, share, zeros

_VALUES_PER_TASK = 1 << 15
_MIN_PIXELS_PER_TASK = 64  # Or the tasks' partial sums would be a large map themselves.


@jax.custom_vjp
def moments(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The means of `x` and of its square, over pixels."""
    first, second = _run(_powers, (), [x], sums=2)
    return first / x.shape[1], second / x.shape[1]


def _powers(x: Value) -> list[Value]:
    return [x, x * x]


def _moments_backward(x: jax.Array, gradients: tuple[jax.Array, jax.Array]) -> tuple[jax.Array]:
    first, second = (gradient[:, None] / x.shape[1] for gradient in gradients)
    return (first + 2 * second * x,)


moments.defvjp(lambda x: (moments(x), x), _moments_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def affine(
    x: jax.Array, gain: jax.Array, shift: jax.Array, activation: Activation, rounded: bool
) -> jax.Array:
    """`activation(x * gain + shift)`."""
    return _run(_affine, (activation,), [x, gain, shift], bfloat16=rounded)[0].astype(jnp.float32)


def _affine(activation: Activation, x: Value, gain: Value, shift: Value) -> list[Value]:
    return [activation.forward(x * gain + shift)]


def _affine_gradients(activation: Activation, dy: Value, x: Value, gain: Value, shift: Value) -> list[Value]:
    dz = activation.backward(x * gain + shift, dy)
    return [dz * gain, dz * x, dz]


def _affine_backward(activation: Activation, _: bool, inputs: Any, dy: jax.Array) -> tuple[jax.Array, ...]:
    # Not rounded: the gradient that comes through the moments is added first.
    return tuple(_run(_affine_gradients, (activation,), [dy, *inputs], bfloat16=False, sums=2))


affine.defvjp(lambda *arguments: (affine(*arguments), arguments[:3]), _affine_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def shifted(x: jax.Array, shift: jax.Array, activation: Activation, rounded: bool) -> jax.Array:
    """`activation(x + shift)`. Its gradient, which may be `rounded`, needs only the output."""
    return _shifted_forward(x, shift, activation, rounded)[0]


def _shift(activation: Activation, x: Value, shift: Value) -> list[Value]:
    return [activation.forward(x + shift)]


def _shifted_forward(x: jax.Array, shift: jax.Array, activation: Activation, rounded: bool) -> Any:
    (y,) = _run(_shift, (activation,), [x, shift], bfloat16=False)
    return y, y


def _shift_gradients(activation: Activation, dy: Value, y: Value) -> list[Value]:
    return [activation.backward(y, dy)] * 2


def _shifted_backward(activation: Activation, rounded: bool, y: jax.Array, dy: jax.Array) -> Any:
    dx, dshift = _run(_shift_gradients, (activation,), [dy, y], bfloat16=rounded, sums=1)
    return dx.astype(jnp.float32), dshift


shifted.defvjp(_shifted_forward, _shifted_backward)


def _run(
    function: Callable[..., list[Value]],
    settings: tuple[Any, ...],
    inputs: Sequence[jax.Array],
    bfloat16: bool | None = None,
    sums: int = 0,
) -> list[jax.Array]:
    """`function` gives one map, unless `bfloat16` is None, and then the terms of `sums` sums over pixels."""
    groups, pixels, channels = inputs[0].shape
    parts = max(pixels // max(_VALUES_PER_TASK // channels, _MIN_PIXELS_PER_TASK), 1)
    shapes = [] if bfloat16 is None else [result(inputs[0].shape, bfloat16)]
    *maps, partial = call(
        _kernel, (function, settings, len(inputs)), inputs, *shapes, result((groups, parts, sums, channels))
    )
    return [*maps, *(jnp.unstack(partial.sum(axis=1), axis=1) if sums else ())]


def _kernel(
    function: Callable[..., list[Value]], settings: tuple[Any, ...], inputs: int, tasks: Tasks, *arrays: Array
) -> None:
    *maps, sums = arrays[inputs:]
    (groups, pixels, channels), parts = arrays[0].shape, sums.shape[1]
    for group, part in tasks(groups, parts):
        for number in loop(sums.shape[2]):
            for channel in loop(channels, LANES):
                sums[group, part, number, channel] = zeros()
        start, length = share(pixels, parts, part)
        for offset in loop(length):
            for channel in loop(channels, LANES):
                place = (group, start + offset, channel)
                read = [
                    array[place if len(array.shape) == 3 else (group, channel)] for array in arrays[:inputs]
                ]
                values = function(*settings, *read)
                for array, value in zip(maps, values, strict=False):
                    array[place] = value
                for row, term in enumerate(values[len(maps) :]):
                    sums[group, part, row, channel] += term
