"""`jdepth import`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from jdepth import files, spec
from jdepth.errors import UserError
from jdepth.runtime import model_folder

_INDOORS, _INDOOR_HW = ("nyu", "diml"), (224, 224)


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a FastDepth or ResNet-UpProj state dictionary"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--trained-on",
        required=True,
        choices=("vkitti", "kitti", *_INDOORS),
        help="the data that the weights last learnt from",
    )
    parser.add_argument(
        "--size",
        type=int,
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="of the network's input (default: from a name such as fastdepth_256x512.pt, or 224 224 indoors)",
    )
    parser.add_argument(
        "--pixels",
        choices=("symmetric", "unit", "imagenet"),
        default="",
        help="the range of the input (default: symmetric, [-1, 1], for vkitti, and otherwise unit, [0, 1])",
    )
    parser.add_argument(
        "--source-root", default="", metavar="DIR", help="Virtual KITTI or NYU, for the image-blind baseline"
    )
    args = parser.parse_args(argv)

    named = re.search(r"(\d{2,4})x(\d{2,4})", args.file.name)
    size = args.size or (named and map(int, named.groups())) or (args.trained_on in _INDOORS and _INDOOR_HW)
    if not size:
        raise UserError(f"{args.file} does not state its input size. Give --size 256 512 or --size 288 704.")
    config = spec.defaults()
    config.model.image_hw = tuple(size)
    image_hw = spec.resolve(config).model.image_hw

    with files.filling_empty(args.out, last="model.json") as folder:
        from jdepth.stages import released  # Loading JAX takes seconds, so mistakes are found before it.

        model = released.load(args.file, args.trained_on, image_hw, args.pixels, args.source_root)
        model_folder.save(model, folder)
    print(f"Model: {args.out} ({model.card.architecture}, {image_hw[0]}×{image_hw[1]})")
