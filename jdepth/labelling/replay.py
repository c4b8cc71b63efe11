"""Source frames to train on beside the target's, so that the model does not forget other scenes."""

from collections.abc import Sequence

from jdepth.data import parallel
from jdepth.data.streets.simulator import Streets
from jdepth.geometry import lidar
from jdepth.labelling.evidence import Mount
from jdepth.pipeline import batches
from jdepth.pipeline.dataset import Dataset, spread
from jdepth.pipeline.spool import Spool
from jdepth.runtime.model_folder import Card
from jdepth.types import Camera, Sample, Samples

_STREET_HEIGHTS_M = (0.1, 10.0)
_SEED = 2  # A spec's streets have 0 here, and those that it scores have 1.


def frames(
    card: Card, source: Dataset, camera: Camera, mount: Mount | None, count: int, seed: int
) -> Sequence[Sample]:
    """At the network's size, with depth as a map.

    The simulator renders them through the user's own camera. Frames from other cameras would teach the
    model to distrust the horizon and the ground, which are a mounted camera's best cues.
    """
    samples: Samples
    if source.identity["name"] == "streets":
        low, high = _STREET_HEIGHTS_M
        height_m, dip_rad = mount if mount and low < mount.height_m < high else (None, 0.0)
        samples = Streets(
            count,
            (seed, _SEED),
            source.identity["condition"],
            size_hw=card.image_hw,
            camera=camera,
            camera_height_m=height_m,
            camera_dip_rad=dip_rad,
        )
    else:
        samples = source.labelled(card.assumed_camera)

    def read(index: int) -> Sample:
        sample = batches.framed(samples[index], card)
        return Sample(sample.name, sample.image, sample.camera, lidar.depth_map(sample))

    return Spool(parallel.in_order(read, spread(len(samples), count)))
