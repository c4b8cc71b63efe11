"""Planning a sweep, its tables, and its bookkeeping. A stand-in runs here; test_specs.py has real runs."""

import csv
import os
import signal
from pathlib import Path

import pytest

from jdepth import files, spec, sweep
from jdepth.cli.main import main
from jdepth.data import diml, kitti
from jdepth.errors import UserError
from jdepth.metrics import published, summary
from jdepth.report import sweep as report
from jdepth.stages import runner, worker


def config_with(rows=(), seeds=(), **settings):
    config = spec.defaults()
    config.update(settings)
    config.sweep.update(rows=tuple(rows), seeds=seeds)
    return config


def scored(config, rmse, split="", frames=10, protocol="full"):
    rows = {
        "source": {"rmse": 9.0 + (config.model.name != "fastdepth" or config.model.image_hw[0] == 288)},
        "adapted": {"rmse": rmse},
    }
    scores = {"data": "D", "split": split, "max_depth_m": config.model.max_depth_m}
    scores["protocols"] = {protocol: {"frames": frames, "unscaled": rows, "median": rows}}
    return {"model": config.model.to_dict(), "adapt": {"stage_s": 2.0}, "evaluate": {"target": scores}}


def lines(result, table=0):
    return [" ".join(filter(None, cells)) for cells in list(report.tables(result))[table].rows]


@pytest.fixture
def trained(monkeypatch):
    """The folders that the stand-in has trained in. It diverges at a learning rate of 9."""
    folders = []

    def run(config, folder, until="finished"):
        if until != "finished":
            return {}
        if not (folder / "results.json").exists():
            if config.adapt.learning_rate == 9:
                raise UserError("adapt stopped.")
            assert "adapt" not in config.stages or Path(config.init).with_name("results.json").exists()
            folders.append(folder)
            results = scored(config, config.adapt.num_samples + config.seed) if config.init else {}
            files.write_json(folder / "results.json", results)
        return files.read_json(folder / "results.json")

    monkeypatch.setattr(runner, "run", run)
    return folders


def command(folder, *words):
    (folder / "plain.py").write_text("from jdepth.spec import defaults as get_config")
    named = ["--spec", str(folder / "plain.py"), "--workdir", str(folder / "sweep")]
    return main(["run", *named, "--spec.sweep.isolate=false", *words])


def test_rows_share_a_pretraining_unless_they_change_it():
    rows = sweep.grid(sweep.axis("model.image_hw", [(32, 32), (32, 64)]), sweep.axis("adapt.epochs", (1, 2)))
    runs = sweep.runs(config_with(rows + rows[:1], (3, 4)))
    assert [(one.config.model.image_hw[1], one.config.adapt.epochs, one.config.seed) for one in runs] == [
        (width, epochs, seed) for seed in (3, 4) for width in (32, 64) for epochs in (1, 2)
    ]
    assert len({one.place for one in runs}) == 8
    assert len({one.pretraining.place for one in runs}) == 2
    only_scored = sweep.runs(config_with(rows, (3, 4), stages=("pretrain", "evaluate")))
    assert {one.pretraining.config.seed for one in only_scored} == {3, 4}
    assert not any(one.pretraining for one in sweep.runs(config_with(rows, init="street")))


def test_each_method_in_a_row_gets_its_own_defaults():
    runs = sweep.runs(config_with(sweep.axis("adapt.method", ("auto", "adversarial"))))
    assert runs[0].config.adapt.learning_rate > 10 * runs[1].config.adapt.learning_rate


@pytest.mark.parametrize(
    ("name", "heading", "epochs", "rates"),
    [
        ("hornauer_table1", "model.name", [25, 25, 15, 15, 15, 10], [(2e-4,) * 3, (2e-5,) * 3]),
        ("hornauer_tables2_3", "model.image_hw", [10, 10, 5] * 2, [(1e-5,) * 3, (1e-4, 1e-5, 1e-4)]),
    ],
)
def test_the_tables_have_the_papers_settings(name, heading, epochs, rates):
    runs = sweep.runs(spec.load(Path(name)))
    assert (len(runs), len({one.pretraining.place for one in runs})) == (60, 2)
    assert sweep.columns(runs) == [heading, "adapt.method", "adapt.num_samples"]
    papers = [one.config.adapt for one in runs[:12] if one.config.adapt.method == "adversarial"]
    assert [(one.num_samples, one.epochs) for one in papers] == list(
        zip((100, 500, 1000) * 2, epochs, strict=True)
    )
    assert [(x.learning_rate, x.latent_learning_rate, x.depth_learning_rate) for x in papers[::3]] == rates
    ours, usual = runs[9].config.adapt, spec.resolve(spec.defaults()).adapt
    assert {key for key in usual if ours[key] != usual[key]} <= {
        *(
            "optimizer",
            "latent_learning_rate",
            "depth_learning_rate",
        )  # Only the adversarial method has these.
    }


