"""One iteration of Hornauer et al. 2021: both discriminators learn, and then the encoder does.

`state.params` and `state.opt_state` have the keys "encoder", "latent" and "depth". The fixed arrays are
`{"source": the source model's variables, "key": the dropout key}`. A batch has `source_image`,
`source_depth`, `source_valid` and `target_image`: there is no place in it for a target label.
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jdepth import losses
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

Outputs = tuple[jax.Array, jax.Array]  # Depth and latent.
DISCRIMINATORS = ("latent", "depth")


class Networks(NamedTuple):
    """Pure functions of the models.

    Attributes:
        encode: (source variables, images) to the source encoder's latent.
        generate: (encoder parameters, batch statistics, source variables, images) to the adapted model's
            (depth, latent) and, as auxiliary output, (the source encoder's latent, new batch statistics).
        score_latent: (parameters, dropout key, latent) to scores.
        score_depth: (parameters, dropout key, images, depth) to scores.
    """

    encode: Callable[[Tree, jax.Array], jax.Array]
    generate: Callable[[Tree, Tree, Tree, jax.Array], tuple[Outputs, tuple[jax.Array, Tree]]]
    score_latent: Callable[[Tree, jax.Array, jax.Array], jax.Array]
    score_depth: Callable[[Tree, jax.Array, jax.Array, jax.Array], jax.Array]


def make_adversarial_step(
    networks: Networks,
    optimizers: Mapping[str, optax.GradientTransformation],
    consistency_weight: float,
    accumulation: int = 1,
    depth_parts: int = 1,
) -> Step:
    """Returns the jitted step. With `accumulation`, each of its halves sums over that many parts.

    The depth discriminator, which needs most of the memory, takes each of those in `depth_parts` pieces.
    """

    def score_depth(
        params: Tree, key: jax.Array, image: jax.Array, depth: jax.Array, valid: jax.Array
    ) -> jax.Array:
        # Both domains get the holes of the source labels, or a hole would give the domain away.
        return networks.score_depth(params, key, image, jnp.where(valid, depth, 0.0))

    def discriminator_gradients(
        params: Tree, key: jax.Array, source: Tree, part: Batch, target: Outputs
    ) -> Tree:
        """Each discriminator's loss and gradient."""
        latent_key, depth_key = jax.random.split(key)

        def of_joined(score: Callable[..., jax.Array], params: Tree, key: jax.Array, *pairs: Tree) -> Tree:
            joined = [jnp.concatenate(pair) for pair in pairs]
            return jax.value_and_grad(
                lambda params: losses.discriminator_loss(*jnp.split(score(params, key, *joined), 2))
            )(params)

        def of_piece(_: None, piece: Batch, index: jax.Array) -> tuple[None, Tree]:
            pairs = [(piece[f"source_{name}"], piece[f"target_{name}"]) for name in ("image", "depth")]
            piece_key, holes = jax.random.fold_in(depth_key, index), (piece["source_valid"],) * 2
            return None, of_joined(score_depth, params["depth"], piece_key, *pairs, holes)

        _, of_depth = accumulate(of_piece, None, part | {"target_depth": target[0]}, depth_parts)
        # The barrier starts the second only after the first, so that they share their memory.
        of_depth, image, latent = jax.lax.optimization_barrier((of_depth, part["source_image"], target[1]))
        latents = networks.encode(source, image), latent
        return {
            "depth": of_depth,
            "latent": of_joined(networks.score_latent, params["latent"], latent_key, latents),
        }

    def output_gradients(
        params: Tree, key: jax.Array, part: Batch, target: Outputs, anchor: jax.Array
    ) -> tuple[Outputs, Metrics]:
        """The gradient of the encoder's loss at its outputs, and that loss's terms."""
        latent_key, depth_key = jax.random.split(key)

        @jax.value_and_grad
        def of_depth(depth: jax.Array, image: jax.Array, valid: jax.Array, key: jax.Array) -> jax.Array:
            scores = score_depth(params["depth"], key, image, depth, valid)
            return losses.adversarial_loss(scores) / depth_parts

        arrays = (target[0], part["target_image"], part["source_valid"])
        pieces = [x.reshape(depth_parts, -1, *x.shape[1:]) for x in arrays]
        shares, slopes = jax.lax.map(
            lambda piece: of_depth(*piece), (*pieces, jax.random.split(depth_key, depth_parts))
        )

        @functools.partial(jax.grad, has_aux=True)
        def of_latent(latent: jax.Array) -> tuple[jax.Array, Metrics]:
            scores = networks.score_latent(params["latent"], latent_key, latent)
            terms = {
                "latent_adversarial": losses.adversarial_loss(scores),
                "depth_adversarial": shares.sum(),
                "consistency": losses.consistency_loss(latent, anchor),
            }
            return losses.encoder_loss(**terms, weight=consistency_weight), terms

        latent_slope, terms = of_latent(target[1])
        return (slopes.reshape(target[0].shape), latent_slope), terms

    def step(state: TrainState, fixed: Tree, batch: Batch) -> tuple[TrainState, Metrics]:
        first_key, second_key = jax.random.split(jax.random.fold_in(fixed["key"], state.step))
        params, opt_state = dict(state.params), dict(state.opt_state)

        def generate(
            batch_stats: Tree, part: Batch
        ) -> tuple[Outputs, Callable[..., Tree], tuple[jax.Array, Tree]]:
            def run(encoder: Tree) -> tuple[Outputs, tuple[jax.Array, Tree]]:
                return networks.generate(encoder, batch_stats, fixed["source"], part["target_image"])

            return jax.vjp(run, state.params["encoder"], has_aux=True)

        def learn(name: str, gradients: Tree, finite: jax.Array) -> None:
            params[name], opt_state[name] = descend(
                optimizers[name], params[name], opt_state[name], gradients, finite
            )

        # One pass serves both halves, unless the batch is split to save the memory that this would hold.
        shared = generate(state.batch_stats, batch) if accumulation == 1 else None

        def first_half(_: None, part: Batch, index: jax.Array) -> tuple[None, Tree]:
            target = (shared or generate(state.batch_stats, part))[0]
            key = jax.random.fold_in(first_key, index)
            return None, discriminator_gradients(state.params, key, fixed["source"], part, target)

        _, found = accumulate(first_half, None, batch, accumulation)
        finite = all_finite(found)
        metrics = {f"{name}_discriminator": found[name][0] for name in DISCRIMINATORS}
        for name in DISCRIMINATORS:
            learn(name, found[name][1], finite)

        def second_half(batch_stats: Tree, part: Batch, index: jax.Array) -> tuple[Tree, Tree]:
            target, pullback, (anchor, batch_stats) = shared or generate(batch_stats, part)
            slopes, terms = output_gradients(
                params, jax.random.fold_in(second_key, index), part, target, anchor
            )
            return batch_stats, (pullback(slopes)[0], terms)

        batch_stats, (gradients, terms) = accumulate(second_half, state.batch_stats, batch, accumulation)
        finite &= all_finite(gradients, terms, batch_stats)
        learn("encoder", gradients, finite)
        return advance(state, params, batch_stats, opt_state, finite), metrics | terms

    return jax.jit(step, donate_argnames="state")
