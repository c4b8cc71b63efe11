"""Times jdepth's training steps alone, on frames that are in memory. `benchmarks.peers.steps` is its peer."""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np

from benchmarks.table import report


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("job", choices=("adversarial", "pretrain", "thesis", "fusion"))
    parser.add_argument("model")
    parser.add_argument("width", type=float)
    parser.add_argument("image_hw", type=int, nargs=2)
    parser.add_argument("batch", type=int)
    parser.add_argument("precision")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--root", help="for the peer: of Virtual KITTI")
    parser.add_argument("--style", choices=("plain", "channels-last", "compiled"), help="for the peer")
    options = parser.parse_args()
    options.image_hw = tuple(options.image_hw)
    return options


def median_s(work: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def frames(options: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Images and their depth. Time does not depend on what they show."""
    rng, shape = np.random.default_rng(0), (options.batch, *options.image_hw)
    return rng.integers(256, size=(*shape, 3), dtype=np.uint8), rng.uniform(2, 80, shape).astype(np.float32)


def returns(depth: np.ndarray) -> np.ndarray:
    """What a LiDAR would leave of a depth map."""
    sparse = np.zeros_like(depth)
    sparse[..., len(depth[0]) // 3 :: 2, ::2] = depth[..., len(depth[0]) // 3 :: 2, ::2]
    return sparse


def adversarial(options: argparse.Namespace) -> float:
    import jax

    from jdepth import spec
    from jdepth.models import functions, hardware
    from jdepth.stages.adversarial import assemble
    from jdepth.steps.burst import make_burst
    from jdepth.training import compiling, loop

    config = spec.defaults()
    config.adapt.update(method="adversarial", batch_size=options.batch)
    network = functions.ARCHITECTURES[options.model](
        options.width, compute=hardware.choose(options.precision)
    )
    variables = functions.initialise(network, 0, (1, 32, 32, 3))
    step, state, fixed = assemble(spec.resolve(config).adapt, network, options.image_hw, variables, seed=0)
    image, depth = frames(options)
    batch = {"source_image": image, "source_depth": depth, "source_valid": depth > 0, "target_image": ~image}
    batches = jax.device_put({name: np.stack([array] * loop.BURST_STEPS) for name, array in batch.items()})
    burst = compiling.lean(
        make_burst(step, loop.MAX_SKIPPED_IN_A_ROW), state, fixed, batches, 0, in_turn=True
    )

    def work() -> None:
        nonlocal state
        state, _ = burst(state, fixed, batches, loop.BURST_STEPS)
        if int(state.skipped):
            raise RuntimeError("Some steps were not finite, so their time means nothing.")

    return median_s(work, options.rounds) / loop.BURST_STEPS


def tuning(options: argparse.Namespace) -> float:
    """All that one group's tuning does, with fusion's check on withheld returns."""
    from benchmarks.footage import widened
    from jdepth.distill_settings import Settings
    from jdepth.distillation.readings import Reading
    from jdepth.distillation.tuning import Tuner
    from jdepth.inference import Predictor

    model, (image, depth) = widened(options.width, options.image_hw), frames(options)
    rows, columns = np.nonzero(returns(depth)[0])
    points = np.column_stack([columns, rows, depth[0, rows, columns]]).astype(np.float32)
    reading = Reading(image[0], model.card.camera.resized(*options.image_hw), points, None)
    tuner = Tuner(model, Predictor(model), Settings(method=options.job))
    tuner.warm_up()
    return median_s(lambda: tuner.tune([reading]), options.rounds)


if __name__ == "__main__":
    chosen = parse(__doc__)
    report(steady_s=(adversarial if chosen.job == "adversarial" else tuning)(chosen))
