"""Turns a convolution into a matrix product, by copying out what each output sees."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jdepth.kernels.calls import call, result
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, Value, loop, zeros
from jdepth.kernels.matmul import matmul


def convolve(
    x: jax.Array, kernel: jax.Array, stride: int, paddings: tuple[tuple[int, int], ...], bfloat16: bool
) -> jax.Array:
    rows, columns, channels, outputs = kernel.shape
    y_hw = [(x.shape[1 + axis] + sum(paddings[axis]) - kernel.shape[axis]) // stride + 1 for axis in (0, 1)]
    # A row of the kernel meets one run of memory. Runs are lengthened to whole vectors, with zero weights.
    spare = -columns * channels % LANES
    weights = jnp.pad(kernel.reshape(rows, -1, outputs), ((0, 0), (0, spare), (0, 0)))
    across = (paddings[1][0] * channels, paddings[1][1] * channels + spare)
    flat = jnp.pad(x.reshape(*x.shape[:2], -1), ((0, 0), paddings[0], across))
    runs = _runs(flat, flat.shape, (len(x), *y_hw, *weights.shape[:2]), (stride, stride * channels), bfloat16)
    return matmul(runs, weights.reshape(-1, outputs), bfloat16).reshape(len(x), *y_hw, outputs)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3, 4))
def _runs(
    flat: jax.Array, _: Any, shape: tuple[int, ...], steps: tuple[int, int], bfloat16: bool
) -> jax.Array:
    (runs,) = call(_copy, steps, [flat], result(shape, bfloat16))
    return runs.reshape(-1, shape[3] * shape[4]).astype(jnp.float32)


def _runs_backward(flat_shape: Any, shape: Any, steps: Any, _: bool, __: None, runs: jax.Array) -> Any:
    return tuple(call(_add_back, steps, [runs.reshape(shape)], result(flat_shape)))


_runs.defvjp(lambda *arguments: (_runs(*arguments), None), _runs_backward)


def _copy(down: int, across: int, tasks: Tasks, flat: Array, runs: Array) -> None:
    for image, row in tasks(*runs.shape[:2]):
        for in_runs, in_flat in _places(down, across, runs, image, row):
            runs[in_runs] = flat[in_flat]


def _add_back(down: int, across: int, tasks: Tasks, runs: Array, flat: Array) -> None:
    for (image,) in tasks(flat.shape[0]):
        for row in loop(flat.shape[1]):
            for start in loop(flat.shape[2] - LANES, LANES):
                flat[image, row, start] = zeros()
            flat[image, row, flat.shape[2] - LANES] = zeros()
        for row in loop(runs.shape[1]):
            for in_runs, in_flat in _places(down, across, runs, image, row):
                flat[in_flat] += runs[in_runs]


def _places(down: int, across: int, runs: Array, image: Value, row: Value) -> Iterator[tuple[Any, Any]]:
    for column in loop(runs.shape[2]):
        for tap in loop(runs.shape[3]):
            for lane in loop(runs.shape[4], LANES):
                yield (image, row, column, tap, lane), (image, row * down + tap, column * across + lane)
