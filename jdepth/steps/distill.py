"""The steps that fit a network to LiDAR at test time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from jdepth import losses
from jdepth.steps.state import Batch, TrainState, Tree, advance, all_finite, descend
from jdepth.steps.supervised import PixelLoss

# From the variables that stay fixed and some images, to a function from the tuned parameters to depth.
# What does not depend on those parameters is computed before it returns, and so once for all the steps.
DepthFn = Callable[[Tree, jax.Array], Callable[[Tree], jax.Array]]


def make_distill_steps(
    depth_fn: DepthFn, optimizer: optax.GradientTransformation, loss: PixelLoss
) -> Callable[[TrainState, Tree, Batch, int], TrainState]:
    """Returns a jitted function that takes `count` steps on one batch of `image`, `depth` and `valid`.

    Batch statistics never move. Returns come as a map with a mask, so their number changes no shape and
    nothing is compiled again.
    """

    def steps(state: TrainState, frozen: Tree, batch: Batch, count: int) -> TrainState:
        predict = depth_fn(frozen, batch["image"])
        loss_fn = jax.value_and_grad(lambda params: loss(predict(params), batch["depth"], batch["valid"]))

        def step(_: jax.Array, state: TrainState) -> TrainState:
            value, gradients = loss_fn(state.params)
            finite = all_finite(value, gradients)
            params, opt_state = descend(optimizer, state.params, state.opt_state, gradients, finite)
            return advance(state, params, state.batch_stats, opt_state, finite)

        return jax.lax.fori_loop(0, count, step, state)

    return jax.jit(steps, donate_argnames="state")


def median_scaled_l1(predicted: jax.Array, measured: jax.Array, valid: jax.Array) -> jax.Array:
    """The thesis's L1 loss, after scaling each image by a ratio of medians that passes no gradient."""
    medians = jax.vmap(masked_median)
    scale = medians(measured, valid) / medians(jax.lax.stop_gradient(predicted), valid)
    return losses.masked_l1(
        predicted * jnp.where(jnp.isfinite(scale), scale, 1)[:, None, None], measured, valid
    )


def masked_median(depth: jax.Array, valid: jax.Array) -> jax.Array:
    """Of values that are not negative; NaN if none is valid.

    Such floats are ordered like their bits, so the two middle ones are found bit by bit. XLA's CPU back end
    is slow to sort.
    """
    bits, count = jnp.where(valid, jnp.abs(depth), jnp.nan).ravel().view(jnp.int32), valid.sum()
    ranks = jnp.stack([count - 1, count]) // 2

    def try_bit(done: jax.Array, found: jax.Array) -> jax.Array:
        trial = found | 1 << (30 - done)
        return jnp.where((bits < trial[:, None]).sum(axis=1, dtype=jnp.float32) <= ranks, trial, found)

    return jax.lax.fori_loop(0, 31, try_bit, jnp.zeros(2, jnp.int32)).view(jnp.float32).mean()
