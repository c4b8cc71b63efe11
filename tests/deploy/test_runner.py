"""The runner in an export folder, and `jdepth predict` on one."""

import dataclasses
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import types

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import jdepth
from jdepth.errors import UserError
from jdepth.export import frames, writing
from jdepth.geometry.lens import Lens, undistortion
from jdepth.inference import Predictor
from jdepth.models import functions
from jdepth.onboard import command as runner
from jdepth.onboard import outputs, pixels, sources
from jdepth.onboard.estimator import Estimator
from jdepth.runtime.video_output import VideoOutput
from jdepth.types import Camera
from tests.deploy.makers import CAMERA, street_images


@pytest.fixture
def run(folder, tmp_path, capsys, monkeypatch):
    """Runs the runner into `tmp_path / "out"`, and returns its exit status and standard error."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    return lambda source, *options, export=folder: (
        runner.main(export, [str(source), "--out", str(tmp_path / "out"), *options]),
        capsys.readouterr().err,
    )


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(street_images(1)[0]).save(tmp_path / "in/a.png")
    return tmp_path / "in/a.png"


@pytest.fixture
def video(tmp_path):
    """Six frames at 25 a second."""
    output = VideoOutput(tmp_path / "in.mp4")
    for index, image in enumerate(street_images(6)):
        output.add(index, image, index / 25)
    output.close()
    return tmp_path / "in.mp4"


def decoded(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def manifest(tmp_path):
    return json.loads((tmp_path / "out/prediction.json").read_text())


def frame_names(tmp_path):
    lines = (tmp_path / "out" / manifest(tmp_path)["frames"]).read_text().splitlines()
    return [json.loads(line)["name"] for line in lines]


@pytest.mark.parametrize("architecture", functions.ARCHITECTURES)
@pytest.mark.parametrize("size_hw", [(90, 160), (360, 640), (131, 77), (20, 33)])
def test_the_runner_and_the_library_give_jaxs_depth_at_any_size(export_of, architecture, size_hw):
    model, folder = export_of(architecture)
    image = pixels.resize_smooth(street_images(1)[0], size_hw)
    focal = 1.3 * max(size_hw)
    camera = Camera(focal, focal, size_hw[1] / 2, size_hw[0] / 2, *size_hw)
    reference, estimator, loaded = Predictor(model), Estimator(folder), jdepth.load(folder)
    for found, expected in [
        (estimator.predict(image), reference.predict(image)),
        (loaded.predict(image), reference.predict(image)),
        (estimator.predict(image, focal), reference.predict(image, camera)),
        (loaded.predict(image, camera), reference.predict(image, camera)),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-4, strict=True)


def test_nearest_resizing_picks_pillows_pixels():
    rng = np.random.default_rng(0)
    for before, after in rng.integers(1, 400, (200, 2, 2)):
        array = np.arange(before.prod(), dtype=np.float32).reshape(before)
        expected = Image.fromarray(array).resize(after[::-1].tolist(), Image.Resampling.NEAREST)
        np.testing.assert_array_equal(pixels.resize_nearest(array, after), expected)


def test_an_export_for_a_distorted_lens_takes_its_raw_pictures(run, command, model, photo, tmp_path):
    lens, export = (
        Lens(dataclasses.replace(CAMERA, fy=120.0), (-0.25, 0.05, 0.001, 0.0, 0.0)),
        tmp_path / "lens",
    )
    writing.write(model, export, frames.simulated(model.card), lens)
    image, moving = street_images(1)[0], undistortion(lens)
    expected = moving.restore(Predictor(model).predict(moving.image(image), moving.camera))
    assert 0.02 < (expected == 0).mean() < 0.5
    assert (
        run(photo, export=export)[0] == command("predict", export, photo, "--out", tmp_path / "cli")[0] == 0
    )
    for found in (
        np.load(tmp_path / "out/a.npy"),
        np.load(tmp_path / "cli/a.npy"),
        jdepth.load(export).predict(image),
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-3)
    doubled = Estimator(export).predict(image.repeat(2, 0).repeat(2, 1))
    np.testing.assert_allclose(doubled[::2, ::2], expected, rtol=1e-3)
    with pytest.raises(UserError, match="exported for a 160x90 camera, but this picture is 90x90"):
        jdepth.load(export).predict(image[:, :90])


def test_a_folder_gets_files_whose_unit_is_recorded(run, model, photo, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(street_images(1)[0]).save(photo.with_name("b10.JPG"), exif=exif)
    Image.fromarray(street_images(1)[0]).convert("L").save(photo.with_name("b9.png"))
    assert run(photo.parent, "--format", "npy,png16,preview,video")[0] == 0
    out, described = tmp_path / "out", manifest(tmp_path)
    assert (frame_names(tmp_path), described["complete"]) == (["a", "b9", "b10"], True)
    depth = np.load(out / "a.npy")
    np.testing.assert_allclose(depth, Predictor(model).predict(street_images(1)[0]), rtol=1e-4)
    codes = np.asarray(Image.open(out / "a.png"))
    np.testing.assert_allclose(codes / described["outputs"]["png16"]["units_per_metre"], depth, atol=1 / 512)
    assert np.abs(np.asarray(Image.open(out / "a.preview.jpg"), int) - pixels.colourise(depth, 80)).mean() < 3
    assert np.load(out / "b10.npy").shape == (160, 90)
    assert len(decoded(out / "depth.mp4")) == 3


@pytest.mark.parametrize("tool", ["run.py", "jdepth predict"])
def test_video_in_gives_video_out_on_the_fixed_scale(run, command, folder, video, tmp_path, tool):
    for _ in range(1 if tool == "run.py" else 2):  # Predict may replace its own output.
        options = ("--format", "npy,video")
        result = (
            run(video, *options)
            if tool == "run.py"
            else command("predict", folder, video, "--out", tmp_path / "out", *options)
        )
        assert result[0] == 0
    shown = decoded(tmp_path / "out" / manifest(tmp_path)["outputs"]["video"]["file"])
    assert [time_s for time_s, _ in shown] == pytest.approx(np.arange(6) / 25, abs=1e-3)
    for index, (_, picture) in enumerate(shown):
        expected = pixels.colourise(np.load(tmp_path / f"out/{index:06d}.npy"), 80)
        assert np.abs(picture.astype(int) - expected).mean() < 4


def test_a_video_keeps_order_and_timing_whatever_the_frames(tmp_path):
    output = VideoOutput(tmp_path / "a.mp4")
    times = [5.0, 5.04, 5.3, 9000.0, 9000.0, None]
    for index in (1, 0, 2, 5, 4, 3):
        output.add(index, np.full((31 + index, 45, 3), 40 * index, np.uint8), times[index])
    output.close()
    shown = decoded(tmp_path / "a.mp4")
    assert [time_s for time_s, _ in shown] == pytest.approx([0, 0.04, 0.3, 1.3, 1.4, 1.5], abs=1e-3)
    assert [picture.mean() for _, picture in shown] == pytest.approx(40 * np.arange(6), abs=3)


def test_predict_on_an_export_loads_no_heavy_library(folder, photo, tmp_path):
    script = (
        "import sys; from jdepth.cli.main import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    )
    words = [
        sys.executable,
        "-c",
        script,
        "predict",
        folder,
        photo,
        "--out",
        tmp_path / "out",
        "--precision",
        "int8",
    ]
    done = subprocess.run(words, check=True, capture_output=True, text=True)
    assert not {"jax", "flax", "scipy", "matplotlib", "av", "onnx"} & set(done.stdout.split())
    assert "Running int8 on ONNX Runtime" in done.stderr
    assert np.load(tmp_path / "out/a.npy").shape == (90, 160)


def test_a_model_folder_has_no_other_precision(folder):
    with pytest.raises(UserError, match="run `jdepth export`"):
        jdepth.load(folder / "model", "int8")


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("model.onnx", lambda content: content[:-100], "model.onnx is cut short"),
        ("reference_output.npy", None, "Cannot read"),
        ("export.json", None, "export.json is missing or damaged"),
        ("export.json", lambda content: content[:200], "export.json is missing or damaged"),
        ("export.json", lambda content: b"[]", "export.json is missing or damaged"),
        (
            "export.json",
            lambda content: content.replace(b'"format_version": 1', b'"format_version": 2'),
            "Upgrade",
        ),
    ],
)
def test_a_damaged_export_is_named(run, command, folder, photo, tmp_path, name, change, reason):
    (folder / name).write_bytes(change((folder / name).read_bytes())) if change else (folder / name).unlink()
    for status, *_, said in (run(photo), command("predict", folder, photo, "--out", tmp_path / "out")):
        assert (status, reason in said, said.count("\n")) == (2, True, 1)
    assert not (tmp_path / "out").exists()


def test_a_damaged_variant_falls_back_to_float32(folder, caplog):
    (folder / "model.int8.onnx").write_bytes(b"")
    assert jdepth.load(folder, "int8").backend.precision == "float32"
    assert "Falling back to float32 on ONNX Runtime" in caplog.text


def test_bad_input_leaves_nothing_behind(run, photo, tmp_path):
    Image.open(photo).save(photo.with_name("b.jpg"))
    photo.with_name("b.jpg").write_bytes(photo.with_name("b.jpg").read_bytes()[:-500])
    (tmp_path / "notes.txt").write_text("no video")
    (tmp_path / "empty").mkdir()
    for source, options, reason in [
        (photo.parent, (), "b.jpg is cut short"),
        (tmp_path / "absent.png", (), "does not exist"),
        (tmp_path / "notes.txt", (), "Name an image, or a video"),
        (tmp_path / "empty", (), "holds no images"),
        (photo, ("--focal-px", "3.04"), "in pixels, not millimetres"),
    ]:
        status, said = run(source, *options)
        assert (status, reason in said, (tmp_path / "out").exists()) == (2, True, False)
    assert run(photo)[0] == 0
    assert "is not empty" in run(photo)[1]
    Image.open(photo).save(photo.with_suffix(".jpg"))
    with pytest.raises(Exception, match="2 images named a"):
        sources.open_source(str(photo.parent))


def test_an_opencv_without_gstreamer_is_named(run, monkeypatch):
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "    GStreamer:                   NO\n")
    status, said = run("csi:0")
    assert (status, "built without GStreamer" in said) == (2, True)


def test_a_pipeline_that_hangs_is_given_up(run, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "GStreamer: YES")
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: released.wait())
    monkeypatch.setattr(sources, "PATIENCE_S", 0.05)
    assert run("misspelt ! videoflip") == (
        2,
        "run.py: misspelt ! videoflip does not start. Try the pipeline with gst-launch-1.0.\n",
    )
    released.set()


@pytest.fixture
def camera(monkeypatch):
    """Gives these images and then calls `ending`. Returns what it was opened with, and then "released"."""

    def attach(images, ending):
        opened, clock = [], [0.0]

        class Capture:
            def __init__(self, *arguments):
                opened.extend(arguments)

            isOpened = staticmethod(lambda: True)
            get = staticmethod(
                lambda name: {cv2.CAP_PROP_FPS: 30, cv2.CAP_PROP_FRAME_HEIGHT: 90}.get(name, -1)
            )
            release = staticmethod(lambda: opened.append("released"))

            def read(self):
                clock[0] += 0.1  # Two frames in three are dropped.
                return (True, images.pop()) if images else (ending(), None)

        monkeypatch.setattr(cv2, "getBuildInformation", lambda: "    GStreamer:            YES (1.14.5)\n")
        monkeypatch.setattr(cv2, "VideoCapture", Capture)
        monkeypatch.setattr(time, "monotonic", lambda: clock[0])
        return opened

    return attach


def ctrl_c():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("name", "ending"), [("csi:1", ctrl_c), ("csi://1", lambda: False)])
def test_what_a_camera_saw_is_kept_however_it_ends(run, camera, tmp_path, name, ending):
    opened, stopped = camera(street_images(3), ending), ending is ctrl_c
    status, said = run(name)
    assert (status, "stopped after 3 frames" in said) == ((0, False) if stopped else (2, True))
    assert opened[0].startswith("nvarguscamerasrc sensor-id=1 ")
    assert "appsink drop=true max-buffers=1" in opened[0]
    assert opened[1:] == [cv2.CAP_GSTREAMER, "released"]
    assert (manifest(tmp_path)["complete"], len(frame_names(tmp_path))) == (stopped, 3)
    assert len(decoded(tmp_path / "out/depth.mkv")) == 7


def test_a_cameras_files_can_be_read_after_a_kill_and_say_that_they_are_incomplete(run, camera, tmp_path):
    def kill():
        shutil.copytree(tmp_path / "out", tmp_path / "killed/out")

    # The video reaches the disk in blocks, which needs some frames.
    camera([image.repeat(4, 0).repeat(4, 1) for image in street_images(4)] * 20, kill)
    run("csi:0")
    assert (manifest(tmp_path / "killed")["complete"], len(frame_names(tmp_path / "killed"))) == (False, 80)
    assert len(decoded(tmp_path / "killed/out/depth.mkv")) > 50


def test_a_pasted_pipeline_is_taken_but_its_colour_planes_are_not_taken_for_a_picture(run, camera, tmp_path):
    opened = camera([np.zeros((135, 160), np.uint8)], ctrl_c)
    status, said = run("gst-launch-1.0 -v v4l2src ! \\\n'video/x-raw, format=NV12' ! appsink")
    assert opened[0] == "v4l2src ! video/x-raw, format=NV12 ! appsink"
    assert (status, "not BGR or grey" in said, (tmp_path / "out").exists()) == (2, True, False)


def test_a_video_that_is_cut_short_is_refused(run, tmp_path):
    path = tmp_path / "in.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 25, (160, 90))
    for image in street_images(1) * 12:
        writer.write(image)
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    status, said = run(path)
    assert (status, "is cut short after" in said, (tmp_path / "out").exists()) == (2, True, False)


def test_a_full_disk_or_a_second_run_leaves_nothing_half_done(run, photo, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.DS_Store").touch()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=1 << 20))
        assert "nearly full" in run(photo)[1]
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".DS_Store"]
    assert run(photo)[0] == 0
    monkeypatch.setattr(outputs, "check_empty", lambda _: None)  # As if both had looked at the same moment.
    assert "is not empty" in run(photo)[1]
    assert (manifest(tmp_path)["complete"], frame_names(tmp_path)) == (True, ["a"])


def test_the_folders_own_script_needs_no_jdepth(folder, tmp_path):
    (tmp_path / "jdepth.py").write_text("raise ImportError('A board has no jdepth.')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, folder / "run.py"], env=environment, text=True, cwd="/"
    )
    assert "CPU, float32: " in printed
