"""FastDepth (Wofk et al. 2019): a MobileNet encoder and a light decoder with additive skips."""

from typing import ClassVar

import flax.linen as nn
import jax

from jdepth.kernels.activations import RELU, RELU6, Activation
from jdepth.models import layers
from jdepth.models.hardware import Compute
from jdepth.models.network import DepthNetwork, Features, Head

_ENCODER_WIDTHS = (32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024)
_HALVING_BLOCKS = (2, 4, 6, 12)
_FIRST_ADAPTED_BLOCK = 10
_DECODER_WIDTHS = (512, 256, 128, 64, 32)
_SKIP_BLOCKS = (None, 5, 3, 1, None)  # What each decoder stage adds after upsampling.


class Stem(nn.Module):
    features: int
    compute: Compute

    @nn.compact
    def __call__(self, image: jax.Array, train: bool) -> jax.Array:
        conv = layers.Conv(self.features, (3, 3), self.compute, 2, (1, 1), name="conv")
        return layers.BatchNorm(self.features, RELU6, name="norm")(conv, image, train)


class Separable(nn.Module):
    features: int
    size: int
    stride: int
    activation: Activation
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        depthwise = layers.DepthwiseConv(self.size, self.compute, self.stride, name="depthwise")
        x = layers.BatchNorm(x.shape[-1], self.activation, name="depthwise_norm")(depthwise, x, train)
        pointwise = layers.Conv(self.features, (1, 1), self.compute, name="pointwise")
        return layers.BatchNorm(self.features, self.activation, name="pointwise_norm")(pointwise, x, train)


class FastDepth(DepthNetwork):
    neck_layers: ClassVar[tuple[str, ...]] = tuple(f"encoder_{n}" for n in range(_FIRST_ADAPTED_BLOCK, 14))

    def setup(self) -> None:
        widths = [layers.scaled(channels, self.width) for channels in _ENCODER_WIDTHS]
        self.encoder = [Stem(widths[0], self.compute)] + [
            Separable(widths[block], 3, 2 if block in _HALVING_BLOCKS else 1, RELU6, self.compute)
            for block in range(1, len(widths))
        ]
        self.decoder = [
            Separable(layers.scaled(channels, self.width), 5, 1, RELU, self.compute)
            for channels in _DECODER_WIDTHS
        ]
        self.head = Head(self.compute)

    def trunk(self, image: jax.Array, train: bool = False) -> Features:
        x, skips = self.normalised(image), {}
        for block in range(_FIRST_ADAPTED_BLOCK):
            x = self.encoder[block](x, train)
            if block in _SKIP_BLOCKS:
                skips[block] = x
        return Features(x, skips, image.shape[1:3])

    def neck(self, features: Features, train: bool = False) -> jax.Array:
        x = features.deepest
        for block in self.encoder[_FIRST_ADAPTED_BLOCK:]:
            x = block(x, train)
        return x

    def decode(self, latent: jax.Array, features: Features, train: bool = False) -> jax.Array:
        x = latent
        for stage, skip, divisor in zip(self.decoder[:-1], _SKIP_BLOCKS, (16, 8, 4, 2), strict=False):
            x = layers.upsample(stage(x, train), features.size_hw(divisor))
            if skip is not None:
                x = x + features.skips[skip]
        # The 1×1 head commutes with the last upsampling, so it runs first, on a quarter of the pixels.
        x = self.head(self.decoder[-1](x, train), train)
        return layers.upsample(self.metres(x), features.image_hw)[..., 0]
