import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jdepth.models import functions, layers
from jdepth.models.discriminators import DepthDiscriminator, LatentDiscriminator
from jdepth.models.fastdepth import FastDepth
from jdepth.models.hardware import Compute


def parameters(module, *shapes, ending=""):
    found = functions.variable_shapes(module, *shapes).items()
    return sum(
        math.prod(shape) for name, shape in found if name.startswith("params/") and name.endswith(ending)
    )


def test_parameter_counts_are_the_published_ones():
    assert parameters(FastDepth(), (1, 224, 224, 3)) == 3_960_930
    assert parameters(FastDepth(), (1, 224, 224, 3), ending="kernel") == 3_933_088
    assert parameters(DepthDiscriminator(), (1, 256, 512, 3), (1, 256, 512)) == 2_765_761
    assert parameters(LatentDiscriminator(), (1, 8, 16, 1024)) == 17_138_817


@pytest.mark.parametrize(
    ("image_hw", "giga_macs"), [((224, 224), 0.737), ((256, 512), 1.924), ((288, 704), 2.977)]
)
def test_convolution_macs_are_the_published_ones(image_hw, giga_macs):
    network, image = FastDepth(compute=Compute(native=True)), jnp.zeros((1, *image_hw, 3))
    variables = jax.eval_shape(network.init, jax.random.key(0), image)
    macs = [
        equation.outvars[0].aval.size * math.prod(equation.invars[1].aval.shape[:3])
        for equation in jax.make_jaxpr(network.apply)(variables, image).eqns
        if equation.primitive.name == "conv_general_dilated"
    ]
    # Our head runs before the last upsampling, on a quarter of the published one's pixels.
    assert round((sum(macs) + 3 * macs[-1]) / 1e9, 3) == giga_macs


@pytest.mark.parametrize("image_hw", [(32, 32), (45, 71), (96, 320)])
def test_every_network_takes_any_size(image_hw):
    def shape_of(module, *inputs):
        return jax.eval_shape(lambda: module.init_with_output(jax.random.key(0), *inputs)[0]).shape

    image, depth = jnp.zeros((2, *image_hw, 3)), jnp.zeros((2, *image_hw))
    latent = jnp.zeros((2, *(-(-side // 32) for side in image_hw), 256))
    assert shape_of(FastDepth(0.25), image) == (2, *image_hw)
    assert shape_of(DepthDiscriminator(0.25), image, depth) == (2, image_hw[0] // 16, image_hw[1] // 16)
    assert shape_of(LatentDiscriminator(0.25), latent) == (2,)


@pytest.mark.parametrize("latent_hw", [(1, 1), (8, 16)])
def test_the_latent_score_follows_its_input_smoothly(latent_hw):
    """The released code's last norm leaves a constant, or only a sign."""
    module, shape = LatentDiscriminator(0.0625), (1, *latent_hw, 64)
    variables = functions.initialise(module, 0, shape)
    latent = np.random.default_rng(0).random(shape, np.float32)
    gradient = jax.jit(jax.grad(lambda x: module.apply(variables, x).sum()))(latent)
    assert np.linalg.norm(gradient) > 0.05


def test_dropout_removes_whole_channels_and_keeps_the_mean():
    dropped = np.asarray(layers.dropout_gains(jnp.ones((4, 3, 3, 500)), jax.random.key(0), 0.6))
    assert dropped.shape == (4, 500)
    assert np.unique(dropped).tolist() == pytest.approx([0, 2.5])
    assert dropped.mean() == pytest.approx(1, abs=0.08)
