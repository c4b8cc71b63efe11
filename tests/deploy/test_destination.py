"""Whatever befalls an export, nothing of the user's is lost and no part passes for the whole."""

import dataclasses
import errno
import os
import shutil

import pytest

from jdepth import files
from jdepth.export import destination
from jdepth.onboard.errors import RunnerError
from jdepth.onboard.export_folder import Export
from jdepth.runtime import model_folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def publish(export, out, model):
    with destination.filling(out, model.fingerprint) as stage:
        shutil.copytree(export, stage, dirs_exist_ok=True)


def test_other_files_and_another_models_export_are_never_replaced(command, model, folder, tmp_path):
    other = dataclasses.replace(model, mean_depth=2 * model.mean_depth)
    model_folder.save(other, tmp_path / "other")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/model.onnx").write_text("mine")
    before = contents(tmp_path)
    for out, reason in (
        (folder, "export of another model"),
        (tmp_path / "mine", "other files, such as model.onnx"),
        (tmp_path / "other", "other files"),
        (tmp_path / "mine/model.onnx", "is a file"),
    ):
        status, _, said = command("export", tmp_path / "other", "--out", out)
        assert (status, reason in said) == (2, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["camera.yaml", "run.py", "jdepth_runner/sources.py", "jdepth_runner/mine.py"]
)
def test_what_the_user_added_to_an_export_or_changed_in_it_is_kept(command, folder, name):
    (folder / name).write_text("mine")
    status, _, said = command("export", folder, "--out", folder)
    assert (status, name in said, (folder / name).read_text()) == (2, True, "mine")


def test_a_second_export_into_the_same_folder_is_refused(command, folder, tmp_path):
    with files.stage_inside(tmp_path / "out") as stage:
        status, _, said = command("export", folder, "--out", tmp_path / "out")
        assert (status, "Another" in said, stage.is_dir()) == (2, True, True)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_ctrl_c_or_a_full_disk_leaves_the_folder_as_it_was(command, folder, tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    for out in (folder, tmp_path / "new/export"):
        assert command("export", folder, "--out", out)[0] == (2 if isinstance(fault, OSError) else 130)
    assert (contents(tmp_path), (tmp_path / "new").exists()) == (before, False)


@pytest.mark.parametrize("again", [False, True])
def test_a_kill_between_any_two_moves_keeps_the_model_and_allows_a_rerun(
    export_of, model, folder, tmp_path, monkeypatch, again
):
    whole, out, states, replace = (
        export_of("fastdepth")[1],
        folder if again else tmp_path / "new",
        [],
        os.replace,
    )

    def noting(source, target):
        states.append(shutil.copytree(out, tmp_path / str(len(states)), copy_function=os.link))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(type(out), "replace", noting)
        publish(whole, out, model)
    assert len(states) > 15
    for state in states:
        with pytest.raises(RunnerError):
            Export(state)
        assert not again or (state / "model/weights.safetensors").exists()
    for state in states[::3]:
        publish(whole, state, model)
        assert contents(state) == contents(whole)
