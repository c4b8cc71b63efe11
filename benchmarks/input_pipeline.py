"""Prepares a public data set, and then reads augmented batches of it as pretraining does, with no network."""

import argparse
import dataclasses
import time

from benchmarks.table import report
from jdepth import spec
from jdepth.pipeline import catalogue
from jdepth.runtime import model_folder

BATCH_SIZE = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("root")
    parser.add_argument("--batches", type=int, default=0)
    args = parser.parse_args()
    config = spec.defaults()
    config.source.update(name=args.name, root=args.root, hold_out=False)
    dataset = catalogue.open_dataset(config.source, config.model, "source")
    dataset.prepare(True)
    if not args.batches:
        return
    from jdepth.pipeline import batches

    card = dataclasses.replace(model_folder.load("street").card, image_hw=(256, 512), framing="paper")
    shuffled = batches.shuffled(dataset.labelled(card.assumed_camera), card, "paper", BATCH_SIZE, 0)
    reader = batches.read(shuffled, args.batches + 1, 0)
    next(reader)
    start = time.perf_counter()
    count = sum(1 for _ in reader)
    report(steady_s=(time.perf_counter() - start) / count)


if __name__ == "__main__":
    main()
