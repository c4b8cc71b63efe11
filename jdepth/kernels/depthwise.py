"""Depthwise convolution with its bias and activation, and their gradients.

Each task copies a tile of `LANES` channels, with its margin, into a buffer that fits the first cache. All
that is irregular happens in that copy, so the stencil itself has no conditions.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jdepth.kernels.activations import IDENTITY, Activation
from jdepth.kernels.calls import call, result
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, Value, at_most, loop, total, variable, where, zeros

_ROWS, _COLUMNS = 8, 32  # Of a tile's outputs.

# From a row, a column and whether they are within the map, to the values there.
Reader = Callable[[Value, Value, Value], Value]


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4, 5))
def convolve(
    x: jax.Array, kernel: jax.Array, bias: jax.Array, stride: int, activation: Activation, bfloat16: bool
) -> jax.Array:
    """[B, H, W, C], [size, size, C] and [C], padded by half the odd size. `bfloat16` rounds the output."""
    return _convolve_forward(x, kernel, bias, stride, activation, bfloat16)[0]


def _convolve_forward(
    x: jax.Array, kernel: jax.Array, bias: jax.Array, stride: int, activation: Activation, bfloat16: bool
) -> Any:
    batch, height, width, channels = x.shape
    shape = (batch, -(-height // stride), -(-width // stride), channels)
    (y,) = call(_forward, (len(kernel), stride, activation), [x, kernel, bias], result(shape, bfloat16))
    return y.astype(jnp.float32), (x, kernel, None if activation == IDENTITY else y)


def _convolve_backward(stride: int, activation: Activation, _: bool, kept: Any, dy: jax.Array) -> Any:
    x, kernel, y = kept
    y = dy if y is None else y
    settings, (batch, height, _width, channels) = (len(kernel), stride, activation), dy.shape
    # Two calls, so that XLA drops the second, and `x` with it, where a layer does not learn.
    (dx,) = call(_input_gradient, settings, [dy, y, kernel], x)
    parts = result((batch, -(-height // _ROWS), len(kernel) ** 2 + 1, channels))
    sums = call(_kernel_gradient, settings, [x, dy, y], parts)[0].sum(axis=(0, 1))
    return dx, sums[:-1].reshape(kernel.shape), sums[-1]


convolve.defvjp(_convolve_forward, _convolve_backward)


def _forward(
    size: int,
    stride: int,
    activation: Activation,
    tasks: Tasks,
    x: Array,
    kernel: Array,
    bias: Array,
    y: Array,
) -> None:
    for image, band, channel in _bands(tasks, y):
        weights, start = [kernel[i, j, channel] for i, j in _taps(size)], bias[channel,]
        read = functools.partial(_read, x, image, channel)
        for row, column, window in _windows(read, x.shape, y.shape, band, size, stride):
            products = [value * weight for value, weight in zip(window, weights, strict=True)]
            y[image, row, column, channel] = activation.forward(total([start, *products]))


def _input_gradient(
    size: int,
    stride: int,
    activation: Activation,
    tasks: Tasks,
    dy: Array,
    y: Array,
    kernel: Array,
    dx: Array,
) -> None:
    """Zeros at the positions that a stride skips leave a convolution at stride 1 with the mirrored kernel."""

    def read(image: Value, channel: Value, row: Value, column: Value, inside: Value) -> Value:
        inside &= (row % stride).equals(0) & (column % stride).equals(0)
        place = (image, row // stride, column // stride, channel)
        return activation.backward(y.get(place, inside), dy.get(place, inside))

    for image, band, channel in _bands(tasks, dx):
        weights = [kernel[i, j, channel] for i, j in reversed(_taps(size))]
        for row, column, window in _windows(
            functools.partial(read, image, channel), dx.shape, dx.shape, band, size, 1
        ):
            products = [value * weight for value, weight in zip(window, weights, strict=True)]
            dx[image, row, column, channel] = total(products)


def _kernel_gradient(
    size: int, stride: int, activation: Activation, tasks: Tasks, x: Array, dy: Array, y: Array, sums: Array
) -> None:
    """Each band's share of the gradients of the taps and, last, of the bias."""
    for image, band, channel in _bands(tasks, dy):
        running = [variable(zeros()) for _ in range(size**2 + 1)]
        read = functools.partial(_read, x, image, channel)
        for row, column, window in _windows(read, x.shape, dy.shape, band, size, stride):
            dz = activation.backward(y[image, row, column, channel], dy[image, row, column, channel])
            for so_far, term in zip(running, [*(value * dz for value in window), dz], strict=True):
                so_far.value += term
        for tap, so_far in enumerate(running):
            sums[image, band, tap, channel] = so_far.value


def _taps(size: int) -> list[tuple[int, ...]]:
    return list(itertools.product(range(size), repeat=2))


def _read(x: Array, image: Value, channel: Value, row: Value, column: Value, inside: Value) -> Value:
    return x.get((image, row, column, channel), inside)


def _bands(tasks: Tasks, output: Array) -> Iterator[tuple[Value, Value, Value]]:
    """An image, a band of its rows, and the first of some channels."""
    batch, height, _, channels = output.shape
    # Threads that took neighbouring lanes of one pixel would each fetch the other's too.
    at_once = where(channels > 8 * LANES, 8 * LANES, channels)
    for image, band, group in tasks(
        batch, (height + _ROWS - 1) // _ROWS, (channels + at_once - 1) // at_once
    ):
        for offset in loop(at_most(channels - group * at_once, at_once), LANES):
            yield image, band, group * at_once + offset


def _windows(
    read: Reader,
    input_shape: tuple[Value, ...],
    output_shape: tuple[Value, ...],
    band: Value,
    size: int,
    stride: int,
) -> Iterator[tuple[Value, Value, list[Value]]]:
    """Each output's row and column in a band, and what its taps see."""
    tile_columns, top = _COLUMNS // stride**2, band * _ROWS
    tile = Array.local((_ROWS - 1) * stride + size, (tile_columns - 1) * stride + size, LANES)
    rows = at_most(output_shape[1] - top, _ROWS)
    for left in loop(output_shape[2], tile_columns):
        columns = at_most(output_shape[2] - left, tile_columns)
        for i in loop((rows - 1) * stride + size):
            for j in loop((columns - 1) * stride + size):
                row, column = top * stride + i - size // 2, left * stride + j - size // 2
                inside = (row >= 0) & (row < input_shape[1]) & (column >= 0) & (column < input_shape[2])
                tile[i, j, 0] = read(row, column, inside)
        for i in loop(rows):
            for j in loop(columns):
                yield top + i, left + j, [tile[i * stride + p, j * stride + q, 0] for p, q in _taps(size)]
