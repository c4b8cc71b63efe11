"""A sign of a model's error that needs no labels."""

from collections.abc import Sequence

import numpy as np

from jdepth.inference import Predictor
from jdepth.types import Sample


def wavering(predictor: Predictor, samples: Sequence[Sample]) -> float:
    """The mean relative difference between the depth of a frame and that of its mirror image."""

    def difference(sample: Sample) -> float:
        mirrored = predictor.predict_small(sample.image[:, ::-1], sample.camera)[:, ::-1]
        return np.abs(np.log(mirrored / predictor.predict_small(sample.image, sample.camera))).mean()

    return float(np.mean([difference(sample) for sample in samples]))
