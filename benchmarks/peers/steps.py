"""The adversarial step, pretraining with its input, and LiDAR tuning, in PyTorch."""

import argparse
import contextlib
import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchmarks import steps
from benchmarks.peers import loader
from benchmarks.table import report
from benchmarks.torch_reference import Adaptation, FastDepth

_TUNING_STEPS, _BATCHES_A_ROUND = 10, 4

Work = Callable[[], object]


def prepared(module: nn.Module, options: argparse.Namespace) -> Any:
    if options.style != "plain":
        module.to(memory_format=torch.channels_last)
    return torch.compile(module, dynamic=False) if options.style == "compiled" else module


def pixels(image: Any, options: argparse.Namespace) -> torch.Tensor:
    tensor = torch.as_tensor(image).permute(0, 3, 1, 2) / 255
    return tensor.contiguous() if options.style == "plain" else tensor


def precision(options: argparse.Namespace) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast("cpu", enabled=options.precision == "bfloat16")


def adversarial(options: argparse.Namespace) -> Work:
    loop = Adaptation(options.image_hw, options.width, resnet=options.model != "fastdepth")
    for name in ("source", "target", "depth_critic", "latent_critic"):
        setattr(loop, name, prepared(getattr(loop, name), options))
    image, depth = steps.frames(options)
    batch = pixels(image, options), torch.from_numpy(depth)[:, None] / 80, pixels(~image, options)
    return precision(options)(lambda: loop.step(*batch))


def pretrain(options: argparse.Namespace) -> Work:
    network = prepared(FastDepth(options.width), options)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=True)
    batches = loader.read(Path(options.root), (options.rounds + 1) * _BATCHES_A_ROUND, options.image_hw, 1)

    def work() -> None:
        for _ in range(_BATCHES_A_ROUND):
            batch = next(batches)
            with precision(options):
                predicted = network(pixels(batch["image"], options))[0][:, 0]
            errors = (predicted - batch["depth"] / 80).abs() * batch["valid"]
            optimizer.zero_grad()
            (errors.sum() / batch["valid"].sum()).backward()
            optimizer.step()

    return work


def tuning(options: argparse.Namespace) -> Work:
    """Only the steps: the thesis's on every parameter, or fusion's on the decoder's biases."""
    network = FastDepth(options.width).eval()
    for name, parameter in network.named_parameters():
        if parameter.ndim == 4:
            nn.init.kaiming_normal_(parameter)
        parameter.requires_grad_(
            options.job == "thesis" or (name.startswith("decode") and name.endswith("bias"))
        )
    start, forward = copy.deepcopy(network.state_dict()), prepared(network, options)
    image, depth = steps.frames(options)
    image, sparse = pixels(image, options), torch.from_numpy(steps.returns(depth))
    valid, measured = sparse > 0, sparse[sparse > 0]

    def work() -> None:
        network.load_state_dict(start)
        optimizer = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], 5e-4, fused=True)
        for _ in range(_TUNING_STEPS):
            with precision(options):
                predicted = forward(image)[0][:, 0][valid].float() + 0.1
            if options.job == "thesis":
                errors = predicted * (measured.median() / predicted.detach().median()) - measured
            else:
                errors = predicted.log() - measured.log()
            optimizer.zero_grad()
            errors.abs().mean().backward()
            optimizer.step()

    return work


def main() -> None:
    options = steps.parse(__doc__)
    work = {"adversarial": adversarial, "pretrain": pretrain}.get(options.job, tuning)(options)
    start = time.perf_counter()
    work()
    first_s, round_s = time.perf_counter() - start, steps.median_s(work, options.rounds)
    report(steady_s=round_s / (_BATCHES_A_ROUND if options.job == "pretrain" else 1))
    if options.style == "compiled":
        report(compile_s=first_s - round_s)


if __name__ == "__main__":
    main()
