"""NYU Depth v2 as a TFDS data set."""

from jdepth.data import nyu
from jdepth.tfds_builders.indoor import IndoorBuilder


class JdepthNyu(IndoorBuilder):
    """Kinect colour and depth of rooms, from NYU Depth v2 (Silberman et al. 2012)."""

    HOMEPAGE = "https://cs.nyu.edu/~silberman/datasets/nyu_depth_v2.html"

    _split = staticmethod(nyu.split)
    _read = staticmethod(nyu.read)
