"""Dense convolution with a half to a quarter of the products, by minimal filtering (Lavin and Gray 2016).

F(4×4, 3×3) computes a tile of 4×4 outputs from 6×6 inputs with 36 products in place of 144. At stride 2,
each 2×2 block of pixels counts as one pixel with four times the channels, and the kernel halves.
The input, the kernel and the output are each one `_Tiling` away from the operands of a matrix product.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jdepth.kernels import matmul
from jdepth.kernels.calls import call, result
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, Value, loop, total

# Toom-Cook interpolation points, besides infinity. Each further one amplifies rounding more.
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)
_FLOAT32_SIDE, _BFLOAT16_SIDE = 4, 3  # Of a tile of outputs.

Matrix = tuple[tuple[float, ...], ...]


@dataclasses.dataclass(frozen=True)
class _Tiling:
    """A linear map from [B, H, W, C] to [taps, B, tile rows, tile columns, stride, stride, C].

    Attributes:
        transforms: For rows and for columns, [taps, a tile's extent in blocks].
        side: The blocks from one tile to the next. Tiles overlap if their extent is larger.
        padding: The rows and the columns of zeros before the first pixel.
    """

    transforms: tuple[Matrix, ...]
    side: int
    stride: int = 1
    padding: tuple[int, ...] = (0, 0)

    @property
    def taps(self) -> int:
        return math.prod(map(len, self.transforms))

    def gather(self, x: jax.Array, tiles_hw: tuple[int, ...], bfloat16: bool) -> jax.Array:
        """Returns [taps, tiles, stride² × C]."""
        taps, batch, channels = self.taps, len(x), x.shape[-1]
        tiles = result((taps, batch, *tiles_hw, self.stride, self.stride, channels), bfloat16)
        return call(_gather, (self,), [x], tiles)[0].reshape(taps, -1, self.stride**2 * channels)

    def scatter(self, tiles: jax.Array, tiles_hw: tuple[int, ...], shape: tuple[int, ...]) -> jax.Array:
        """The transpose of `gather`."""
        tiles = tiles.reshape(len(tiles), shape[0], *tiles_hw, self.stride, self.stride, shape[-1])
        return call(_scatter, (self,), [tiles], result(shape))[0]


def suits(kernel_shape: tuple[int, ...], stride: int) -> bool:
    *sizes, inputs, outputs = kernel_shape
    return inputs % LANES == outputs % LANES == 0 and all(size / stride in (2, 3) for size in sizes)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def convolve(
    x: jax.Array, kernel: jax.Array, stride: int, paddings: tuple[tuple[int, int], ...], bfloat16: bool
) -> jax.Array:
    return _forward(x, kernel, stride, paddings, bfloat16)[0]


def _forward(x: jax.Array, kernel: jax.Array, *settings: Any) -> tuple[jax.Array, Any]:
    plan = _Plan(x.shape, kernel.shape, *settings)
    tiles = plan.inputs.gather(x, plan.tiles_hw, plan.bfloat16)
    filters = plan.kernel.gather(kernel.reshape(plan.kernel_as_map), (1, 1), plan.bfloat16)
    filters = filters.reshape(len(tiles), tiles.shape[-1], -1)
    y = plan.outputs.scatter(matmul.product(tiles, filters), plan.tiles_hw, plan.y_shape)
    return y, (tiles, filters, x, kernel)  # The last two only for their shapes, so XLA does not keep them.


def _backward(stride: int, paddings: Any, bfloat16: bool, kept: Any, dy: jax.Array) -> tuple[jax.Array, ...]:
    tiles, filters, x, kernel = kept
    plan = _Plan(x.shape, kernel.shape, stride, paddings, bfloat16)
    dtiles, dfilters = matmul.gradients(tiles, filters, plan.outputs.gather(dy, plan.tiles_hw, plan.bfloat16))
    return (
        plan.inputs.scatter(dtiles, plan.tiles_hw, x.shape),
        plan.kernel.scatter(dfilters, (1, 1), plan.kernel_as_map).reshape(kernel.shape),
    )


convolve.defvjp(_forward, _backward)


class _Plan:
    def __init__(
        self,
        x_shape: tuple[int, ...],
        kernel_shape: tuple[int, ...],
        stride: int,
        paddings: Any,
        bfloat16: bool,
    ) -> None:
        sizes = kernel_shape[:2]
        # With three taps, a tile small enough for bfloat16 would move more memory than it saves time.
        self.bfloat16 = bfloat16 and max(sizes) == 2 * stride
        side = _BFLOAT16_SIDE if self.bfloat16 else _FLOAT32_SIDE
        y_hw = [(x_shape[1 + axis] + sum(paddings[axis]) - sizes[axis]) // stride + 1 for axis in (0, 1)]
        self.y_shape = (x_shape[0], *y_hw, kernel_shape[3])
        # The tiles also cover pixels that no output sees, or their gradient would be left unwritten.
        reach = [x_shape[1 + axis] + paddings[axis][0] - sizes[axis] + stride for axis in (0, 1)]
        self.tiles_hw = tuple(-(-max(y_hw[axis] * stride, reach[axis]) // (side * stride)) for axis in (0, 1))
        self.kernel_as_map = (1, *sizes, kernel_shape[2] * kernel_shape[3])
        inputs, kernel, outputs = zip(*(_transforms(side, size // stride) for size in sizes), strict=True)
        self.inputs = _Tiling(inputs, side, stride, tuple(before for before, _ in paddings))
        self.kernel, self.outputs = _Tiling(kernel, side, stride), _Tiling(outputs, side)


def _transforms(side: int, size: int) -> list[Matrix]:
    """Of the input, the kernel and the output, along one axis."""
    taps = side + size - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: taps - 1], terms, increasing=True), np.eye(terms)[-1]])

    matrices = (np.linalg.inv(evaluation(taps)).T, evaluation(size), evaluation(side))
    return [tuple(map(tuple, matrix.round(12).tolist())) for matrix in matrices]


def _gather(tiling: _Tiling, tasks: Tasks, x: Array, tiles: Array) -> None:
    _, batch, rows, columns, _, _, channels = tiles.shape
    for image, row, p in tasks(batch, rows, tiling.stride):
        for column in loop(columns):
            for q in loop(tiling.stride):
                pixels = list(_pixels(tiling, x, row, column, p, q))
                for channel in loop(channels, LANES):
                    values = [x.get((image, *pixel, channel), inside) for _, pixel, inside in pixels]
                    for tap, value in enumerate(_transformed(tiling.transforms, values)):
                        tiles[tap, image, row, column, p, q, channel] = value


def _scatter(tiling: _Tiling, tasks: Tasks, tiles: Array, x: Array) -> None:
    _, batch, rows, columns, _, _, channels = tiles.shape
    transposed = tuple(tuple(zip(*matrix, strict=True)) for matrix in tiling.transforms)
    shared_rows, shared_columns = (len(matrix) - tiling.side for matrix in transposed)
    rows_per_task = rows if shared_rows > 0 else 1  # Tiles that overlap must be added in turn.
    for image, p, first in tasks(batch, tiling.stride, rows // rows_per_task):
        for offset in loop(rows_per_task):
            row = first + offset
            for column in loop(columns):
                for q in loop(tiling.stride):
                    pixels = list(_pixels(tiling, x, row, column, p, q))
                    for channel in loop(channels, LANES):
                        values = [tiles[tap, image, row, column, p, q, channel] for tap in range(tiling.taps)]
                        for ((i, j), pixel, inside), value in zip(
                            pixels, _transformed(transposed, values), strict=True
                        ):
                            earlier = [row > 0] * (i < shared_rows) + [column > 0] * (j < shared_columns)
                            if earlier:
                                value += x.get((image, *pixel, channel), inside & (earlier[0] | earlier[-1]))
                            x.put((image, *pixel, channel), value, inside)


def _pixels(
    tiling: _Tiling, x: Array, row: Value, column: Value, *phase: Value
) -> Iterator[tuple[tuple[int, ...], list[Value], Value]]:
    """For each block of a tile: its place there, one of its pixels, and whether that is within the map."""
    for place in itertools.product(*(range(len(matrix[0])) for matrix in tiling.transforms)):
        top, left = pixel = [
            (tile * tiling.side + place[axis]) * tiling.stride + phase[axis] - tiling.padding[axis]
            for axis, tile in enumerate((row, column))
        ]
        yield place, pixel, (top >= 0) & (top < x.shape[1]) & (left >= 0) & (left < x.shape[2])


def _transformed(transforms: tuple[Matrix, ...], values: list[Value]) -> list[Value]:
    """`rows @ values @ columns.T`, with the values in row-major order."""

    def combined(weights: tuple[float, ...], terms: list[Value]) -> Value:
        return total([term * weight for weight, term in zip(weights, terms, strict=True) if weight])

    of_rows, of_columns = transforms
    width = len(of_columns[0])
    halfway = [[combined(weights, values[j::width]) for j in range(width)] for weights in of_rows]
    return [combined(weights, row) for row in halfway for weights in of_columns]
