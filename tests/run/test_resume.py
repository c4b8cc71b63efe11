import resource
import struct

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jdepth import losses
from jdepth.errors import UserError
from jdepth.steps.state import TrainState
from jdepth.steps.supervised import make_supervised_step
from jdepth.training import loop
from jdepth.training.checkpoints import Checkpoints

OPTIMIZER = optax.adam(0.05)
STEP = make_supervised_step(
    lambda gain, stats, image: (gain["g"] * image[..., 0], stats), OPTIMIZER, losses.masked_l1
)


def train(folder, steps, poisoned=(), ballast=None):
    """Learns the gain of depth = 3 × red. A poisoned step has NaN in its image."""

    def batches(start):
        for step in range(start, steps):
            image = np.random.default_rng(step).random((2, 4, 4, 3), np.float32)
            depth = 3 * image[..., 0]
            yield {
                "image": image + np.float32(np.nan if step in poisoned else 0),
                "depth": depth,
                "valid": depth > 0,
            }

    state = TrainState.create({"g": jnp.ones(())}, {"ballast": ballast}, OPTIMIZER.init)
    return loop.train(loop.Job("pretrain", steps, folder, 0.0), STEP, state, None, batches)


def test_a_step_that_is_not_finite_is_skipped_and_counted(tmp_path):
    state, result = train(tmp_path, 80, poisoned={3, 4, 40})
    assert result["skipped_steps"] == 3
    assert float(state.params["g"]) == pytest.approx(3, abs=0.2)


def test_a_run_of_them_stops_at_the_last_good_checkpoint(tmp_path):
    with pytest.raises(UserError, match=r"10 steps in a row after step 13 .*checkpoints/pretrain/13"):
        train(tmp_path / "broken", 32, poisoned=range(13, 32))
    resumed, clean = (train(tmp_path / name, 32)[0] for name in ("broken", "clean"))
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(state)) for state in (resumed, clean)))


def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(tmp_path, caplog):
    whole, _ = train(tmp_path, 24)
    for path in (tmp_path / "checkpoints" / "pretrain" / "24" / "state").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:10])
    again, result = train(tmp_path, 24)
    assert "is damaged" in caplog.text
    assert again.params["g"] == whole.params["g"]
    assert len(result["curves"]["loss"]) == 24


def test_a_flipped_bit_in_a_checkpoint_is_noticed(tmp_path):
    """Random bytes do not compress, so they lie in the file as they are. Orbax alone accepts the change."""
    values = np.random.default_rng(0).integers(256, size=4000, dtype=np.uint8)
    start, checkpoints = TrainState.create({"g": values}, {}, lambda _: ()), Checkpoints(tmp_path)
    for step in (1, 2):
        checkpoints.save(start.replace(step=np.int32(step)), {})
    part = values[2000:2020].tobytes()
    for path in filter(lambda path: path.is_file(), (tmp_path / "2").rglob("*")):
        path.write_bytes(path.read_bytes().replace(part, bytes([part[0] ^ 1]) + part[1:]))
    state, _ = checkpoints.restore(start)
    assert state.step == 1
    np.testing.assert_equal(np.asarray(state.params["g"]), values)


def test_only_old_checkpoints_are_deleted(tmp_path):
    folder = tmp_path / "checkpoints" / "pretrain"
    for name in ("8.keep", "12.orbax-checkpoint-tmp"):
        (folder / name).mkdir(parents=True)
    (folder / ".DS_Store").touch()
    train(tmp_path, 24)
    assert sorted(path.name for path in folder.iterdir()) == [".DS_Store", "16", "24", "8.keep"]


@pytest.mark.parametrize(("file_bytes", "place"), [(200, "tensorboard"), (50_000, "checkpoints")])
def test_a_full_disk_is_named_and_costs_no_checkpoint(tmp_path, file_bytes, place):
    ballast = np.random.default_rng(0).random(50_000, np.float32)
    train(tmp_path, 8, ballast=ballast)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=rf"File too large.*{place}/pretrain"):  # noqa: PT012
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, limits[1]))
            train(tmp_path, 16, ballast=ballast)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed, clean = (train(folder, 16, ballast=ballast)[0] for folder in (tmp_path, tmp_path / "clean"))
    assert resumed.params["g"] == clean.params["g"]


def test_tensorboard_gets_every_finite_value(tmp_path):
    _, result = train(tmp_path, 8, poisoned={3})
    from tensorboardX.proto.event_pb2 import Event

    (path,) = (tmp_path / "tensorboard" / "pretrain").glob("*tfevents*")
    content, found = path.read_bytes(), {}
    while content:  # A TFRecord: the length and its checksum, then the record and its checksum.
        (length,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        found.update((event.step, value.simple_value) for value in event.summary.value if value.tag == "loss")
    assert found == pytest.approx(dict(result["curves"]["loss"]), rel=1e-5)
    assert list(found) == [1, 2, 3, 5, 6, 7, 8]
