import dataclasses
import json

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from PIL import Image

import jdepth
from jdepth.data.images import read_image
from jdepth.errors import UserError
from jdepth.export import frames, half, int8, onnx_file, tracing, writing
from jdepth.export.graph import Graph, Node
from jdepth.geometry.framing import FRAMINGS
from jdepth.inference import Predictor
from jdepth.models import functions, layers
from jdepth.models.hardware import Compute
from jdepth.onboard import backends
from tests.deploy.makers import CAMERA, IMAGE_HW, street_images

every_architecture = pytest.mark.parametrize("architecture", functions.ARCHITECTURES)

# From the support matrix of onnx-tensorrt, as far as a depth network could need them.
TENSORRT_8_2 = {
    *("Add", "Cast", "Clip", "Concat", "Conv", "ConvTranspose", "DepthToSpace", "DequantizeLinear", "Exp"),
    *(
        "Gather",
        "Max",
        "MaxPool",
        "Min",
        "Mul",
        "Pad",
        "QuantizeLinear",
        "Relu",
        "Resize",
        "Slice",
        "Transpose",
    ),
}


def run(path, image):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: as_input(image)})[0]


def as_input(image):
    return image.transpose(2, 0, 1)[None].astype(np.float32) / 255


def metres(model, image):
    """Focal lengths at the network's size: 100 × 45 / 90 for the camera, and 70 for the model."""
    return Predictor(model).network_output(image)[None, None] * 50 / 70


def run_graph(graph, image):
    return backends.as_network(backends.session(onnx_file.checked(graph)))(image)


@every_architecture
def test_onnx_and_the_jax_artifact_give_the_models_metres(export_of, architecture):
    model, folder = export_of(architecture)
    image = street_images(10, IMAGE_HW)[-1]
    expected = metres(model, image)
    assert expected.std() > 0.01 * expected.mean()
    np.testing.assert_allclose(run(folder / "model.onnx", image), expected, rtol=1e-4, strict=True)
    artifact = jax.export.deserialize(bytearray((folder / "model.jaxexport").read_bytes()))
    assert "jdepth/" not in artifact.mlir_module()
    assert artifact.platforms == ("cpu", "cuda")
    np.testing.assert_allclose(artifact.call(as_input(image)), expected, rtol=1e-4)


@every_architecture
def test_onnx_matches_jax_on_real_frames(export_of, architecture, shared_data):
    model, folder = export_of(architecture)
    paths = [
        *sorted(shared_data.glob("kitti_raw/*/*/image_02/data/*"))[::40],
        *shared_data.glob("7scenes/*color*"),
    ]
    assert len(paths) >= 6
    for path in paths:
        image = FRAMINGS["whole"].resize_image(read_image(path), IMAGE_HW)
        np.testing.assert_allclose(run(folder / "model.onnx", image), metres(model, image), rtol=1e-3)


@every_architecture
@pytest.mark.parametrize("variant", ["", ".float16", ".int8", ".int8-tensorrt"])
def test_every_file_is_one_that_old_boards_take(export_of, architecture, variant):
    file = onnx.load(export_of(architecture)[1] / f"model{variant}.onnx")
    onnx.checker.check_model(file, full_check=True)
    assert (file.ir_version, [(one.domain, one.version) for one in file.opset_import]) == (7, [("", 13)])
    assert {node.op_type for node in file.graph.node} <= TENSORRT_8_2
    ends = [value.type.tensor_type for value in (*file.graph.input, *file.graph.output)]
    assert [[size.dim_value for size in end.shape.dim] for end in ends] == [
        [1, 3, *IMAGE_HW],
        [1, 1, *IMAGE_HW],
    ]
    assert {end.elem_type for end in ends} == {onnx.TensorProto.FLOAT}
    constants = {one.name: numpy_helper.to_array(one) for one in file.graph.initializer}
    assert all(node.input[2] in constants for node in file.graph.node if node.op_type == "Resize")
    head = [node for node in file.graph.node if node.op_type == "Conv"][-1]
    assert constants[head.input[1]].dtype == np.float32


