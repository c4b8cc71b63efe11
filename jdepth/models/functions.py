"""The networks as the plain functions and arrays that steps work with."""

import dataclasses
import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from jdepth.errors import UserError
from jdepth.models.discriminators import INITIAL_DEVIATION, DepthDiscriminator, LatentDiscriminator
from jdepth.models.fastdepth import FastDepth
from jdepth.models.hardware import Compute
from jdepth.models.network import PIXELS, DepthNetwork
from jdepth.models.resnet_upproj import ResNetUpProj
from jdepth.runtime.model_folder import Card, Model

Tree = Any

ARCHITECTURES: dict[str, type[DepthNetwork]] = {"fastdepth": FastDepth, "resnet_upproj": ResNetUpProj}


def build(card: Card, compute: Compute) -> DepthNetwork:
    if card.architecture not in ARCHITECTURES or card.pixels not in PIXELS:
        raise UserError(
            f"The model's architecture, {card.architecture!r} on {card.pixels!r} pixels, is unknown here. "
            "Upgrade jdepth."
        )
    return ARCHITECTURES[card.architecture](card.width, card.max_depth_m, compute, card.output, card.pixels)


def variables_of(model: Model) -> Tree:
    """The model's weights on the device, once they are known to fit its description."""
    expected = variable_shapes(build(model.card, Compute()), (1, 32, 32, 3))
    if {name: array.shape for name, array in model.weights.items()} != expected:
        raise UserError("The model's weights do not fit its model.json. Copy the model folder again.")
    return to_variables(model.weights)


@functools.cache  # Every predictor asks, and tracing takes a tenth of a second.
def variable_shapes(module: nn.Module, *input_shapes: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    module = module.clone(compute=Compute(native=True))  # The quickest to trace; nothing is computed.
    variables = jax.eval_shape(lambda: module.init(jax.random.key(0), *map(jnp.zeros, input_shapes)))
    return {name: leaf.shape for name, leaf in traverse_util.flatten_dict(variables, sep="/").items()}


def initialise(module: nn.Module, seed: int, *input_shapes: tuple[int, ...], deviation: float = 0.0) -> Tree:
    """Fresh variables. Kernels are normal, with He's deviation unless one is given.

    They are drawn with NumPy: compiling JAX's generator for every layer takes over ten seconds on a CPU.
    """
    rng, special = np.random.default_rng(seed), getattr(module, "initial_values", {})

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.endswith("/kernel"):
            return rng.standard_normal(shape, np.float32) * (
                deviation or math.sqrt(2 / math.prod(shape[:-1]))
            )
        return np.full(shape, special.get(name, name.endswith(("/scale", "/var"))), np.float32)

    return to_variables(
        {name: draw(name, shape) for name, shape in variable_shapes(module, *input_shapes).items()}
    )


def to_weights(variables: Tree) -> dict[str, np.ndarray]:
    return {name: np.asarray(leaf) for name, leaf in traverse_util.flatten_dict(variables, sep="/").items()}


def to_variables(weights: dict[str, np.ndarray]) -> Tree:
    return traverse_util.unflatten_dict(jax.device_put(weights), sep="/")


def train_depth(
    network: DepthNetwork, moving: bool, params: Tree, batch_stats: Tree, image: jax.Array
) -> tuple[jax.Array, Tree]:
    """Depth, and the running statistics afterwards. If `moving`, the batch's own statistics apply."""
    variables = {"params": params, "batch_stats": batch_stats}
    depth, moved = network.apply(variables, image, moving, mutable="batch_stats")
    return depth, moved["batch_stats"]


@dataclasses.dataclass(frozen=True)
class Adversaries:
    """A depth network whose neck adapts, and the two discriminators that judge it.

    Attributes:
        batch_statistics: Whose statistics follow the target: "frozen" (none), "adapted" (the neck's), or
            "all", as in the authors' released code.
    """

    network: DepthNetwork
    latent_discriminator: LatentDiscriminator
    depth_discriminator: DepthDiscriminator
    batch_statistics: str = "frozen"
    dropout: bool = True

    def start(self, source: Tree, image_hw: tuple[int, int], seed: int) -> tuple[Tree, Tree]:
        """The parameters that learn and the batch statistics that move."""
        image_shape = (1, *image_hw, 3)
        latent = jax.eval_shape(self.encode, source, jax.ShapeDtypeStruct(image_shape, jnp.float32))
        neck = self.network.neck_layers
        fresh = functools.partial(initialise, deviation=INITIAL_DEVIATION)
        params = {
            "encoder": {name: source["params"][name] for name in neck},
            "latent": fresh(self.latent_discriminator, seed, latent.shape)["params"],
            "depth": fresh(self.depth_discriminator, seed + 1, image_shape, image_shape[:3])["params"],
        }
        moving = {"frozen": (), "adapted": neck, "all": source["batch_stats"]}[self.batch_statistics]
        return params, {name: source["batch_stats"][name] for name in moving}

    @staticmethod
    def adapted(source: Tree, encoder: Tree, batch_stats: Tree) -> Tree:
        return {"params": source["params"] | encoder, "batch_stats": source["batch_stats"] | batch_stats}

    def encode(self, source: Tree, image: jax.Array) -> Any:
        return self.network.apply(source, image, method=lambda net, image: net.neck(net.trunk(image)))

    def generate(
        self, encoder: Tree, batch_stats: Tree, source: Tree, image: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], tuple[Any, Tree]]:
        everywhere = self.batch_statistics == "all"

        def run(net: DepthNetwork) -> Tree:
            features = net.trunk(image, everywhere)
            latent = net.neck(features, self.batch_statistics != "frozen")
            return net.decode(latent, features, everywhere), latent, features

        variables = self.adapted(source, encoder, batch_stats)
        (depth, latent, features), moved = self.network.apply(variables, method=run, mutable="batch_stats")
        # Unless its statistics move, the trunk is the source's own and need not run again.
        anchor = (
            self.encode(source, image) if everywhere else self.network.apply(source, features, method="neck")
        )
        return (depth, latent), (anchor, {name: moved["batch_stats"][name] for name in batch_stats})

    def score_latent(self, params: Tree, key: jax.Array, latent: jax.Array) -> jax.Array:
        return self._score(self.latent_discriminator, params, key, latent)

    def score_depth(self, params: Tree, key: jax.Array, image: jax.Array, depth: jax.Array) -> jax.Array:
        return self._score(self.depth_discriminator, params, key, image, depth)

    def _score(self, discriminator: nn.Module, params: Tree, key: jax.Array, *inputs: jax.Array) -> Any:
        return discriminator.apply({"params": params}, *inputs, rngs={"dropout": key} if self.dropout else {})
