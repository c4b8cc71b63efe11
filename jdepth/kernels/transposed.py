"""What XLA lacks for `left.T @ right`, the product that gives a layer's weights their gradient."""

import jax

from jdepth.kernels import language
from jdepth.kernels.calls import call, result
from jdepth.kernels.compiler import cpu_features
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, at_most, loop, share, variable

_CHUNK, _BLOCK = 64, 128  # The rows and the channels that are copied at a time.


def narrow_product(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left.T @ right`. XLA shares a product among threads by its outputs, and here those are few."""
    rows, sizes = len(left), (left.shape[1], right.shape[1])
    parts = max(rows // (8 * max(*sizes, _CHUNK)), 1)
    # As many running sums as the registers hold.
    held = 8 if "+avx512f" in cpu_features() else 4
    return call(_outer_products, (held,), [left, right], result((parts, *sizes)))[0].sum(axis=0)


def _outer_products(held: int, tasks: Tasks, left: Array, right: Array, sums: Array) -> None:
    parts, *sizes = sums.shape
    # Copied as float32, with each vector's rows side by side, so that the products find them in cache.
    copies = [Array.local(_BLOCK // LANES, _CHUNK, LANES) for _ in sizes]
    for part, *blocks in tasks(parts, *((size + _BLOCK - 1) // _BLOCK for size in sizes)):
        starts = [block * _BLOCK for block in blocks]
        counts = [at_most(size - start, _BLOCK) // LANES for size, start in zip(sizes, starts, strict=True)]
        top, rows = share(left.shape[0], parts, part)
        for first in loop(rows, _CHUNK):
            chunk = at_most(rows - first, _CHUNK)
            for array, copy, start, count in zip((left, right), copies, starts, counts, strict=True):
                for row in loop(chunk):
                    for vector in loop(count):
                        copy[vector, row, 0] = array[top + first + row, start + vector * LANES]
            for k in loop(counts[0] * LANES, held):
                for vector in loop(counts[1]):
                    places = [(part, starts[0] + k + n, starts[1] + vector * LANES) for n in range(held)]
                    running = [variable(sums.get(place, first > 0)) for place in places]
                    for row in loop(chunk):
                        factor = copies[1][vector, row, 0]
                        for n, so_far in enumerate(running):
                            so_far.value += copies[0].spread((k // LANES, row, k % LANES + n)) * factor
                    for place, so_far in zip(places, running, strict=True):
                        sums[place] = so_far.value


def copy(x: jax.Array) -> jax.Array:
    """With the last two axes swapped. Both are at least `LANES` long."""
    *leading, rows, columns = x.shape
    x = x.reshape(-1, rows, columns)
    (y,) = call(_transpose, (), [x], jax.ShapeDtypeStruct((len(x), columns, rows), x.dtype))
    return y.reshape(*leading, columns, rows)


def _transpose(tasks: Tasks, x: Array, y: Array) -> None:
    """In squares. The last of a side overlaps the one before, and writes the same values again."""
    count, rows, columns = x.shape
    for matrix, block in tasks(count, (columns + _BLOCK - 1) // _BLOCK):
        for first in loop(rows, LANES):
            for offset in loop(at_most(columns - block * _BLOCK, _BLOCK), LANES):
                top, left = at_most(first, rows - LANES), at_most(block * _BLOCK + offset, columns - LANES)
                for n, vector in enumerate(
                    language.transposed([x[matrix, top + n, left] for n in range(LANES)])
                ):
                    y[matrix, left + n, top] = vector