@every_architecture
def test_batch_norm_is_folded_away(export_of, architecture):
    graph = onnx.load(export_of(architecture)[1] / "model.onnx").graph
    constants = {one.name for one in graph.initializer}
    affine = [
        node.op_type for node in graph.node if node.op_type in ("Add", "Mul") and node.input[1] in constants
    ]
    assert affine == ["Add", "Mul"]  # The input's offset, and the output's unit.


@every_architecture
def test_int8_for_tensorrt_is_symmetric_and_has_no_integer_weights(export_of, architecture):
    graph = onnx.load(export_of(architecture)[1] / "model.int8-tensorrt.onnx").graph
    constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    pairs = [node for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(pairs) > 100
    for node in pairs:
        assert constants[node.input[2]].dtype == np.int8
        assert not constants[node.input[2]].any()
        assert node.op_type == "QuantizeLinear" or node.input[0] not in constants


@every_architecture
def test_recorded_errors_are_those_of_frames_withheld_from_calibration(export_of, architecture):
    model, folder = export_of(architecture)
    recorded = json.loads((folder / "export.json").read_text())
    assert recorded["frames"] == {"origin": "streets", "measuring": 3, "calibration": 6}
    images = [FRAMINGS[model.card.framing].resize_image(image, IMAGE_HW) for image in street_images(9)[1::3]]
    network = backends.as_network(backends.session((folder / "model.int8.onnx").read_bytes()))
    error = np.mean([np.abs(network(as_input(image)) / metres(model, image) - 1) for image in images])
    means = {name: variant["error"]["mean"] for name, variant in recorded["variants"].items()}
    assert means["int8"] == pytest.approx(error, rel=0.01)
    assert means["float32"] < 1e-5 < means["float16"] < means["int8"] < 0.03


def two_convolutions(first, bias, second):
    window = {"group": 1, "kernel_shape": [1, 1]}
    constants = [
        [np.float32(kernel)[..., None, None], np.float32(offsets)]
        for kernel, offsets in ((first, bias), (second, [0]))
    ]
    nodes = [
        Node("Conv", "body", ["image"], (len(first), 1, 1), constants[0], window),
        Node("Conv", "head", ["body"], (1, 1, 1), constants[1], window),
    ]
    return Graph((1, 1), nodes)


def test_float16_error_includes_the_rounding_and_overflow_of_activations():
    white = np.ones((1, 3, 1, 1), np.float32)
    sums = two_convolutions([[2048, 1, 0]], [0], [[1]])  # Float16 holds both weights, but not their sum.
    assert (run_graph(sums, white).item(), run_graph(half.emulate(sums), white).item()) == (2049, 2048)
    assert np.isinf(run_graph(half.emulate(two_convolutions([[60000, 60000, 0]], [0], [[1]])), white))


def test_int8_ranges_cover_the_bulk_and_clip_a_rare_outlier():
    bulk = np.random.default_rng(0).uniform(0, 2.55, 2_000_000).astype(np.float32)

    def steps(sample, signed=False):
        return int8.Seen(sample, None, sample.min(), sample.max(), None).steps(signed)

    assert steps(bulk) == (pytest.approx(0.01, rel=1e-4), 0)
    assert steps(bulk - 1) == (pytest.approx(0.01, rel=1e-4), 100)
    assert steps(bulk, signed=True) == (pytest.approx(2.55 / 127, rel=1e-4), 0)
    assert steps(np.append(bulk, 8))[0] < 0.02


@every_architecture
def test_equalising_widens_narrow_channels_and_keeps_the_depth(export_of, architecture):
    model, images = export_of(architecture)[0], street_images(2, IMAGE_HW)
    network, variables = (
        functions.build(model.card, Compute(native=True)),
        functions.to_variables(model.weights),
    )
    graph = tracing.trace(lambda image: network.apply(variables, image), IMAGE_HW)
    equalised, after = int8.calibrate(graph, images)
    image = as_input(images[0])
    np.testing.assert_allclose(run_graph(equalised, image), run_graph(graph, image), rtol=1e-4)
    before = int8.observe(graph, images)
    filled = [
        np.mean([one.peaks.mean() / one.peaks.max() for one in seen.values()]) for seen in (before, after)
    ]
    assert filled[1] > 1.2 * filled[0]
    for name, observed in int8.observe(equalised, images).items():  # `calibrate` only works these out.
        for found, expected in zip(vars(after[name]).values(), vars(observed).values(), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4 * observed.peaks.max())


@pytest.mark.parametrize("size_hw", [(6, 8), (5, 8), (6, 7), (5, 7)])
def test_a_doubling_convolution_is_interleaved_in_the_right_order(size_hw):
    rng = np.random.default_rng(0)
    kernel, image = rng.normal(size=(5, 5, 3, 1)).astype(np.float32), rng.random((1, 3, 4, 3), np.float32)
    layer = layers.DoublingConv(1, size_hw, Compute(native=True))
    graph = tracing.trace(lambda x: layer.apply({"params": {"kernel": kernel}}, x)[..., 0], (3, 4))
    spaced = np.zeros((10, 12, 3))
    spaced[2:8:2, 2:10:2] = image[0]
    expected = [
        [(spaced[row : row + 5, column : column + 5] * kernel[..., 0]).sum() for column in range(size_hw[1])]
        for row in range(size_hw[0])
    ]
    np.testing.assert_allclose(run_graph(graph, image.transpose(0, 3, 1, 2))[0, 0], expected, atol=1e-5)


def test_an_operation_without_a_translation_is_named():
    with pytest.raises(NotImplementedError, match="tanh"):
        tracing.trace(lambda image: jnp.tanh(image)[..., 0], (4, 4))


def test_macs_of_the_published_fastdepth(model):
    card = dataclasses.replace(model.card, width=1.0, image_hw=(224, 224))
    # Wofk et al. give 0.74 G. Our head runs before the last upsampling, which saves 0.001 G.
    assert tracing.count_macs(card) == pytest.approx(0.74e9, abs=0.005e9)


def test_a_graph_that_disagrees_with_jax_is_not_exported(model, tmp_path, monkeypatch):
    trace = tracing.trace
    monkeypatch.setattr(tracing, "trace", lambda forward, size: trace(lambda x: forward(x) * 1.002, size))
    with pytest.raises(UserError, match=r"differs from JAX's depth by up to 0\.20%"):
        writing.write(model, tmp_path / "out", frames.simulated(model.card))
    assert not list(tmp_path.iterdir())


def test_exporting_again_replaces_the_whole_export(command, folder):
    (folder / "jdepth_runner/__pycache__").mkdir()
    (folder / "model/notes.txt").write_text("mine")
    status, printed, _ = command("export", folder, "--out", folder)
    assert status == 0
    assert (folder / "model/notes.txt").exists()
    assert "For int8, give --frames" in printed
    assert not [*folder.glob("*int8*"), *folder.glob(".*")]
    assert jdepth.load(folder, "float16").backend.precision == "float16"
    with pytest.raises(UserError, match=r"no int8 variant\. Export it with --frames"):
        jdepth.load(folder, "int8")


def test_a_calibration_without_a_size_asks_for_frames(command, folder, tmp_path):
    np.savetxt(tmp_path / "k.txt", [[900, 0, 640], [0, 900, 480], [0, 0, 1]])
    status, _, said = command("export", folder, "--out", tmp_path / "out", "--camera", tmp_path / "k.txt")
    assert (status, "Add --frames" in said) == (2, True)


def test_frames_with_their_calibration_set_the_graphs_metres(command, model, folder, tmp_path):
    (tmp_path / "in").mkdir()
    for index, image in enumerate(street_images(6)):
        Image.fromarray(image).save(tmp_path / f"in/{index}.png")
    np.savetxt(tmp_path / "k.txt", dataclasses.replace(CAMERA, fx=150, fy=150).matrix)
    out = tmp_path / "out"
    status, printed, _ = command(
        "export", folder, "--out", out, "--frames", tmp_path / "in", "--camera", tmp_path / "k.txt"
    )
    assert (status, "int8 was calibrated on 4 others" in printed) == (0, True)
    image = street_images(1, IMAGE_HW)[0]
    np.testing.assert_allclose(run(out / "model.onnx", image), 1.5 * metres(model, image), rtol=1e-4)
    assert command("export", out, "--out", out)[0] == 0  # An export keeps its camera.
    np.testing.assert_allclose(run(out / "model.onnx", image), 1.5 * metres(model, image), rtol=1e-4)
