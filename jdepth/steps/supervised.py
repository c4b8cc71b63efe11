"""The step that fits a network to depth labels."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from jdepth.steps.state import (
    Batch,
    Metrics,
    Step,
    TrainState,
    Tree,
    accumulate,
    advance,
    all_finite,
    descend,
)

# From parameters, batch statistics and images to metres and the new batch statistics.
TrainingFn = Callable[[Tree, Tree, jax.Array], tuple[jax.Array, Tree]]
# From predicted depth, labels and their mask to a mean over the valid pixels.
PixelLoss = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def make_supervised_step(
    depth_fn: TrainingFn,
    optimizer: optax.GradientTransformation,
    pixel_loss: PixelLoss,
    accumulation: int = 1,
) -> Step:
    """Returns a jitted step on batches of `image`, `depth` and `valid`. It has no fixed arrays."""

    def step(state: TrainState, fixed: None, batch: Batch) -> tuple[TrainState, Metrics]:
        valid_per_part = jnp.maximum(batch["valid"].sum(), 1) / accumulation

        def loss_fn(params: Tree, batch_stats: Tree, part: Batch) -> tuple[jax.Array, Tree]:
            depth, batch_stats = depth_fn(params, batch_stats, part["image"])
            share = part["valid"].sum() / valid_per_part  # Every pixel of the batch then counts the same.
            return share * pixel_loss(depth, part["depth"], part["valid"]), batch_stats

        def differentiate(batch_stats: Tree, part: Batch, _: jax.Array) -> tuple[Tree, Tree]:
            (loss, batch_stats), gradients = jax.value_and_grad(loss_fn, has_aux=True)(
                state.params, batch_stats, part
            )
            return batch_stats, (loss, gradients)

        batch_stats, (loss, gradients) = accumulate(differentiate, state.batch_stats, batch, accumulation)
        finite = all_finite(loss, gradients, batch_stats)
        params, opt_state = descend(optimizer, state.params, state.opt_state, gradients, finite)
        return advance(state, params, batch_stats, opt_state, finite), {"loss": loss}

    return jax.jit(step, donate_argnames="state")
