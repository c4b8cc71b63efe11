"""Whole steps and the teacher's backbone against PyTorch."""

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

from jdepth import spec
from jdepth.models import dinov2, functions, hardware, torch_names
from jdepth.models.fastdepth import FastDepth
from jdepth.stages import adversarial

pytestmark = pytest.mark.slow

IMAGE_HW, WIDTH, RATE = (256, 512), 0.25, 1e-3


def network_weights(module):
    tensors = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    shapes = functions.variable_shapes(FastDepth(WIDTH), (1, 32, 32, 3))
    return torch_names.convert(tensors, torch_names.RELEASED["fastdepth"], shapes, "The reference differs")


def critic_weights(module):
    *convolutions, last = [layer for layer in module if getattr(layer, "weight", None) is not None]
    params = {}
    for name, layer in [
        *((f"conv_{index}", layer) for index, layer in enumerate(convolutions)),
        ("score", last),
    ]:
        weight = layer.weight.detach()
        if weight.ndim == 2:  # PyTorch flattens channels first.
            kernel = weight.reshape(convolutions[-1].out_channels, -1).T.reshape(1, 1, -1, 1)
        else:
            kernel = weight.permute(2, 3, 1, 0)
        params[name] = {"kernel": kernel.numpy().copy(), "bias": layer.bias.detach().numpy().copy()}
    return params


def learners(loop):
    network = traverse_util.unflatten_dict(network_weights(loop.target), sep="/")["params"]
    encoder = {name: network[name] for name in FastDepth.neck_layers}
    return {
        "encoder": encoder,
        "latent": critic_weights(loop.latent_critic),
        "depth": critic_weights(loop.depth_critic),
    }


@pytest.fixture(scope="module")
def oracle():
    """The PyTorch loop's start, its batch, and its losses and weights over some steps."""
    import torch

    from benchmarks.torch_reference import Adaptation

    torch.manual_seed(0)
    loop = Adaptation(IMAGE_HW, WIDTH, dropout=False, learning_rate=RATE)
    source, target, depth = (
        torch.rand(2, 3, *IMAGE_HW),
        torch.rand(2, 3, *IMAGE_HW) ** 2,
        torch.rand(2, 1, *IMAGE_HW),
    )
    with torch.no_grad():  # Statistics and affine terms far from the identity, so that they are tested too.
        for norm in (layer for layer in loop.source.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
            for tensor, low, high in (
                (norm.weight, 0.8, 1.2),
                (norm.bias, 0, 0.3),
                (norm.running_mean, -0.1, 0.1),
                (norm.running_var, 0.8, 1.3),
            ):
                tensor.uniform_(low, high)
        loop.source.decode_conv6[1].weight.fill_(0.05)
        loop.source.decode_conv6[1].bias.fill_(0.4)
    loop.target.load_state_dict(loop.source.state_dict())
    batch = {
        "source_image": source.permute(0, 2, 3, 1).numpy(),
        "source_depth": 80 * depth[:, 0].numpy(),
        "source_valid": np.ones((2, *IMAGE_HW), bool),
        "target_image": target.permute(0, 2, 3, 1).numpy(),
    }
    start = network_weights(loop.source), learners(loop)
    return start, batch, [(loop.step(source, depth, target), learners(loop)) for _ in range(6)]


def our_steps(oracle, compute):
    (weights, params), batch, expected = oracle
    config = spec.defaults()
    config.adapt.update(
        method="adversarial",
        batch_size=2,
        learning_rate=RATE,
        latent_learning_rate=RATE,
        depth_learning_rate=RATE,
    )
    network, variables = FastDepth(WIDTH, compute=compute), functions.to_variables(weights)
    step, state, fixed = adversarial.assemble(
        spec.resolve(config).adapt, network, IMAGE_HW, variables, 0, dropout=False
    )
    state = state.replace(params=jax.device_put(jax.tree.map(np.array, params)))
    for theirs in expected:
        state, metrics = step(state, fixed, batch)
        yield (jax.tree.map(float, metrics), jax.tree.map(np.array, state.params)), theirs


@pytest.mark.parametrize("native", [False, True])
def test_the_adversarial_step_matches_losses_and_updates(oracle, native):
    hardware.choose()
    start = traverse_util.flatten_dict(oracle[0][1])
    for _, ((metrics, params), (their_metrics, their_params)) in zip(
        range(2), our_steps(oracle, hardware.Compute(native)), strict=False
    ):
        assert metrics == pytest.approx(their_metrics, rel=1e-3, abs=1e-6)
        ours, theirs = map(traverse_util.flatten_dict, (params, their_params))
        for name in start:
            update = np.linalg.norm(theirs[name] - start[name])
            assert update > 0, name
            rounding = 1e-7 * np.linalg.norm(start[name])
            assert np.linalg.norm(ours[name] - theirs[name]) < 0.02 * update + rounding, name


def test_bfloat16_tracks_float32(oracle):
    for (metrics, _), (exact, _) in our_steps(oracle, hardware.choose("bfloat16")):
        for name, value in exact.items():  # Consistency is a small difference of two rounded latents.
            assert metrics[name] == pytest.approx(value, rel=0.25 if name == "consistency" else 0.05), name
        assert metrics != pytest.approx(exact, rel=1e-5)


def test_dinov2_matches_transformers(tmp_path):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=128, num_attention_heads=2, num_hidden_layers=8, image_size=126
    )
    model = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for tensor in model.parameters():
        tensor += 0.05 * torch.randn_like(tensor)
    image = np.random.default_rng(0).integers(0, 256, (56, 154, 3), np.uint8)
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    hidden = model(
        torch.tensor(pixels).float().permute(2, 0, 1)[None], output_hidden_states=True
    ).hidden_states
    expected = torch.cat(
        [torch.nn.functional.layer_norm(hidden[block][0, 1:], (128,)) for block in (2, 4, 6, 8)], 1
    )
    model.save_pretrained(tmp_path)
    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    found = dinov2.features(dinov2.from_hub_layout(weights, (56, 154)), image)
    np.testing.assert_allclose(found.reshape(44, -1), expected.numpy(), atol=2e-4)
