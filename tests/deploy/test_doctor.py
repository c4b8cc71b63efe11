import importlib.metadata
import json
import os
import sys
import types

import psutil
import pytest

from jdepth import board
from jdepth.cli import doctor
from jdepth.cli.main import main
from jdepth.errors import UserError
from jdepth.models import hardware
from jdepth.runtime import jax_check

ORIN = ("NVIDIA Jetson Orin Nano Developer Kit", "R36 (release), REVISION: 4.3")
THOR = ("NVIDIA Jetson AGX Thor Developer Kit", "R38 (release), REVISION: 2.0")
NANO = ("NVIDIA Jetson Nano Developer Kit", "R32 (release), REVISION: 7.1")
ON_GPU = 'print(\'{"backend": "gpu", "device": "Orin"}\', flush=True)'


def plant_board(root, name, release):
    (root / "sys/firmware/devicetree/base").mkdir(parents=True)
    (root / "sys/firmware/devicetree/base/model").write_text(f"{name}\0")
    if release:
        (root / "etc").mkdir()
        (root / "etc/nv_tegra_release").write_text(f"# {release}, GCID: 1, BOARD: generic, EABI: aarch64\n")
    return root


@pytest.fixture
def examine(monkeypatch, capsys, tmp_path):
    """Runs the doctor on a board where the probe does what `script` does."""

    def run(machine, script):
        monkeypatch.setattr(doctor, "ROOT", plant_board(tmp_path, *machine))
        monkeypatch.setattr(jax_check, "PROBE", (sys.executable, "-Sc", f"import os, sys, time\n{script}"))
        monkeypatch.setitem(sys.modules, "tensorrt", types.SimpleNamespace(__version__="10.3.0"))
        try:
            status = main(["doctor", "--json"])
        except SystemExit as ending:
            status = ending.code
        return status, json.loads(capsys.readouterr().out)["findings"]

    return run


@pytest.mark.parametrize(
    ("release", "jetpack"),
    [
        ("32 7.1", "4.6"),
        ("35 4.1", "5.1"),
        ("36 3.0", "6.0"),
        ("36 4.0", "6.1"),
        ("36 4.7", "6.2"),
        ("39 2.0", "7.2"),
        ("41 1.0", ""),
    ],
)
def test_jetpack_follows_from_the_release(tmp_path, release, jetpack):
    plant_board(tmp_path, "Jetson-AGX", "R{} (release), REVISION: {}".format(*release.split()))
    assert board.identify(tmp_path).jetpack == jetpack


def test_another_arm_board_is_no_jetson(tmp_path):
    assert board.identify(plant_board(tmp_path, "Raspberry Pi 5 Model B", "")) is None


def test_a_real_gradient_is_checked_here(command):
    assert "a convolution gradient on" in (printed := command("doctor")[1])
    assert " is right" in printed


def test_a_healthy_board_is_named(examine):
    status, findings = examine(ORIN, ON_GPU)
    assert status == 0
    assert findings["Board"]["found"] == f"{ORIN[0]}, JetPack 6.2 (L4T 36.4.3)"


@pytest.mark.parametrize(
    ("machine", "script", "found", "remedy"),
    [
        (
            ORIN,
            f"{ON_GPU}; print('no kernel image', file=sys.stderr); os.kill(os.getpid(), 9)",
            "signal 9",
            "sm_87",
        ),
        (ORIN, "sys.exit('DNN library initialization failed')", "exit status 1", "cuDNN 9.8"),
        (ORIN, "sys.exit('CUDA_ERROR_OUT_OF_MEMORY')", "OUT_OF_MEMORY", "Free some memory"),
        (ORIN, ON_GPU.replace("gpu", "cpu"), "the GPU is not used", "sm_87"),
        (THOR, ON_GPU.replace("gpu", "cpu"), "the GPU is not used", "cuda13"),
        (NANO, ON_GPU.replace("gpu", "cpu"), "the GPU is not used", "copy an export folder"),
    ],
)
def test_each_fault_gets_its_remedy(examine, machine, script, found, remedy):
    status, findings = examine(machine, script)
    assert (status, found in findings["JAX"]["found"], remedy in findings["JAX"]["remedy"]) == (1, True, True)


def test_a_jetsons_gpu_build_is_tried_until_it_has_passed_once(monkeypatch, tmp_path):
    def require(script):
        jax_check.require_working.cache_clear()
        monkeypatch.setattr(jax_check, "PROBE", (sys.executable, "-Sc", f"import os, sys\n{script}"))
        jax_check.require_working(board.Board(ORIN[0], (36, 4, 3)))

    crash, plugin = f"{ON_GPU}; os.kill(os.getpid(), 9)", importlib.metadata.distribution("jaxlib")
    monkeypatch.setattr(
        importlib.metadata, "entry_points", lambda group: [types.SimpleNamespace(dist=plugin)]
    )
    monkeypatch.setenv("JDEPTH_CACHE", str(tmp_path))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    require(crash)
    monkeypatch.delenv("JAX_PLATFORMS")
    with pytest.raises(UserError, match=r"failed with signal 9\.\nPyPI's JAX has no kernels for Orin"):
        require(crash)
    require(ON_GPU)
    require(crash)


def test_a_probe_that_hangs_is_ended(examine, monkeypatch):
    monkeypatch.setattr(jax_check, "PROBE_LIMIT_S", 0.1)
    assert "did not finish" in examine(ORIN, "time.sleep(60)")[1]["JAX"]["found"]


@pytest.mark.parametrize(
    ("jetson", "own", "expected"),
    [
        (True, {}, {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.50"}),
        (True, {"XLA_CLIENT_MEM_FRACTION": ".9"}, {}),
        (False, {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, {}),
    ],
)
def test_memory_is_capped_only_where_it_is_shared_and_the_user_has_not_chosen(
    monkeypatch, jetson, own, expected
):
    hardware.choose()
    monkeypatch.setattr(os, "environ", dict(own))
    monkeypatch.setattr(board, "identify", lambda: board.Board("Orin", (36,)) if jetson else None)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=8e9, available=6e9))
    hardware.choose()
    assert os.environ == {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | own | expected
