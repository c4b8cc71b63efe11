"""The layers that the networks share. Arrays are [B, H, W, C].

Layers only declare their variables. `functions.initialise` draws the starting values.
"""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jdepth.kernels import winograd
from jdepth.kernels.activations import IDENTITY, Activation
from jdepth.models import convolution, per_channel
from jdepth.models.hardware import Compute

_EPSILON = 1e-5
_MOMENTUM = 0.1


def scaled(channels: int, width: float) -> int:
    return max(1, round(channels * width))


class Folded(NamedTuple):
    """Stored batch statistics as a gain for a convolution's kernel and a bias, and what follows them."""

    gain: jax.Array
    bias: jax.Array
    activation: Activation


class Conv(nn.Module):
    """With an `activation`, even the identity, it has a bias of its own."""

    features: int
    kernel_hw: tuple[int, int]
    compute: Compute
    stride: int = 1
    padding: convolution.Padding = (0, 0)
    activation: Activation | None = None

    @nn.compact
    def __call__(self, x: jax.Array, folded: Folded | None = None) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.zeros, (*self.kernel_hw, x.shape[-1], self.features))
        y = convolution.dense(
            x, kernel * folded.gain if folded else kernel, self.stride, self.padding, self.compute
        )
        # Winograd's transforms amplify rounding, so they get exact values.
        rounded = self.compute.bfloat16 and not winograd.suits(kernel.shape, self.stride)
        if folded:
            return per_channel.shifted(y, folded.bias, folded.activation, self.compute, rounded)
        if self.activation:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            return per_channel.shifted(y, bias, self.activation, self.compute, rounded)
        return y


class DepthwiseConv(nn.Module):
    size: int
    compute: Compute
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, folded: Folded | None = None) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.zeros, (self.size, self.size, 1, x.shape[-1]))
        if not folded:
            return convolution.depthwise(x, kernel, self.stride, self.compute)
        return convolution.depthwise(
            x, kernel * folded.gain, self.stride, self.compute, folded.bias, folded.activation
        )


class DoublingConv(nn.Module):
    """A 5×5 convolution after zeros are inserted to double the size, which ends at `size_hw`.

    Each pixel of a 2×2 output block meets values under only 3×3, 3×2, 2×3 or 2×2 of the taps. So four small
    convolutions of the input give the same result with a quarter of the products (Laina et al. 2016).
    """

    features: int
    size_hw: tuple[int, ...]
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, folded: Folded | None = None) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.zeros, (5, 5, x.shape[-1], self.features))
        kernel = kernel * folded.gain if folded else kernel
        y = interleave(
            *(
                convolution.dense(
                    x,
                    jax.lax.slice(kernel, (row, column, 0, 0), kernel.shape, (2, 2, 1, 1)),
                    1,
                    (1 - row, 1),
                    self.compute,
                    (1 - column, 1),
                )
                for row in (0, 1)
                for column in (0, 1)
            )
        )
        y = y[:, : self.size_hw[0], : self.size_hw[1]]
        return per_channel.shifted(y, folded.bias, folded.activation, self.compute, False) if folded else y


class BatchNorm(nn.Module):
    """Batch normalisation of a convolution's output, with PyTorch's constants, and then an activation.

    Flax's own layer makes several more passes over the activations, which is what limits speed on a CPU.
    Here they are one multiply-add, and stored statistics are folded into the kernel.
    """

    features: int
    activation: Activation = IDENTITY

    @nn.compact
    def __call__(self, conv: Conv | DepthwiseConv | DoublingConv, x: jax.Array, train: bool) -> jax.Array:
        """`train` normalises by the batch and moves the running statistics."""
        shape = (self.features,)
        scale, bias = (self.param(name, nn.initializers.zeros, shape) for name in ("scale", "bias"))
        running_mean, running_var = (
            self.variable("batch_stats", name, jnp.zeros, shape) for name in ("mean", "var")
        )
        if not train:
            gain = scale * jax.lax.rsqrt(running_var.value + _EPSILON)
            return conv(x, Folded(gain, bias - running_mean.value * gain, self.activation))
        y = conv(x)
        mean, var = per_channel.statistics(y, conv.compute)
        count = y.size // self.features
        running_mean.value += _MOMENTUM * (mean - running_mean.value)
        running_var.value += _MOMENTUM * (var * (count / max(count - 1, 1)) - running_var.value)
        gain = scale * jax.lax.rsqrt(var + _EPSILON)
        rounded = conv.compute.bfloat16 and isinstance(conv, DepthwiseConv)  # A pointwise product follows.
        return per_channel.affine(y, gain, bias - mean * gain, self.activation, conv.compute, rounded)


def dropout_gains(x: jax.Array, key: jax.Array | None, rate: float) -> jax.Array:
    """[B, C]: zero for the channels that are dropped. Without a key, none are."""
    shape = (len(x), x.shape[-1])
    if key is None:
        return jnp.ones(shape, x.dtype)
    # Without the barrier XLA's CPU back end draws the same random numbers again at every pixel.
    return jax.lax.optimization_barrier(
        jax.random.bernoulli(key, 1 - rate, shape).astype(x.dtype) / (1 - rate)
    )


def instance_norm(x: jax.Array, gains: jax.Array, compute: Compute) -> jax.Array:
    """Of `x` times `gains`, [B, C]. One or two pixels are not normalised: only a sign would survive."""
    if x.shape[1] * x.shape[2] <= 2:
        return x * gains[:, None, None]
    mean, var = per_channel.statistics(x, compute, per_image=True)
    gains *= jax.lax.rsqrt(jnp.square(gains) * var + _EPSILON)
    return per_channel.affine(x, gains, -mean * gains, IDENTITY, compute, rounded=False)


# Changes of layout are jitted so that export finds them by name.
@jax.jit
def interleave(*parts: jax.Array) -> jax.Array:
    """Four maps as the pixels of 2×2 blocks, in row-major order."""
    batch, height, width, channels = parts[0].shape
    rows = [jnp.concatenate(pair, axis=-1) for pair in (parts[:2], parts[2:])]
    return jnp.stack(rows, axis=2).reshape(batch, 2 * height, 2 * width, channels)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
@functools.partial(jax.jit, static_argnums=1)
def upsample(x: jax.Array, size_hw: tuple[int, ...]) -> jax.Array:
    """Doubles by repetition, and drops the last row or column where the encoder halved an odd size."""
    return jnp.repeat(jnp.repeat(x, 2, axis=1), 2, axis=2)[:, : size_hw[0], : size_hw[1]]


def _upsample_backward(size_hw: tuple[int, ...], _: None, dy: jax.Array) -> tuple[jax.Array]:
    """XLA's CPU back end adds four slices several times faster than it reduces two axes."""
    dy = jnp.pad(dy, ((0, 0), *((0, size % 2) for size in size_hw), (0, 0)))
    parts = [jax.lax.slice(dy, (0, i, j, 0), dy.shape, (1, 2, 2, 1)) for i in (0, 1) for j in (0, 1)]
    return (functools.reduce(jnp.add, parts),)


upsample.defvjp(lambda x, size_hw: (upsample(x, size_hw), None), _upsample_backward)
