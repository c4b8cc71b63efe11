"""XLA's matrix products, in exact float32 or with bfloat16 operands in both directions."""

import functools

import jax
import jax.numpy as jnp

from jdepth.kernels import transposed
from jdepth.kernels.language import LANES

_NARROW = 128 * 256  # Up to this many weights, our own kernel sums their gradient.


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
        return of_left, transposed.narrow_product(left, dy)
    if left.dtype == jnp.bfloat16 and min(left.shape[-2:]) >= LANES and jax.__version_info__ < (0, 12):
        return of_left, product(transposed.copy(left), dy)  # These versions would fall back to float32.
    return of_left, product(left, dy, "...nk,...nm->...km")
