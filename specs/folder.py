"""Trains a model from scratch on your own frames with depth, and scores it on the last fifth of them.

jdepth run --spec folder --spec.source.root=rgbd --spec.source.camera=camera.yaml

Set source.depth_scale for 16-bit depth images. Indoors, set model.max_depth_m and model.image_hw too.
"""

from ml_collections import ConfigDict

from jdepth import spec


def get_config() -> ConfigDict:
    config = spec.defaults()
    config.stages = ("pretrain", "evaluate")
    config.source.name = "folder"
    config.model.width = 0.5
    config.pretrain.steps = 4000  # Epochs would be far too few for a small folder.
    return config
