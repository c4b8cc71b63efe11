"""The steps, on networks of a few numbers whose updates can be worked by hand, and on the real ones."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jdepth import losses, spec
from jdepth.models import functions, hardware
from jdepth.models.fastdepth import FastDepth
from jdepth.stages import adversarial
from jdepth.steps.adversarial import Networks, make_adversarial_step
from jdepth.steps.burst import make_burst
from jdepth.steps.distill import masked_median
from jdepth.steps.state import TrainState
from jdepth.steps.supervised import make_supervised_step

SGD = optax.sgd(0.1, momentum=0.9)


def line(params, batch_stats, image):
    return params["gain"] * image[..., 0], batch_stats


def line_state():
    return TrainState.create({"gain": np.float32(1)}, {}, SGD.init)


def line_batch(images=(1, 2, 3, 4), valid=(True, True, True, False)):
    image = np.float32(images).reshape(-1, 1, 1, 1)
    return {"image": image, "depth": 2 * image[..., 0], "valid": np.reshape(valid, (-1, 1, 1))}


def toy_adversarial(accumulation, depth_parts=1):
    def generate(encoder, batch_stats, source, image):
        latent = encoder * image.mean(axis=(1, 2, 3))
        return (latent[:, None, None] * image[..., 0], latent), (
            source * image.mean(axis=(1, 2, 3)),
            batch_stats,
        )

    networks = Networks(
        lambda source, image: source * image.mean(axis=(1, 2, 3)),
        generate,
        lambda weight, key, latent: weight * latent,
        lambda weight, key, image, depth: weight * depth,
    )
    params = {"encoder": np.float32(1.5), "latent": np.float32(0.5), "depth": np.float32(0.25)}
    state = TrainState.create(params, {}, lambda params: jax.tree.map(SGD.init, params))
    step = make_adversarial_step(networks, dict.fromkeys(params, SGD), 0.7, accumulation, depth_parts)
    return step, state, {"source": np.float32(1), "key": jax.random.key(0)}


def toy_batch(images):
    image = np.float32(images).reshape(-1, 1, 1, 1)
    depth, valid = 2 * image[..., 0], np.ones(image.shape[:3], bool)
    return {"source_image": image, "source_depth": depth, "source_valid": valid, "target_image": image}


class StepsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_supervised_update_with_any_accumulation(self):
        for parts in (1, 2, 4):
            step = make_supervised_step(line, SGD, losses.masked_l1, parts).__wrapped__
            state, metrics = self.variant(step)(line_state(), None, line_batch())
            assert metrics["loss"] == pytest.approx(2)  # The mean of 1, 2 and 3, which is also the slope.
            assert state.params["gain"] == pytest.approx(1.2)
            assert (state.step, state.skipped) == (1, 0)

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_encoder_meets_the_updated_discriminators(self):
        step, state, fixed = toy_adversarial(1)
        state, metrics = self.variant(step.__wrapped__)(state, fixed, toy_batch([1]))
        latent = 0.5 - 0.1 * ((0.5 - 1) * 1 + 0.75 * 1.5)
        depth = 0.25 - 0.1 * ((0.5 - 1) * 2 + 0.375 * 1.5)
        slope = 2 * (1.5 * latent - 1) * latent + 2 * (1.5 * depth - 1) * depth + 0.7
        expected = {"latent": latent, "depth": depth, "encoder": 1.5 - 0.1 * slope}
        assert jax.tree.map(float, state.params) == pytest.approx(expected)
        assert metrics["latent_discriminator"] == pytest.approx((0.25 + 0.5625) / 2)
        assert metrics["consistency"] == pytest.approx(0.5)


@pytest.mark.parametrize("parts", [(2, 1), (1, 4), (2, 2)])
def test_splitting_the_batch_leaves_the_adversarial_step_unchanged(parts):
    results = [
        step(state, fixed, toy_batch([0.2, 1, 0.5, 0.9]))
        for step, state, fixed in (toy_adversarial(1), toy_adversarial(*parts))
    ]
    chex.assert_trees_all_close(*results, rtol=1e-5)


@pytest.mark.parametrize("kind", ["supervised", "adversarial"])
def test_a_step_that_is_not_finite_is_skipped_and_counted(kind):
    supervised = make_supervised_step(line, SGD, losses.masked_l1), line_state(), None
    step, state, fixed = supervised if kind == "supervised" else toy_adversarial(1)
    batch = line_batch if kind == "supervised" else toy_batch
    state, _ = step(state, fixed, batch([1, 1, 1, 1]))
    before = jax.tree.map(np.array, (state.params, state.opt_state))
    state, _ = step(state, fixed, batch([1, np.nan, 1, 1]))
    chex.assert_trees_all_equal((state.params, state.opt_state), before)
    assert (state.step, state.skipped, state.skipped_in_a_row) == (2, 1, 1)
    state, _ = step(state, fixed, batch([1, 1, 1, 1]))
    assert (state.step, state.skipped, state.skipped_in_a_row) == (3, 1, 0)


def test_a_burst_equals_its_steps_and_traces_once():
    chex.clear_trace_counter()
    step = make_supervised_step(chex.assert_max_traces(line, n=1), SGD, losses.masked_l1)
    batches = [line_batch(np.arange(4) + first) for first in range(5)]
    expected, seen = line_state(), []
    for batch in batches:
        expected, metrics = step(expected, None, batch)
        seen.append(float(metrics["loss"]))
    burst, state, found = make_burst(step, 10), line_state(), []
    for start, count in ((0, 3), (3, 2)):
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *(batches * 2)[start : start + 3])
        state, metrics = burst(state, None, stacked, count)
        found += metrics["loss"][:count].tolist()
    chex.assert_trees_all_close(state, expected)
    assert found == pytest.approx(seen)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 40])
def test_the_median_by_bits_is_numpys(count):
    rng = np.random.default_rng(count)
    depth, valid = np.float32(rng.integers(9, size=40) ** 5 / 7), rng.permutation(40) < count
    expected = np.median(depth[valid]) if count else np.nan
    np.testing.assert_allclose(jax.jit(masked_median)(depth, valid), expected, rtol=1e-7)


IMAGE_HW = (32, 64)


def real_batch(seed):
    rng = np.random.default_rng(seed)
    source, target = rng.random((2, 2, *IMAGE_HW, 3), np.float32)
    depth = 60 * source[..., 0]
    return {"source_image": source, "source_depth": depth, "source_valid": depth > 5, "target_image": target}


def changed(before, after):
    """The top-level layers in which anything differs."""
    return {
        name for name in before if not jax.tree.all(jax.tree.map(np.array_equal, before[name], after[name]))
    }


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("statistics", ["frozen", "adapted", "all"])
def test_only_four_blocks_adapt_and_nothing_retraces(statistics):
    network = FastDepth(0.125, compute=hardware.Compute(native=True))
    hardware.choose()
    variables = functions.initialise(network, 0, (1, *IMAGE_HW, 3))
    before = jax.tree.map(np.array, variables)
    config = spec.defaults()
    config.adapt.update(method="adversarial", batch_statistics=statistics, learning_rate=0.01)
    step, state, fixed = adversarial.assemble(spec.resolve(config).adapt, network, IMAGE_HW, variables, 0)
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(step.__wrapped__, n=1), donate_argnums=0)
    for seed in range(3):
        state, _ = step(state, fixed, real_batch(seed))
    after = functions.Adversaries.adapted(fixed["source"], state.params["encoder"], state.batch_stats)
    neck = {"encoder_10", "encoder_11", "encoder_12", "encoder_13"}
    assert changed(before["params"], after["params"]) == neck
    moving = {"frozen": set(), "adapted": neck, "all": set(before["batch_stats"])}[statistics]
    assert changed(before["batch_stats"], after["batch_stats"]) == moving


@pytest.mark.usefixtures("quick_compilation")
def test_fitting_with_stored_statistics_learns_and_leaves_them_alone():
    network = FastDepth(0.125, compute=hardware.choose(), output="log")
    variables, optimizer = functions.initialise(network, 0, (1, *IMAGE_HW, 3)), optax.adam(1e-3)
    chex.clear_trace_counter()

    @chex.assert_max_traces(n=1)
    def depth_fn(params, batch_stats, image):
        return functions.train_depth(network, False, params, batch_stats, image)

    step = make_supervised_step(depth_fn, optimizer, losses.masked_log_l1)
    state, batch, history = (
        TrainState.create(variables["params"], variables["batch_stats"], optimizer.init),
        real_batch(0),
        [],
    )
    batch = {
        "image": batch["source_image"],
        "depth": jnp.full((2, *IMAGE_HW), 6.0),
        "valid": batch["source_valid"],
    }
    for _ in range(100):
        state, metrics = step(state, None, batch)
        history.append(metrics["loss"])
    assert history[-1] < history[0] / 3
    chex.assert_trees_all_equal(state.batch_stats, variables["batch_stats"])
