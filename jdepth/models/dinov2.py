"""DINOv2 (Oquab et al. 2023), frozen, from weights as the Hugging Face hub stores them."""

import functools
from typing import Any

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from jdepth.kernels.matmul import matmul

PATCH = 14
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_HEAD_SIZE = 64
_TAPS = 4  # Features come from the end of each quarter of the blocks.

# Our name for each part of a block, and the hub's.
_LINEAR = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "merge": "attention.output.dense",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


class Block(nn.Module):
    bfloat16: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """[tokens, C] to the same."""
        width, product = x.shape[-1], functools.partial(matmul, bfloat16=self.bfloat16)
        dense = functools.partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: product(x, kernel))
        gains = [self.param(f"gain{n}", nn.initializers.ones, (width,)) for n in (1, 2)]
        y = nn.LayerNorm(name="norm1")(x)
        query, key, value = (
            dense(width, name=name)(y).reshape(len(x), -1, _HEAD_SIZE).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        scores = product(query / np.sqrt(_HEAD_SIZE), key.swapaxes(1, 2))
        y = product(nn.softmax(scores), value).swapaxes(0, 1).reshape(x.shape)
        x = x + gains[0] * dense(width, name="merge")(y)
        y = nn.gelu(dense(4 * width, name="widen")(nn.LayerNorm(name="norm2")(x)), approximate=False)
        return x + gains[1] * dense(width, name="narrow")(y)


def from_hub_layout(weights: dict[str, np.ndarray], image_hw: tuple[int, int]) -> Any:
    """Variables for images of one size, whose sides are multiples of `PATCH`."""

    def block(index: int) -> dict[str, np.ndarray]:
        def get(name: str) -> np.ndarray:
            return weights[f"encoder.layer.{index}.{name}"]

        params = {f"{ours}/kernel": get(f"{theirs}.weight").T for ours, theirs in _LINEAR.items()}
        params |= {f"{ours}/bias": get(f"{theirs}.bias") for ours, theirs in _LINEAR.items()}
        for n in (1, 2):
            params |= {f"norm{n}/scale": get(f"norm{n}.weight"), f"norm{n}/bias": get(f"norm{n}.bias")}
            params[f"gain{n}"] = get(f"layer_scale{n}.lambda1")
        return traverse_util.unflatten_dict(params, sep="/")

    depth = sum(name.endswith("norm1.weight") for name in weights)
    positions = weights["embeddings.position_embeddings"][0]
    side, grid_wh = round((len(positions) - 1) ** 0.5), (image_hw[1] // PATCH, image_hw[0] // PATCH)
    planes = positions[1:].T.reshape(-1, side, side)
    grid = np.stack(
        [cv2.resize(plane, grid_wh, interpolation=cv2.INTER_CUBIC).ravel() for plane in planes], 1
    )
    kernel = weights["embeddings.patch_embeddings.projection.weight"]
    return jax.device_put(
        {
            "class": weights["embeddings.cls_token"][0] + positions[:1],
            "patch": kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)),
            "position": grid + weights["embeddings.patch_embeddings.projection.bias"],
            "blocks": jax.tree.map(lambda *leaves: np.stack(leaves), *map(block, range(depth))),
        }
    )


@functools.partial(jax.jit, static_argnums=2)
def features(variables: Any, image: jax.Array, bfloat16: bool = False) -> jax.Array:
    """[H, W, 3] uint8 to [H / 14, W / 14, 4 × C]: four blocks' outputs, each standardised."""
    rows, columns = image.shape[0] // PATCH, image.shape[1] // PATCH
    pixels = (image / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    patches = pixels.reshape(rows, PATCH, columns, PATCH, 3).swapaxes(1, 2).reshape(rows * columns, -1)
    tokens = matmul(patches, variables["patch"], False) + variables["position"]

    def run(x: jax.Array, params: Any) -> tuple[Any, Any]:
        y = Block(bfloat16).apply({"params": params}, x)
        return y, y

    outputs = jax.lax.scan(run, jnp.concatenate([variables["class"], tokens]), variables["blocks"])[1]
    quarter = len(outputs) // _TAPS
    taps = jax.nn.standardize(outputs[quarter - 1 :: quarter, 1:], epsilon=1e-6)
    return taps.swapaxes(0, 1).reshape(rows, columns, -1)
