import json
import shutil

import numpy as np
import pytest

import jdepth
from jdepth import files
from jdepth.cli.main import main
from jdepth.data.streets.simulator import Streets
from jdepth.runtime import model_folder
from tests.depth import layouts
from tests.run import tiny


def results(folder, workdir="run"):
    return json.loads((folder / workdir / "results.json").read_text())


def test_a_run_writes_its_model_scores_curves_and_report(finished):
    found = results(finished)
    for side in ("source", "target"):
        scores = found["evaluate"][side]["protocols"]["full"]
        assert list(scores["unscaled"]) == list(scores["median"]) == ["image-blind", "source", "adapted"]
    assert [step for step, _ in found["pretrain"]["curves"]["loss"]] == list(range(1, 17))
    assert "4 of the 100 frames asked for" in found["adapt"]["notes"][0]
    assert list((finished / "run" / "tensorboard" / "adapt").glob("events.*"))
    page = (finished / "run" / "report.html").read_text()
    assert f"{scores['unscaled']['adapted']['rmse']:.3f}" in page
    assert page.count("src=") == page.count('src="data:') > 10


def test_the_scores_are_those_of_the_saved_model(finished):
    predictor, errors = jdepth.load(finished / "run"), []
    streets = Streets(2, (1, 1), "fog", size_hw=(188, 622))
    for sample in (streets[0], streets[1]):
        near = sample.depth < 80
        errors.append(
            np.mean(np.abs(predictor.predict(sample.image, sample.camera) / sample.depth - 1)[near])
        )
    scores = results(finished)["evaluate"]["target"]["protocols"]["full"]["unscaled"]["adapted"]
    assert scores["abs_rel"] == pytest.approx(np.mean(errors), rel=1e-4)


def test_a_rerun_trains_nothing_again(finished, tmp_path):
    shutil.copytree(finished / "run", tmp_path / "run")
    shutil.rmtree(tmp_path / "run" / "checkpoints")
    assert tiny.run(tmp_path) == 0
    assert not (tmp_path / "run" / "checkpoints").exists()
    assert results(tmp_path)["pretrain"] == results(finished)["pretrain"]


def test_another_spec_is_refused_in_the_same_folder(finished, capsys):
    before = (finished / "run" / "results.json").read_bytes()
    assert tiny.run(finished, "seed=5") == 2
    assert "seed=0, not 5" in capsys.readouterr().err
    assert (finished / "run" / "results.json").read_bytes() == before


def test_other_initial_weights_are_refused_in_the_same_folder(finished, tmp_path, capsys):
    start = tmp_path / "start"
    shutil.copytree(finished / "run" / "model", start)
    assert tiny.run(tmp_path, f"init={start}", "stages=evaluate") == 0
    shutil.copytree(finished / "run" / "stages" / "pretrain" / "model", start, dirs_exist_ok=True)
    assert tiny.run(tmp_path, f"init={start}", "stages=evaluate") == 2
    assert "other initial weights" in capsys.readouterr().err


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "thesis.tex").write_text("mine")
    assert tiny.run(tmp_path) == 2
    assert "holds other files" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["thesis.tex"]


def test_two_runs_cannot_share_a_folder(finished, capsys):
    with files.locked(finished / "run"):
        assert tiny.run(finished) == 2
    assert "Another run" in capsys.readouterr().err


def test_target_labels_do_not_reach_adaptation(finished, tmp_path):
    """With other scans for the same images, the scores change and the weights do not."""
    weights, scores = [], []
    for name, factor in (("true", 1), ("halved", 0.5)):
        layouts.write_kitti(tmp_path / name, frames=10)
        for path in (tmp_path / name).rglob("*.bin"):
            (np.fromfile(path, "<f4") * np.float32(factor)).tofile(path)
        overrides = (f"init={finished / 'run'}", "target.name=kitti", f"target.root={tmp_path / name}")
        overrides += ("evaluate.protocols=full",)
        assert tiny.run(tmp_path, *overrides, workdir=f"{name}-run") == 0
        weights.append(model_folder.load(tmp_path / f"{name}-run").weights)
        scores.append(results(tmp_path, f"{name}-run")["evaluate"]["target"]["protocols"]["full"])
    assert scores[0] != scores[1]
    np.testing.assert_equal(*weights)


def test_evaluate_gives_a_run_s_scores(finished, capsys):
    source = finished / "run" / "stages" / "pretrain"
    assert main(["evaluate", str(finished / "run"), "streets:fog", "--beside", str(source), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["protocols"]["full"]
    assert scores["frames"] == 50
    assert list(scores["unscaled"]) == ["image-blind", "model", "beside"]
    assert scores["unscaled"]["model"] != scores["unscaled"]["beside"]


def test_evaluate_refuses_a_folder_without_depth(finished, tmp_path, capsys):
    assert main(["evaluate", str(finished / "run"), str(tmp_path)]) == 2
    assert "no depth images" in capsys.readouterr().err
