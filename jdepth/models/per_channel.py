"""Statistics, gains and shifts per channel: plain JAX on an accelerator, and fused kernels on a CPU.

Maps are [B, H, W, C]. Vectors are [C], or [B, C] where each image has its own.
"""

import jax
import jax.numpy as jnp

from jdepth.kernels import channelwise
from jdepth.kernels.activations import Activation
from jdepth.kernels.language import LANES
from jdepth.models.hardware import Compute


def statistics(x: jax.Array, compute: Compute, per_image: bool = False) -> tuple[jax.Array, jax.Array]:
    """The mean and the variance."""
    if _fused(x, compute):
        moments = channelwise.moments(x.reshape(len(x) if per_image else 1, -1, x.shape[-1]))
        mean, square = moments if per_image else (moment.reshape(-1) for moment in moments)
    else:
        axes = (1, 2) if per_image else (0, 1, 2)
        mean, square = x.mean(axis=axes), jnp.square(x).mean(axis=axes)
    return mean, jnp.maximum(square - jnp.square(mean), 0)


def affine(
    x: jax.Array, gain: jax.Array, shift: jax.Array, activation: Activation, compute: Compute, rounded: bool
) -> jax.Array:
    """`activation(x * gain + shift)`. `rounded` says that only a bfloat16 product reads the result."""
    gain, shift = jnp.atleast_2d(gain, shift)
    if not _fused(x, compute):
        return activation(x * gain[:, None, None] + shift[:, None, None])
    groups = x.reshape(len(gain), -1, x.shape[-1])
    return channelwise.affine(groups, gain, shift, activation, rounded).reshape(x.shape)


def shifted(
    x: jax.Array, shift: jax.Array, activation: Activation, compute: Compute, rounded: bool
) -> jax.Array:
    """`activation(x + shift)`. `rounded` says that only bfloat16 products read the gradient of `x`."""
    if not _fused(x, compute):
        return activation(x + shift)
    return channelwise.shifted(x.reshape(1, -1, x.shape[-1]), shift[None], activation, rounded).reshape(
        x.shape
    )


def _fused(x: jax.Array, compute: Compute) -> bool:
    return not compute.native and x.shape[-1] % LANES == 0
