"""XLA's matrix products, in exact float32 or with bfloat16 operands in both directions."""

import functools

import jax
import jax.numpy as jnp

from jdepth.kernels.calls import call, result
from jdepth.kernels.compiler import cpu_features
from jdepth.kernels.handler import Tasks
from jdepth.kernels.language import LANES, Array, at_most, loop, variable

_NARROW = 128 * 256  # Up to this many weights, our own kernel sums their gradient.
_CHUNK, _BLOCK = 64, 128  # The rows and the channels that it copies at a time.


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(left: jax.Array, right: jax.Array, bfloat16: bool) -> jax.Array:
    """Automatic differentiation would leave the cotangent in float32, and the backward products with it."""
    return _forward(left, right, bfloat16)[0]


def _forward(left: jax.Array, right: jax.Array, bfloat16: bool) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    operands = tuple(operand.astype(jnp.bfloat16 if bfloat16 else jnp.float32) for operand in (left, right))
    return product(*operands), operands


matmul.defvjp(_forward, lambda _, operands, dy: gradients(*operands, dy.astype(operands[0].dtype)))


def product(left: jax.Array, right: jax.Array, formula: str = "...nk,...km->...nm") -> jax.Array:
    # Without `preferred_element_type` XLA's CPU back end misses its fast bfloat16 kernel.
    return jnp.einsum(formula, left, right, preferred_element_type=jnp.float32)


def gradients(left: jax.Array, right: jax.Array, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    of_left = product(dy, right, "...nm,...km->...nk")
    if right.ndim == 2 and right.size <= _NARROW and not any(size % LANES for size in right.shape):
        return of_left, _summed_outer_products(left, dy)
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
    length = (left.shape[0] + parts - 1) // parts
    # Copied as float32, with each vector's rows side by side, so that the products find them in cache.
    copies = [Array.local(_BLOCK // LANES, _CHUNK, LANES) for _ in sizes]
    for part, *blocks in tasks(parts, *((size + _BLOCK - 1) // _BLOCK for size in sizes)):
        starts = [block * _BLOCK for block in blocks]
        counts = [at_most(size - start, _BLOCK) // LANES for size, start in zip(sizes, starts, strict=True)]
        rows = at_most(left.shape[0] - part * length, length)
        for first in loop(rows, _CHUNK):
            chunk = at_most(rows - first, _CHUNK)
            for array, copy, start, count in zip((left, right), copies, starts, counts, strict=True):
                for row in loop(chunk):
                    for vector in loop(count):
                        copy[vector, row, 0] = array[part * length + first + row, start + vector * LANES]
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
