"""ResNet-50 (He et al. 2016, in torchvision's layout) with five up-projections (Laina et al. 2016)."""

from typing import ClassVar

import flax.linen as nn
import jax

from jdepth.kernels.activations import IDENTITY, RELU, Activation
from jdepth.models import layers
from jdepth.models.hardware import Compute
from jdepth.models.network import DepthNetwork, Features, Head

_STAGE_BLOCKS = (3, 4, 6, 3)
_FIRST_ADAPTED_BLOCK = sum(_STAGE_BLOCKS[:-1])
_DECODER_WIDTHS = (512, 256, 128, 64, 32)
_RESIDUAL_SCALE = 0.2  # At 1, each of the sixteen blocks would double the variance at the start.

# Each block's stage, from 0, and its place there.
BLOCKS = tuple((stage, place) for stage, count in enumerate(_STAGE_BLOCKS) for place in range(count))


class ConvNorm(nn.Module):
    features: int
    size: int
    compute: Compute
    stride: int = 1
    activation: Activation = IDENTITY

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        padding = (self.size // 2, self.size // 2)
        conv = layers.Conv(self.features, (self.size,) * 2, self.compute, self.stride, padding, name="conv")
        return layers.BatchNorm(self.features, self.activation, name="norm")(conv, x, train)


class Bottleneck(nn.Module):
    features: int
    stride: int
    projects: bool
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = ConvNorm(self.features, 1, self.compute, 1, RELU, name="narrow")(x, train)
        y = ConvNorm(self.features, 3, self.compute, self.stride, RELU, name="spatial")(y, train)
        y = ConvNorm(4 * self.features, 1, self.compute, name="widen")(y, train)
        if self.projects:
            x = ConvNorm(4 * self.features, 1, self.compute, self.stride, name="shortcut")(x, train)
        return nn.relu(x + y)


class DoublingNorm(nn.Module):
    features: int
    compute: Compute
    activation: Activation = IDENTITY

    @nn.compact
    def __call__(self, x: jax.Array, size_hw: tuple[int, ...], train: bool) -> jax.Array:
        conv = layers.DoublingConv(self.features, size_hw, self.compute, name="conv")
        return layers.BatchNorm(self.features, self.activation, name="norm")(conv, x, train)


class UpProjection(nn.Module):
    features: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, size_hw: tuple[int, ...], train: bool) -> jax.Array:
        y = DoublingNorm(self.features, self.compute, RELU, name="up")(x, size_hw, train)
        y = ConvNorm(self.features, 3, self.compute, name="spatial")(y, train)
        return nn.relu(y + DoublingNorm(self.features, self.compute, name="shortcut")(x, size_hw, train))


class ResNetUpProj(DepthNetwork):
    pixels: str = "imagenet"

    neck_layers: ClassVar[tuple[str, ...]] = (
        *(f"encoder_{block}" for block in range(_FIRST_ADAPTED_BLOCK, len(BLOCKS))),
        "bridge",
    )

    @property
    def initial_values(self) -> dict[str, float]:
        scales = (f"params/encoder_{block}/widen/norm/scale" for block in range(len(BLOCKS)))
        return super().initial_values | dict.fromkeys(scales, _RESIDUAL_SCALE)

    def setup(self) -> None:
        self.stem = ConvNorm(layers.scaled(64, self.width), 7, self.compute, 2, RELU)
        self.encoder = [
            Bottleneck(
                layers.scaled(64 << stage, self.width),
                2 if stage and not place else 1,
                not place,
                self.compute,
            )
            for stage, place in BLOCKS
        ]
        self.bridge = layers.Conv(layers.scaled(1024, self.width), (1, 1), self.compute, activation=IDENTITY)
        self.decoder = [
            UpProjection(layers.scaled(full, self.width), self.compute) for full in _DECODER_WIDTHS
        ]
        self.head = Head(self.compute)

    def trunk(self, image: jax.Array, train: bool = False) -> Features:
        x = nn.max_pool(self.stem(self.normalised(image), train), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block in self.encoder[:_FIRST_ADAPTED_BLOCK]:
            x = block(x, train)
        return Features(x, {}, image.shape[1:3])

    def neck(self, features: Features, train: bool = False) -> jax.Array:
        x = features.deepest
        for block in self.encoder[_FIRST_ADAPTED_BLOCK:]:
            x = block(x, train)
        return self.bridge(x)

    def decode(self, latent: jax.Array, features: Features, train: bool = False) -> jax.Array:
        x = latent
        for stage, divisor in zip(self.decoder, (16, 8, 4, 2, 1), strict=True):
            x = stage(x, features.size_hw(divisor), train)
        return self.metres(self.head(x, train))[..., 0]
