"""The state that every step carries, and what all steps do with it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax

Tree = Any
Batch = dict[str, jax.Array]
Metrics = dict[str, jax.Array]
Carry = TypeVar("Carry")


@flax.struct.dataclass
class TrainState:
    """Everything that changes in training. Batches and random keys follow from `step` alone."""

    params: Tree
    batch_stats: Tree
    opt_state: Tree
    step: jax.Array
    skipped: jax.Array
    skipped_in_a_row: jax.Array

    @classmethod
    def create(cls, params: Tree, batch_stats: Tree, start_optimizer: Callable[[Tree], Tree]) -> "TrainState":
        """Copies its arguments, because steps donate the state."""
        opt_state = jax.jit(start_optimizer)(params)  # Without jit, every shape would be compiled alone.
        state = cls(params, batch_stats, opt_state, *np.zeros(3, np.int32))
        return jax.device_put(jax.tree.map(np.array, state))


# Takes the state, the arrays that stay fixed, and a batch.
Step = Callable[[TrainState, Tree, Batch], tuple[TrainState, Metrics]]


def all_finite(*trees: Tree) -> jax.Array:
    # A sum is finite only if its terms are, and XLA's CPU back end sums much faster than it tests.
    return jnp.isfinite(jnp.stack([leaf.sum(dtype=jnp.float32) for leaf in jax.tree.leaves(trees)])).all()


def descend(
    optimizer: optax.GradientTransformation, params: Tree, opt_state: Tree, gradients: Tree, finite: jax.Array
) -> tuple[Tree, Tree]:
    """One update if `finite`, and otherwise none."""

    def update(_: jax.Array, old: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
        updates, opt_state = optimizer.update(gradients, old[1], old[0])
        return optax.apply_updates(old[0], updates), opt_state

    # A loop works in place, where choosing between new and old values would hold both.
    return jax.lax.fori_loop(0, finite.astype(jnp.int32), update, (params, opt_state))


def advance(
    state: TrainState, params: Tree, batch_stats: Tree, opt_state: Tree, finite: jax.Array
) -> TrainState:
    """Counts a step. Unless it was `finite`, it counts as skipped and the statistics stay."""
    return TrainState(
        params,
        jax.tree.map(functools.partial(jax.lax.select, finite), batch_stats, state.batch_stats),
        opt_state,
        step=state.step + 1,
        skipped=state.skipped + ~finite,
        skipped_in_a_row=jnp.where(finite, 0, state.skipped_in_a_row + 1),
    )


def accumulate(
    function: Callable[[Carry, Batch, jax.Array], tuple[Carry, Tree]], carry: Carry, batch: Batch, parts: int
) -> tuple[Carry, Tree]:
    """Averages `function(carry, part, index)` over equal parts of a batch, one part at a time."""
    if parts == 1:
        return function(carry, batch, jnp.int32(0))

    def add_part(
        running: tuple[Carry, Tree], numbered: tuple[Batch, jax.Array]
    ) -> tuple[tuple[Carry, Tree], None]:
        carry, value = function(running[0], *numbered)
        return (carry, jax.tree.map(lambda total, term: total + term / parts, running[1], value)), None

    # Dealt out in turn, so that on several devices each part has frames on all of them.
    split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), batch)
    _, shapes = jax.eval_shape(function, carry, jax.tree.map(lambda x: x[0], split), jnp.int32(0))
    zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
    return jax.lax.scan(add_part, (carry, zeros), (split, jnp.arange(parts)))[0]