def test_means_deviations_and_pooling_by_hand():
    runs = sweep.runs(config_with(sweep.axis("target.condition", ("fog", "rain")), (0, 1), init="street"))
    figures = zip((1.0, 5.0, 3.0, 5.0), (10, 30, 10, 30), strict=True)
    outcomes = {one.place: scored(one.config, x, frames=n) for one, (x, n) in zip(runs, figures, strict=True)}
    result = summary.of(runs, outcomes, ["target.condition"], isolated=True)
    assert lines(result) == [
        "fog source 2 10 9.000",
        "fog adapted 2 10 2.000 ± 1.414",
        "rain source 2 30 9.000",
        "rain adapted 2 30 5.000",
        "pooled source 2 40 9.000",
        "pooled adapted 2 40 4.250 ± 0.354",
    ]
    assert lines(result, -1)[0].startswith("any adapt 2 unavailable 2 unavailable")
    del outcomes[runs[3].place]
    assert lines(summary.of(runs, outcomes, ["target.condition"], True))[-1] == "pooled adapted 1 40 4.000"


@pytest.mark.parametrize(
    ("name", "rule", "protocol", "source", "adapted"),
    [
        ("hornauer_table1", diml.SAMPLE_SET_RULE, "paper_indoor", "0.824 0.493", "0.796 0.563"),
        ("hornauer_tables2_3", kitti.EIGEN_RULE, "paper", "8.505 0.549", "9.385 0.637"),
    ],
)
def test_published_rows_appear_only_on_the_papers_split(name, rule, protocol, source, adapted):
    runs = sweep.runs(spec.load(Path(name)))[:12]

    def table(split):
        outcomes = {one.place: scored(one.config, n / 100, split, 9, protocol) for n, one in enumerate(runs)}
        return summary.of(runs, outcomes, (), True)

    result = table(rule)
    found = lines(result)
    assert sum("published" in line for line in found) == 8
    assert f"source (published) {source}" in found[1]
    assert "adversarial 500 adapted 1 9 0.010" in found[4]
    assert f"adversarial 500 adapted (published) {adapted}" in found[5]
    assert not any("source (published)" in line for line in lines(result, 1))
    assert sum("Jetson Nano (published)" in line for line in lines(result, -1)) == 6
    other = table("whole drives")
    assert "(published)" not in report.as_text(other)
    assert any("left out" in note and "https://" in note for note in other["notes"])
    assert ("eigen_test_files" in published.advice(runs[0].config)) == (rule == kitti.EIGEN_RULE)


def test_a_sweep_resumes_grows_and_refuses_another_spec(tmp_path, trained, capsys):
    assert command(tmp_path, "--sweep", "adapt.num_samples", "10", "20", "--spec.sweep.seeds=0") == 0
    assert len(trained) == 3
    (trained[2] / "results.json").unlink()
    assert command(tmp_path, "--sweep", "adapt.num_samples", "10", "20", "--spec.sweep.seeds=0,2") == 0
    assert trained[3:] == [trained[2], trained[1].with_name("seed_2"), trained[2].with_name("seed_2")]
    assert "21.000 ± 1.414" in capsys.readouterr().out
    with (tmp_path / "sweep/table.csv").open() as file:
        row = list(csv.DictReader(file))[2]
    assert (row["adapt.num_samples"], row["rmse"], float(row["rmse_deviation"])) == ("20", "21", 2**0.5)
    assert command(tmp_path, "--spec.sweep.seeds=0", "--spec.adapt.steps=5") == 2
    assert "adapt.steps" in capsys.readouterr().err


def test_one_failure_does_not_stop_the_rest(tmp_path, trained, capsys):
    assert command(tmp_path, "--sweep", "adapt.learning_rate", "9", "0.1") == 2
    assert "1 of 2 runs failed" in capsys.readouterr().err
    assert [one["state"] for one in files.read_json(tmp_path / "sweep/results.json")["runs"]] == [
        *("failed", "finished")
    ]


def test_settings_stay_text(tmp_path, trained):
    assert command(tmp_path, "--sweep", "target.topic", "=cmd()", "../<script>") == 0
    assert all(folder.parents[2] == tmp_path / "sweep" for folder in trained)
    assert "<script>" not in (tmp_path / "sweep/report.html").read_text()
    assert ",=cmd" not in (tmp_path / "sweep/table.csv").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sweep adapt.epoch 1 2", "Did you mean adapt.epochs"),
        ("--sweep adapt.epochs=1,2", "spaces between"),
        ("--sweep adapt.epochs 1 x", "whole number"),
        ("--sweep adapt.epochs 1 0", "above zero"),
        ("--sweep adapt.epochs 1 2 --spec.adapt.epochs=3", "both set and swept"),
        ("--sweep sweep.seeds 1", "cannot set"),
        ("--spec.sweep.seeds=a,b", "sweep.seeds"),
        ("--spec.sweep.rows=1,2", "dictionary"),
        ("--spec.sweep.seeds=0 --spec.sweep.pooled=weather", "no key"),
        ("--sweep target.name streets kitti", "needs --spec.target.root"),
        ("--coordinator localhost --processes 2 --process-id 0", "HOST:PORT"),
        ("--coordinator localhost:5000 --processes 2 --process-id 2", "below that count"),
        ("--coordinator auto --spec.init=street", "Only pretraining"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(tmp_path, capsys, words, message):
    assert command(tmp_path, *words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


def test_a_worker_is_another_process_whose_errors_come_back():
    assert worker.call(os.getppid) == os.getpid()
    with pytest.raises(UserError, match="not valid JSON"):
        worker.call(files.read_json, Path(__file__))
    with pytest.raises(UserError, match="Run the command again"):
        worker.call(signal.raise_signal, signal.SIGKILL)
