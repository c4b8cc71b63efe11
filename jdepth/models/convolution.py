"""Dense and depthwise convolution: XLA's own on an accelerator, and faster forms of them on a CPU.

Arrays are [B, H, W, C]. Kernels are [rows, columns, inputs, outputs], with one input if depthwise.
"""

import itertools

import jax
import jax.numpy as jnp
from jax import lax

from jdepth.kernels import depthwise as stencil
from jdepth.kernels import patches, winograd
from jdepth.kernels.activations import IDENTITY, Activation
from jdepth.kernels.language import LANES
from jdepth.kernels.matmul import matmul
from jdepth.models.hardware import Compute

Padding = tuple[int, int]  # Zeros before and after.


def dense(
    x: jax.Array,
    kernel: jax.Array,
    stride: int,
    padding: Padding,
    compute: Compute,
    across: Padding | None = None,
) -> jax.Array:
    """`padding` is for both axes, unless the columns have their own in `across`."""
    rows, columns, inputs, outputs = kernel.shape
    paddings = (padding, across or padding)
    if compute.native:
        return _native(x, kernel, stride, paddings, compute.bfloat16)
    if (rows, columns, paddings) == (1, 1, ((0, 0),) * 2):
        return _pointwise(x[:, ::stride, ::stride] if stride > 1 else x, kernel[0, 0], compute.bfloat16)
    # On a small map, transforming the kernel costs more than the products that it saves.
    if winograd.suits(kernel.shape, stride) and x.size // inputs >= 2 * inputs:
        return winograd.convolve(x, kernel, stride, paddings, compute.bfloat16)
    if outputs == 1 and stride == 1:
        # Multiplying first and shifting afterwards moves one value per tap, not one per channel.
        taps = jnp.pad(
            _pointwise(x, kernel.reshape(-1, inputs).T, compute.bfloat16), ((0, 0), *paddings, (0, 0))
        )
        height, width = taps.shape[1] - rows + 1, taps.shape[2] - columns + 1
        shifts = enumerate(itertools.product(range(rows), range(columns)))
        return jnp.asarray(
            sum(taps[:, i : i + height, j : j + width, tap : tap + 1] for tap, (i, j) in shifts)
        )
    return patches.convolve(x, kernel, stride, paddings, compute.bfloat16)


def depthwise(
    x: jax.Array,
    kernel: jax.Array,
    stride: int,
    compute: Compute,
    bias: jax.Array | None = None,
    activation: Activation = IDENTITY,
) -> jax.Array:
    """Square, odd kernels with symmetric padding. Memory limits its speed, so it multiplies in float32."""
    size, channels = len(kernel), x.shape[-1]
    if compute.native:
        y = _native(x, kernel, stride, ((size // 2, size // 2),) * 2, bfloat16=False)
        return activation(y if bias is None else y + bias)
    arrays = [x, kernel.reshape(size, size, channels), jnp.zeros(channels, x.dtype) if bias is None else bias]
    if spare := -channels % LANES:
        arrays = [jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, spare)]) for array in arrays]
    y = stencil.convolve(*arrays, stride, activation, compute.bfloat16 and activation != IDENTITY)
    return y[..., :channels] if spare else y


def _native(
    x: jax.Array, kernel: jax.Array, stride: int, paddings: tuple[Padding, ...], bfloat16: bool
) -> jax.Array:
    dtype = jnp.bfloat16 if bfloat16 else jnp.float32
    return lax.conv_general_dilated(
        x.astype(dtype),
        kernel.astype(dtype),
        (stride, stride),
        paddings,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
        precision=None if bfloat16 else "highest",
    ).astype(jnp.float32)


def _pointwise(x: jax.Array, weights: jax.Array, bfloat16: bool) -> jax.Array:
    return matmul(x.reshape(-1, x.shape[-1]), weights, bfloat16).reshape(*x.shape[:-1], -1)
