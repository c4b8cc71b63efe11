"""Depthwise convolution with its bias and activation, and their gradients.

Each task copies a tile of `LANES` channels, with its margin, into a buffer that fits the first cache. All
that is irregular happens in that copy, so the stencil itself has no conditions.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jdepth.kernels.activations import IDENTITY, Activation
from jdepth.kernels.calls import call, result
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, Value, at_most, loop, total, variable

_ROWS, _COLUMNS = 8, 32  # Of a tile's outputs.
_CHANNELS = 8 * LANES  # Of a task. Threads that took neighbouring lanes would each fetch the other's too.

# From a place in a map, and whether it lies within, to the values there.
Reader = Callable[[tuple[Value, ...], Value], Value]


class _Tile(NamedTuple):
    image: Value
    band: Value
    left: Value
    channel: Value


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
    for tile in _tiles(tasks, y, stride):
        weights, start = [kernel[i, j, tile.channel] for i, j in _taps(size)], bias[(tile.channel,)]
        for place, window in _windows(tile, x.get, x.shape, y.shape, size, stride):
            y[place] = activation.forward(start + _weighted(window, weights, size))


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

    def read(place: tuple[Value, ...], inside: Value) -> Value:
        image, row, column, channel = place
        inside &= (row % stride).equals(0) & (column % stride).equals(0)
        place = (image, row // stride, column // stride, channel)
        return activation.backward(y.get(place, inside), dy.get(place, inside))

    for tile in _tiles(tasks, dx, 1):
        weights = [kernel[i, j, tile.channel] for i, j in reversed(_taps(size))]
        for place, window in _windows(tile, read, dx.shape, dx.shape, size, 1):
            dx[place] = _weighted(window, weights, size)


def _kernel_gradient(
    size: int, stride: int, activation: Activation, tasks: Tasks, x: Array, dy: Array, y: Array, sums: Array
) -> None:
    """Each band's share of the gradients of the taps and, last, of the bias."""
    for tile in _tiles(tasks, dy, stride):
        shares = [(tile.image, tile.band, tap, tile.channel) for tap in range(size**2 + 1)]
        running = [variable(sums.get(share, tile.left > 0)) for share in shares]
        for place, window in _windows(tile, x.get, x.shape, dy.shape, size, stride):
            dz = activation.backward(y[place], dy[place])
            for so_far, term in zip(running, [*(value * dz for value in window), dz], strict=True):
                so_far.value += term
        for share, so_far in zip(shares, running, strict=True):
            sums[share] = so_far.value


def _taps(size: int) -> list[tuple[int, ...]]:
    return list(itertools.product(range(size), repeat=2))


def _weighted(window: list[Value], weights: list[Value], size: int) -> Value:
    """Row by row, because one long chain of sums would wait for each in turn."""
    products = [value * weight for value, weight in zip(window, weights, strict=True)]
    return total([total(products[start : start + size]) for start in range(0, size**2, size)])


def _tiles(tasks: Tasks, output: Array, stride: int) -> Iterator[_Tile]:
    batch, height, width, channels = output.shape
    for image, band, group in tasks(
        batch, (height + _ROWS - 1) // _ROWS, (channels + _CHANNELS - 1) // _CHANNELS
    ):
        for left in loop(width, _COLUMNS // stride):
            for offset in loop(at_most(channels - group * _CHANNELS, _CHANNELS), LANES):
                yield _Tile(image, band, left, group * _CHANNELS + offset)


def _windows(
    tile: _Tile,
    read: Reader,
    input_shape: tuple[Value, ...],
    output_shape: tuple[Value, ...],
    size: int,
    stride: int,
) -> Iterator[tuple[tuple[Value, ...], list[Value]]]:
    """Each output's place, and what its taps see."""
    (image, band, left, channel), most_columns = tile, _COLUMNS // stride
    copy = Array.local((_ROWS - 1) * stride + size, (most_columns - 1) * stride + size, LANES)
    top = band * _ROWS
    rows, columns = at_most(output_shape[1] - top, _ROWS), at_most(output_shape[2] - left, most_columns)
    for i in loop((rows - 1) * stride + size):
        for j in loop((columns - 1) * stride + size):
            row, column = top * stride + i - size // 2, left * stride + j - size // 2
            inside = (row >= 0) & (row < input_shape[1]) & (column >= 0) & (column < input_shape[2])
            copy[i, j, 0] = read((image, row, column, channel), inside)
    for i in loop(rows):
        for j in loop(columns):
            yield (
                (image, top + i, left + j, channel),
                [copy[i * stride + p, j * stride + q, 0] for p, q in _taps(size)],
            )
