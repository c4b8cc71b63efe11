"""The fused per-channel kernels, and the machinery that builds and calls all kernels."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from llvmlite import binding

from jdepth.errors import UserError
from jdepth.kernels import channelwise, compiler, depthwise, handler, matmul
from jdepth.kernels.activations import IDENTITY, LEAKY, RELU, RELU6, Activation
from jdepth.models import hardware, layers, per_channel
from jdepth.models.hardware import Compute

FORMULAS = {RELU6: lambda x: x.clip(0, 6), LEAKY: lambda x: jnp.maximum(x, 0.2 * x)}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(ours, theirs, *arrays):
    def everything(function):
        y, pullback = jax.vjp(function, *arrays)
        return y, *pullback(normal(*y.shape)[::-1])

    for found, expected in zip(*jax.jit(lambda: (everything(ours), everything(theirs)))(), strict=True):
        assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("activation", FORMULAS)
def test_batch_normalisation_and_bias(activation):
    def ours(x, scale):
        mean, variance = per_channel.statistics(x, Compute())
        gain = scale / jnp.sqrt(variance)
        y = per_channel.affine(x, gain, -mean * gain, activation, Compute(), rounded=False)
        return per_channel.shifted(y, scale, activation, Compute(), rounded=False)

    def theirs(x, scale):
        y = FORMULAS[activation](scale * (x - x.mean((0, 1, 2))) / x.std((0, 1, 2)))
        return FORMULAS[activation](y + scale)

    assert_same(ours, theirs, 1 + normal(3, 31, 29, 32), 3 * normal(32))


def test_instance_norm_takes_dropout_into_account():
    gains = np.float32(normal(2, 16) > 0) * 2

    def theirs(x):
        return jax.nn.standardize(x * gains[:, None, None], axis=(1, 2), epsilon=1e-5)

    assert_same(lambda x: layers.instance_norm(x, gains, Compute()), theirs, 1 + normal(2, 5, 7, 16))


def test_rounding_is_that_of_bfloat16_and_nan_survives():
    x = np.concatenate([normal(1, 64, 16), np.float32(1 + np.arange(16) / 256).reshape(1, 1, 16)], axis=1)
    x[0, 0, :3] = np.nan, np.inf, -np.inf
    ones, zeros = np.ones((1, 16), np.float32), np.zeros((1, 16), np.float32)
    rounded = channelwise.affine(x, ones, zeros, IDENTITY, True)
    np.testing.assert_array_equal(rounded, x.astype(jnp.bfloat16).astype(np.float32))
    np.testing.assert_array_equal(channelwise.shifted(x, zeros, RELU6, False)[0, 0, :3], [np.nan, 6, 0])


def test_a_tall_product_sums_every_row_once():
    """So many rows that there are more parts than rows in a part."""
    left, dy = np.ones((400_000, 16), np.float32), np.float32(np.arange(400_000 * 16).reshape(-1, 16) % 7)
    found = jax.jit(matmul.gradients)(left, np.ones((16, 16), np.float32), dy)[1]
    np.testing.assert_array_equal(found, np.tile(dy.sum(axis=0, dtype=np.float64), (16, 1)))


def test_calls_from_many_threads_give_the_same_bits():
    arrays = normal(4, 40, 40, 32), normal(5, 5, 32), normal(32)
    slopes = jax.jit(jax.grad(lambda *arrays: depthwise.convolve(*arrays, 1, RELU, False).sum(), (0, 1, 2)))
    first = jax.device_get(slopes(*arrays))
    with ThreadPoolExecutor(4) as pool:
        for again in pool.map(lambda _: jax.device_get(slopes(*arrays)), range(100)):
            assert all(map(np.array_equal, again, first))


def test_the_kernels_can_be_turned_off(monkeypatch):
    assert hardware.choose().native == (jax.default_backend() != "cpu")
    monkeypatch.setenv("JDEPTH_KERNELS", "xla")
    assert hardware.choose().native


def test_a_jax_that_refuses_the_kernels_gives_the_remedy(monkeypatch):
    jax.devices()
    monkeypatch.setattr(handler, "version", lambda: 999)
    with pytest.raises(UserError, match="JDEPTH_KERNELS=xla"):
        channelwise.shifted(normal(1, 1, 16), normal(1, 16), Activation(0.123), False)


def doubling(name):
    def kernel(tasks, x, y):
        for (row,) in tasks(x.shape[0]):
            y[row, 0] = x[row, 0] * 2

    return handler.emit(name, kernel, [(2, "float32")], [(2, "bfloat16")])


def test_damaged_machine_code_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("JDEPTH_CACHE", str(tmp_path))
    assert compiler.load("first", lambda: doubling("first"))
    (path,) = (tmp_path / "kernels").iterdir()
    damaged = path.with_name(path.name.replace("first", "second"))
    damaged.write_bytes(path.read_bytes()[:-9])
    assert compiler.load("second", lambda: doubling("second"))
    assert b"second" in damaged.read_bytes()


@pytest.mark.parametrize(
    ("triple", "processor", "instruction"),
    [("aarch64-linux-gnu", "cortex-a78ae", "fadd"), ("x86_64-linux-gnu", "haswell", "vaddps")],
)
def test_it_compiles_for_other_processors(triple, processor, instruction):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(processor)
    assert instruction in machine.emit_assembly(binding.parse_assembly(str(doubling("portable"))))


@pytest.mark.skipif(not shutil.which("c++"), reason="It takes a C++ compiler to read the header.")
def test_the_layout_is_that_of_the_installed_header():
    lines = [
        f"static_assert(offsetof(XLA_FFI_{structure}, {field}) == {8 * word});"
        for structure, fields in handler.LAYOUT.items()
        for field, word in fields.items()
    ]
    source = "\n".join(['#include "xla/ffi/api/c_api.h"', "static_assert(XLA_FFI_API_MAJOR == 0);", *lines])
    command = ["c++", "-std=c++17", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-x", "c++", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr
