"""The step that fits a network to LiDAR at test time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from jdepth import losses
from jdepth.steps.state import Batch, Metrics, Step, TrainState, Tree, advance, all_finite, descend
from jdepth.steps.supervised import PixelLoss

# From the tuned parameters, the variables that stay fixed, and images to depth.
DepthFn = Callable[[Tree, Tree, jax.Array], jax.Array]


def make_distill_step(depth_fn: DepthFn, optimizer: optax.GradientTransformation, loss: PixelLoss) -> Step:
    """Returns a jitted step on batches of `image`, `depth` and `valid`. Batch statistics never move.

    Returns come as a map with a mask, so their number changes no shape and nothing is compiled again.
    """

    def step(state: TrainState, frozen: Tree, batch: Batch) -> tuple[TrainState, Metrics]:
        def loss_fn(params: Tree) -> jax.Array:
            return loss(depth_fn(params, frozen, batch["image"]), batch["depth"], batch["valid"])

        value, gradients = jax.value_and_grad(loss_fn)(state.params)
        finite = all_finite(value, gradients)
        params, opt_state = descend(optimizer, state.params, state.opt_state, gradients, finite)
        return advance(state, params, state.batch_stats, opt_state, finite), {"loss": value}

    return jax.jit(step, donate_argnames="state")


def median_scaled_l1(predicted: jax.Array, measured: jax.Array, valid: jax.Array) -> jax.Array:
    """The thesis's L1 loss, after scaling each image by a ratio of medians that passes no gradient."""

    def medians(depth: jax.Array) -> jax.Array:
        return jnp.nanmedian(jnp.where(valid, depth, jnp.nan).reshape(len(depth), -1), axis=1)

    scale = medians(measured) / medians(jax.lax.stop_gradient(predicted))
    return losses.masked_l1(
        predicted * jnp.where(jnp.isfinite(scale), scale, 1)[:, None, None], measured, valid
    )
