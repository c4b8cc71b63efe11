"""The two discriminators of Hornauer et al. 2021. Both score 1 for the source domain and 0 for the target.

Dropout is on exactly when `apply` is given a "dropout" key.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from jdepth.kernels.activations import IDENTITY, LEAKY
from jdepth.models import layers
from jdepth.models.hardware import Compute

INITIAL_DEVIATION = 0.02
_INDOOR_KERNELS = ((3, 3),) * 3
_OUTDOOR_KERNELS = ((4, 7), (3, 5), (3, 5))

_Hidden = functools.partial(layers.Conv, activation=LEAKY)
_Score = functools.partial(layers.Conv, 1, activation=IDENTITY, name="score")


def _dropout_gains(module: nn.Module, x: jax.Array, rate: float) -> jax.Array:
    return layers.dropout_gains(x, module.make_rng("dropout") if module.has_rng("dropout") else None, rate)


class DepthDiscriminator(nn.Module):
    """PatchGAN: an image [B, H, W, 3] and its depth [B, H, W] in metres to scores [B, H // 16, W // 16]."""

    width: float = 1.0
    max_depth_m: float = 80.0
    compute: Compute = Compute()

    @nn.compact
    def __call__(self, image: jax.Array, depth: jax.Array) -> jax.Array:
        x = jnp.concatenate([image, depth[..., None] / self.max_depth_m], axis=-1) * 2 - 1
        for index, channels in enumerate((64, 128, 256, 512)):
            features = layers.scaled(channels, self.width)
            x = _Hidden(features, (4, 4), self.compute, 2, (1, 1), name=f"conv_{index}")(x)
            if index > 0:
                x = layers.instance_norm(x, _dropout_gains(self, x, 0.25), self.compute)
        return _Score((4, 4), self.compute, padding=(2, 1))(x)[..., 0]


class LatentDiscriminator(nn.Module):
    """A latent [B, h, w, C] to scores [B]. Each kernel is clipped to the map that remains.

    A wide map gets the paper's outdoor kernels, and any other its indoor ones.
    """

    width: float = 1.0
    compute: Compute = Compute()

    @nn.compact
    def __call__(self, latent: jax.Array) -> jax.Array:
        x = latent
        kernels = _OUTDOOR_KERNELS if x.shape[2] > 1.5 * x.shape[1] else _INDOOR_KERNELS
        for index, (channels, (rows, columns)) in enumerate(zip((512, 256, 128), kernels, strict=True)):
            kernel_hw = (min(rows, x.shape[1]), min(columns, x.shape[2]))
            x = _Hidden(layers.scaled(channels, self.width), kernel_hw, self.compute, name=f"conv_{index}")(x)
            if index == 1:
                x = layers.instance_norm(x, _dropout_gains(self, x, 0.6), self.compute)
            if index == 2:  # The published last norm sees one or two pixels and erases its input.
                x *= _dropout_gains(self, x, 0.6)[:, None, None]
        return _Score((1, 1), self.compute)(x.reshape(len(x), 1, 1, -1)).reshape(-1)
