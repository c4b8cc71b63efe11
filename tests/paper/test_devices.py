"""Several devices and several processes against one device, through the command line."""

import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import orbax.checkpoint as ocp
import pytest

from jdepth import files
from jdepth.cli.main import main

pytestmark = pytest.mark.slow

# A random network amplifies rounding a thousandfold in a few steps. So the rate is tiny, and what is compared
# is SGD's momentum, which sums the gradients. A checkpoint follows each burst of 8 steps.
SPEC = """
from jdepth import spec

def get_config():
    config = spec.defaults()
    config.update(stages=("pretrain",), precision="float32", checkpoint_every_s=0.0)
    config.model.update(width=0.125, image_hw=(64, 64))
    config.source.update(frames=12, hold_out=False)
    config.pretrain.update(steps=10, batch_size=8, accumulation=2, optimizer="sgd", learning_rate=1e-9)
    return config
"""


def start(folder, name, devices, *options):
    (folder / "tiny.py").write_text(SPEC)
    command = [sys.executable, "-m", "jdepth.run", "--spec", folder / "tiny.py", "--workdir", folder / name]
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    return subprocess.Popen(
        [*command, *options], env=os.environ | settings, stderr=subprocess.PIPE, text=True
    )


def finish(*processes):
    try:
        return [(process.communicate(timeout=600)[1], process.returncode)[::-1] for process in processes]
    finally:
        for process in processes:
            process.kill()


def pair(folder, name, *second_options):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        options = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2", "--process-id"]
    return finish(
        start(folder, name, 1, *options, "0"), start(folder, name, 1, *options, "1", *second_options)
    )


def read(path):
    reader = ocp.PyTreeCheckpointer()
    on_host = dict.fromkeys(
        reader.metadata(path).item_metadata.tree, ocp.RestoreArgs(restore_type=np.ndarray)
    )
    return reader.restore(path, restore_args=on_host)


def assert_same(folder, name, outcomes, devices):
    assert all(status == 0 for status, _ in outcomes), outcomes
    ours, alone = (files.read_json(folder / one / "results.json")["pretrain"] for one in (name, "alone"))
    assert (ours["devices"], alone["devices"]) == (devices, 1)
    np.testing.assert_allclose(ours["curves"]["loss"], alone["curves"]["loss"], rtol=1e-4)
    found, expected = (read(folder / one / "checkpoints/pretrain/10/state") for one in (name, "alone"))
    for part, limit in (("params", 1e-6), ("batch_stats", 3e-5), ("opt_state", 0.05)):
        keys = [key for key in expected if key.startswith(part) and expected[key].ndim]
        first, second = (np.concatenate([state[key].ravel() for key in keys]) for state in (found, expected))
        assert np.linalg.norm(first - second) < limit * np.linalg.norm(second), part


@pytest.mark.usefixtures("quick_compilation")
def test_four_devices_and_then_two_processes_match_one_device(tmp_path):
    (tmp_path / "tiny.py").write_text(SPEC)
    assert main(["run", "--spec", str(tmp_path / "tiny.py"), "--workdir", str(tmp_path / "alone")]) == 0
    assert_same(tmp_path, "four", finish(start(tmp_path, "four", 4)), 4)

    shutil.copytree(tmp_path / "four/checkpoints/pretrain/8", tmp_path / "pair/checkpoints/pretrain/8")
    shutil.copy(tmp_path / "four/spec.json", tmp_path / "pair")
    outcomes = pair(tmp_path, "pair")
    assert all("Resuming pretrain at step 8" in errors for _, errors in outcomes), outcomes
    assert_same(tmp_path, "pair", outcomes, 2)


def test_processes_with_different_specs_both_stop(tmp_path):
    for status, errors in pair(tmp_path, "run", "--spec.seed=1"):
        assert (status, "different specs" in errors) == (2, True), errors
