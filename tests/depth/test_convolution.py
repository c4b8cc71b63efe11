"""The CPU kernels against XLA's own convolution, values and both gradients."""

import jax
import numpy as np
import pytest
from jax import lax

from jdepth.kernels.activations import IDENTITY, RELU, RELU6
from jdepth.models import convolution
from jdepth.models.hardware import Compute


def reference(x, kernel, stride, padding):
    groups = x.shape[-1] // kernel.shape[2]
    axes = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, (padding,) * 2, None, None, axes, groups, 1, "highest"
    )


def assert_same(ours, theirs, x_shape, kernel_shape, tolerance):
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(shape, np.float32) for shape in (x_shape, kernel_shape))
    cotangent = rng.standard_normal(jax.eval_shape(theirs, x, kernel).shape, np.float32)

    def everything(function):
        def run(x, kernel):
            y, pullback = jax.vjp(function, x, kernel)
            return y, *pullback(cotangent)

        return jax.jit(run)(x, kernel)

    for found, expected in zip(everything(ours), everything(theirs), strict=True):
        assert found.shape == expected.shape
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("compute", "tolerance"),
    [(Compute(), 1e-5), (Compute(bfloat16=True), 2e-2), (Compute(native=True), 1e-5)],
)
@pytest.mark.parametrize(
    ("x_shape", "kernel_shape", "stride", "padding"),
    [
        pytest.param((2, 9, 12, 3), (3, 3, 3, 5), 2, (1, 1), id="stem"),
        pytest.param((2, 5, 6, 7), (1, 1, 7, 4), 1, (0, 0), id="pointwise"),
        pytest.param((2, 33, 41, 48), (1, 1, 48, 144), 1, (0, 0), id="pointwise, summed in parts"),
        pytest.param((1, 5, 7, 150), (1, 1, 150, 16), 1, (0, 0), id="pointwise, transposed"),
        pytest.param((2, 7, 8, 16), (1, 1, 16, 16), 2, (0, 0), id="shortcut"),
        pytest.param((2, 12, 24, 16), (4, 4, 16, 32), 2, (1, 1), id="winograd"),
        pytest.param((1, 13, 19, 32), (4, 4, 32, 16), 2, (1, 1), id="winograd with part tiles"),
        pytest.param((2, 9, 8, 16), (3, 3, 16, 16), 1, (1, 1), id="winograd at stride 1"),
        pytest.param((2, 9, 8, 16), (2, 3, 16, 16), 1, (0, 1), id="winograd on an oblong kernel"),
        pytest.param((1, 9, 10, 16), (3, 3, 16, 16), 2, (1, 1), id="patches"),
        pytest.param((2, 4, 6, 8), (4, 4, 8, 1), 1, (2, 1), id="one output"),
        pytest.param((2, 6, 9, 4), (4, 7, 4, 3), 1, (0, 0), id="latent"),
    ],
)
def test_dense(x_shape, kernel_shape, stride, padding, compute, tolerance):
    assert_same(
        lambda x, kernel: convolution.dense(x, kernel, stride, padding, compute),
        lambda x, kernel: reference(x, kernel, stride, padding),
        x_shape,
        kernel_shape,
        tolerance,
    )


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "shape", "activation"),
    [
        (3, 1, (2, 6, 7, 5), IDENTITY),
        (3, 1, (1, 17, 70, 144), RELU6),
        (3, 2, (2, 18, 37, 16), RELU6),
        (3, 2, (1, 1, 1, 16), RELU6),
        (5, 1, (2, 2, 9, 16), RELU),
        (5, 1, (3, 33, 65, 32), RELU),
    ],
)
def test_depthwise_with_its_bias_and_activation(size, stride, shape, activation, native):
    """The bias is passed as one more row of the kernel."""

    def ours(x, weights):
        return convolution.depthwise(x, weights[:-1], stride, Compute(native), weights[-1, 0, 0], activation)

    def theirs(x, weights):
        y = reference(x, weights[:-1], stride, (size // 2,) * 2) + weights[-1, 0, 0]
        return {IDENTITY: y, RELU: y.clip(0), RELU6: y.clip(0, 6)}[activation]

    assert_same(ours, theirs, shape, (size + 1, size, 1, shape[-1]), 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_any_shape(seed):
    rng = np.random.default_rng(seed)
    size, stride = [(3, 1), (4, 2), (5, 2)][seed % 3]
    shape, padding = (
        (*rng.integers((1, 5, 5), (4, 30, 30)), 16),
        tuple(rng.integers(size // 2 + 1, size=2).tolist()),
    )
    assert_same(
        lambda x, kernel: convolution.dense(x, kernel, stride, padding, Compute()),
        lambda x, kernel: reference(x, kernel, stride, padding),
        shape,
        (size, size, 16, 16),
        1e-5,
    )
