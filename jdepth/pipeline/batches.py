"""From frames to batches, through Grain. A batch depends only on the seed and the step's number."""

import sys
from collections.abc import Iterator, Sequence

import grain
import numpy as np

from jdepth.geometry import lidar
from jdepth.geometry.framing import FRAMINGS
from jdepth.pipeline.augment import AUGMENTATIONS
from jdepth.runtime.model_folder import Card
from jdepth.types import Sample, Samples

Batch = dict[str, np.ndarray]


def framed(sample: Sample, card: Card) -> Sample:
    """A sample that has the network's size already is taken as it is."""
    return (
        sample
        if sample.image.shape[:2] == card.image_hw
        else FRAMINGS[card.framing].apply(sample, card.image_hw)
    )


def to_example(sample: Sample, card: Card) -> Batch:
    """A framed sample's arrays. Depth is in the network's unit, so a zoom of s divides it by s."""
    depth = lidar.depth_map(sample)
    valid = depth > 0
    depth = np.where(valid, np.minimum(depth, card.max_depth_m), 0) / card.metres_per_unit(sample.camera)
    return {"image": sample.image, "depth": depth.astype(np.float32), "valid": valid}


def shuffled(
    samples: Samples | Sequence[Sample],
    card: Card,
    augmentation: str,
    batch_size: int,
    seed: int,
    share: tuple[int, int] = (0, 1),
) -> grain.MapDataset:
    """Endless batches of `image` (uint8), `depth` and `valid`, in a new order every epoch.

    `share` is this process's number and the count of all. It reads only its own part of each batch.
    """
    augment, framing = AUGMENTATIONS[augmentation], FRAMINGS[card.framing]

    def prepare(sample: Sample, rng: np.random.Generator) -> Batch:
        if augment and framing.nearest and sample.image.shape[:2] != card.image_hw:
            # Straight from the whole frame, so that a zoom finds detail and a turn finds the cropped margin.
            return to_example(augment(sample, rng, framing.camera(sample.camera, card.image_hw)), card)
        sample = framed(sample, card)
        return to_example(augment(sample, rng) if augment else sample, card)

    examples = grain.MapDataset.source(samples).seed(seed).shuffle().repeat().random_map(prepare)
    size = batch_size // share[1]
    starts = grain.MapDataset.range(share[0] * size, sys.maxsize - batch_size, batch_size)

    def batch(start: int) -> Batch:
        rows = [examples[index] for index in range(start, start + size)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    return starts.map(batch)


def paired(source: grain.MapDataset, target: grain.MapDataset) -> grain.MapDataset:
    """Batches for the adversarial step. Only the target's images get through."""

    def join(step: int, batch: Batch) -> Batch:
        return {f"source_{name}": array for name, array in batch.items()} | {
            "target_image": target[step]["image"]
        }

    return source.map_with_index(join)


def read(batches: grain.MapDataset, stop: int, start: int, ahead: int = 8) -> Iterator[Batch]:
    """By default, about one burst is read ahead. Grain's own 500 in 16 threads would take gigabytes."""
    return iter(
        batches[start:stop].to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=ahead))
    )
