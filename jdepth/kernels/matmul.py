"""XLA's matrix products, in exact float32 or with bfloat16 operands in both directions."""

import functools

import jax
import jax.numpy as jnp

from jdepth.kernels.calls import call, result
from jdepth.kernels.compiler import cpu_features
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, at_most, loop, share, transposed, variable

_NARROW = 128 * 256  # Up to this many weights, our own kernel sums their gradient.
_CHUNK, _BLOCK = 64, 128  # The rows and the channels that it copies at a time.


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(left: jax.Array, right: jax.Array, bfloat16: bool) -> jax.Array:
    """Automatic differentiation would leave the cotangent in float32, and the backward products with it."""
    return _forward(left, right, bfloat16)[0]


def _forward(left: jax.Array, right: jax.Array, bfloat16: bool) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    left, right = (operand.astype(jnp.bfloat16 if bfloat16 else jnp.float32) for operand in (left, right))
    return product(left, right), (left, right)


matmul.defvjp(_forward, lambda _, kept, dy: gradients(kept[0], kept[1], dy.astype(kept[0].dtype)))


def product(left: jax.Array, right: jax.Array, formula: str = "...nk,...km->...nm") -> jax.Array:
    # Without `preferred_element_type` XLA's CPU back end misses its fast bfloat16 kernel.
    precision = "highest" if left.dtype == jnp.float32 else None  # A GPU's default rounds to TF32.
    return jnp.einsum(formula, left, right, precision=precision, preferred_element_type=jnp.float32)


def gradients(left: jax.Array, right: jax.Array, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    of_left = product(dy, right, "...nm,...km->...nk")
    if right.ndim == 2 and right.size <= _NARROW and not any(size % LANES for size in right.shape):
        return of_left, _summed_outer_products(left, dy)
    if left.dtype == jnp.bfloat16 and min(left.shape[-2:]) >= LANES and jax.__version_info__ < (0, 12):
        return of_left, product(_transposed(left), dy)  # These versions would fall back to float32.
    return of_left, product(left, dy, "...nk,...nm->...km")


def _summed_outer_products(left: jax.Array, right: jax.Array) -> jax.Array:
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


def _transposed(x: jax.Array) -> jax.Array:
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
                for n, vector in enumerate(transposed([x[matrix, top + n, left] for n in range(LANES)])):
                    y[matrix, left + n, top] = vector
