"""An export as a PyTorch user makes it: `torch.onnx.export`, a check, and ONNX Runtime's own quantiser."""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image

from benchmarks import torch_reference


class Depth(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(image)[0]


def run(path: Path, images: list[np.ndarray]) -> np.ndarray:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return np.stack([session.run(None, {"image": image})[0] for image in images])


def quantise(folder: Path, images: list[np.ndarray]) -> None:
    from onnxruntime import quantization

    feeds = iter({"image": image} for image in images)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(folder / "model.onnx", folder / "model.int8.onnx", Reader(), **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=("FastDepth", "ResNetUpProj"))
    parser.add_argument("width", type=float)
    parser.add_argument("size_hw", type=int, nargs=2)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--frames", type=Path, help="also int8: a fifth of these measure it")
    parser.add_argument("--dynamo", action="store_true", help="the default exporter, not TorchScript's")
    args = parser.parse_args()

    model = Depth(getattr(torch_reference, args.network)(args.width)).eval().requires_grad_(False)
    for layer in model.modules():  # With equal statistics, the exporter would merge the layers' biases.
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.bias.uniform_(0.1, 0.5)
    images = list(np.random.default_rng(0).random((3, 1, 3, *args.size_hw), np.float32))
    if args.frames:
        pictures = (Image.open(path).resize(args.size_hw[::-1]) for path in sorted(args.frames.iterdir()))
        images = [np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255 for picture in pictures]
    measuring = images[::5] if args.frames else images

    args.out.mkdir(exist_ok=True)
    example, path = (torch.tensor(images[0]),), args.out / "model.onnx"
    torch.onnx.export(model, example, path, input_names=["image"], dynamo=args.dynamo, external_data=False)
    expected = np.stack([model(torch.tensor(image)).numpy() for image in measuring])
    np.testing.assert_allclose(run(path, measuring), expected, rtol=1e-3, atol=1e-4)
    if args.frames:
        quantise(args.out, [image for index, image in enumerate(images) if index % 5])
        print(np.abs(run(args.out / "model.int8.onnx", measuring) - expected).mean())


if __name__ == "__main__":
    main()
