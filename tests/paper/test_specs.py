"""The paper's specs from end to end, shrunk, on files in each data set's own layout."""

import numpy as np
import pytest

from jdepth import files
from jdepth.cli.main import main
from jdepth.runtime import model_folder
from tests.depth.layouts import write_diml, write_kitti, write_nyu, write_vkitti

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

SHRUNK = (
    *("model.width=0.0625", "model.image_hw=32,96", "precision=float32", "evaluate.pictures=0"),
    *("pretrain.steps=2", "pretrain.batch_size=2", "pretrain.teacher=", "adapt.teacher="),
    *("adapt.steps=1", "adapt.batch_size=8", "adapt.num_samples=3"),
)


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_vkitti(folder / "vkitti", "2", scenes=1)
    wall = [(10, left, up) for left in np.linspace(-7, 7, 141) for up in np.linspace(-2, 2, 41)]
    return {
        "indoors": (write_nyu(folder / "nyu", "h5"), write_diml(folder / "diml")),
        "outdoors": (folder / "vkitti", write_kitti(folder / "kitti", points=wall)),
    }


def run(name, roots, folder, *more):
    settings = (*SHRUNK, f"source.root={roots[0]}", f"target.root={roots[1]}", *more)
    assert (
        main(["run", "--spec", name, "--workdir", str(folder), *(f"--spec.{one}" for one in settings)]) == 0
    )
    return files.read_json(folder / "results.json")


@pytest.mark.parametrize(
    ("name", "place", "protocol", "adapted"),
    [
        ("vkitti2kitti_256", "outdoors", "paper", "encoder_13"),
        ("vkitti2kitti_288", "outdoors", "paper", "encoder_13"),
        ("nyu2diml_fastdepth", "indoors", "paper_indoor", "encoder_13"),
        ("nyu2diml_resnet", "indoors", "paper_indoor", "bridge"),
    ],
)
def test_an_experiment(tmp_path, roots, name, place, protocol, adapted):
    results = run(name, roots[place], tmp_path)
    assert results["pretrain"]["skipped_steps"] == results["adapt"]["skipped_steps"] == 0
    assert set(results["evaluate"]["target"]["protocols"][protocol]["median"]) == {
        *("image-blind", "source", "adapted")
    }
    before, after = (model_folder.load(tmp_path / one).weights for one in ("stages/pretrain/model", "model"))
    changed = {name.split("/")[1] for name in before if not np.array_equal(before[name], after[name])}
    assert adapted in changed
    assert changed.isdisjoint(("encoder_9", "decoder_0", "head"))


@pytest.mark.parametrize(
    ("name", "place", "pretrainings"),
    [("hornauer_table1", "indoors", 2), ("hornauer_tables2_3", "outdoors", 1)],
)
def test_a_table(tmp_path, roots, name, place, pretrainings):
    settings = ("sweep.seeds=0", "sweep.isolate=false")
    result = run(name, roots[place], tmp_path / "sweep", *settings)
    assert [one["state"] for one in result["runs"]] == ["finished"] * 4
    assert len(list(tmp_path.glob("sweep/pretrained/*/*/model"))) == pretrainings
    costs = next(row for row in result["tables"][-1]["rows"] if row["method"] == "adapt")["values"]
    assert all(costs[key]["mean"] > 0 for key in ("macs", "latency_ms", "epoch_s"))
    (tmp_path / "sweep").rename(tmp_path / "moved")
    assert run(name, roots[place], tmp_path / "moved", *settings) == result  # Down to the times.
