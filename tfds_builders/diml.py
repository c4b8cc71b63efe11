"""The indoor sample set of DIML/CVL RGB-D as a TFDS data set."""

from jdepth.data import diml
from jdepth.tfds_builders.indoor import IndoorBuilder


class JdepthDiml(IndoorBuilder):
    """Kinect v2 colour and filled depth of rooms, from DIML/CVL RGB-D (Kim et al. 2018).

    The frames come with no calibration, so `intrinsics` has the vertical angle of NYU Depth v2.
    """

    HOMEPAGE = "https://dimlrgbd.github.io/"

    _split = staticmethod(diml.split)
    _read = staticmethod(diml.read)
