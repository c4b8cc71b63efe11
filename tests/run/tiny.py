"""The smallest run. Tests share its shapes, and so its compiled steps."""

from jdepth.cli.main import main

SPEC = """
from jdepth import spec

def get_config():
    config = spec.defaults()
    config.precision = "float32"
    config.model.update(width=0.0625, image_hw=(32, 96))
    config.source.update(frames=16, test_frames=2)
    config.target.update(frames=4, test_frames=2, condition="fog")
    config.pretrain.update(steps=16, batch_size=2)
    config.adapt.update(method="adversarial", guard=False, steps=2, batch_size=2)
    config.evaluate.pictures = 1
    return config
"""


def arguments(folder, *overrides, workdir="run"):
    (folder / "tiny.py").write_text(SPEC)
    named = ["--spec", str(folder / "tiny.py"), "--workdir", str(folder / workdir)]
    return ["run", *named, *(f"--spec.{override}" for override in overrides)]


def run(folder, *overrides, workdir="run"):
    return main(arguments(folder, *overrides, workdir=workdir))
