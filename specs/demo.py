"""Pretrains a small model on clear simulated streets and adapts it, without labels, to a drive in fog.

make demo

It downloads nothing, so there is no teacher: the depth comes from the camera's motion and its height.
"""

from ml_collections import ConfigDict

from jdepth import spec


def get_config() -> ConfigDict:
    config = spec.defaults()
    config.model.update(width=0.5, image_hw=(64, 192))
    config.source.update(condition="day", frames=800, test_frames=40)
    config.target.update(condition="fog", drive=True, frames=200, test_frames=40)
    config.pretrain.update(steps=1600, learning_rate=3e-2, augmentation="colour")
    config.adapt.update(teacher="", learning_rate=2e-3)
    return config
