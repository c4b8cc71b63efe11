"""TensorRT engines: built on the board, kept between runs, and never used unchecked."""

import contextlib
import logging
import os
import re
import threading
import weakref
from pathlib import Path
from typing import Any, Tuple

import numpy as np

from .cuda import Gpu
from .errors import RunnerError
from .export_folder import FILES, INPUT, OUTPUT, Export, WrongDepth

_WORKSPACE_BYTES = 256 << 20  # TensorRT's own default is nothing before 8.4, and all memory from then on.

log = logging.getLogger(__name__)


class TensorRT:
    def __init__(self) -> None:
        import tensorrt

        self.api, self.version = tensorrt, tensorrt.__version__
        self.major = int(self.version.split(".")[0])
        if self.major < 8:
            raise RunnerError(f"Version {self.version} is too old. Upgrade to JetPack 4.6.")
        self.gpu = Gpu()
        self.logger = tensorrt.Logger(tensorrt.Logger.ERROR)

    def open(self, export: Export, precision: str) -> Tuple["Engine", float]:
        """An engine that gives the reference depth, and its mean error there."""
        variant = "int8-tensorrt" if precision == "int8" else precision
        if not export.has(variant):
            raise RunnerError(f"The export has no {variant} variant, which was too far off.")
        # TensorRT 8 chooses types itself, starting from float32. From 10 on it can follow the file's.
        source = FILES["float32" if precision == "float16" and self.major < 10 else variant]
        content = export.read(source)
        key = "-".join([export.checksums[source][:16], self.version, self.gpu.name, precision])
        path = cache_folder() / (re.sub(r"[^\w.]+", "-", key) + ".engine")
        rejection = path.with_suffix(".rejected")
        if rejection.exists():  # Building it again at every start would take minutes.
            raise RunnerError(f"{rejection.read_text(errors='replace')} Delete {rejection} to try again.")
        if path.exists():
            try:
                engine = Engine(self, path.read_bytes(), export.image_hw)
                return engine, export.check(engine, variant)
            except (RunnerError, OSError) as error:
                log.warning("The stored engine %s is not usable. %s", path, error)
        log.warning("Building a %s engine for %s. This takes minutes, once.", precision, self.gpu.name)
        plan = self._build(content, precision)
        engine = Engine(self, plan, export.image_hw)
        try:
            mean_error = export.check(engine, variant)
        except WrongDepth as error:
            _keep(rejection, str(error).encode())
            raise
        _keep(path, plan)
        return engine, mean_error

    def _build(self, content: bytes, precision: str) -> bytes:
        api = self.api
        builder = api.Builder(self.logger)
        kinds = api.NetworkDefinitionCreationFlag
        network = builder.create_network(
            1 << int(kinds.EXPLICIT_BATCH if self.major < 10 else kinds.STRONGLY_TYPED)
        )
        parser = api.OnnxParser(network, self.logger)
        if not parser.parse(content):
            errors = (str(parser.get_error(index)) for index in range(parser.num_errors))
            raise RunnerError(f"Its parser refuses the model: {'; '.join(errors)}")
        config = builder.create_builder_config()
        if hasattr(config, "set_memory_pool_limit"):
            config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
        else:
            config.max_workspace_size = _WORKSPACE_BYTES
        if precision == "float32":  # TF32, on by default, keeps no more digits than float16.
            config.clear_flag(api.BuilderFlag.TF32)
        elif self.major < 10:
            if precision == "int8" and not builder.platform_has_fast_int8:
                raise RunnerError(f"{self.gpu.name} has no int8 arithmetic. Use float16.")
            config.set_flag(api.BuilderFlag.INT8 if precision == "int8" else api.BuilderFlag.FP16)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise RunnerError("The build failed. If memory ran out, close the desktop or add swap.")
        return bytes(plan)


class Engine:
    def __init__(self, tensorrt: TensorRT, plan: bytes, image_hw: Tuple[int, int]) -> None:
        self._gpu, self._image_hw, self._lock = tensorrt.gpu, image_hw, threading.Lock()
        runtime = tensorrt.api.Runtime(tensorrt.logger)
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise RunnerError("TensorRT cannot load the engine.")
        self._owners = (tensorrt, runtime, engine)  # They must outlive the context.
        self._context: Any = engine.create_execution_context()
        if self._context is None:
            raise RunnerError("There is not enough memory to run the engine.")
        self._addresses = {}
        for name, channels in ((INPUT, 3), (OUTPUT, 1)):
            self._addresses[name] = self._gpu.allocate(4 * channels * image_hw[0] * image_hw[1])
            weakref.finalize(self, self._gpu.free, self._addresses[name]).atexit = False
        self._bindings = None
        if tensorrt.major < 10:
            self._bindings = [
                self._addresses[name] for name in sorted(self._addresses, key=engine.get_binding_index)
            ]
        elif not all(self._context.set_tensor_address(*pair) for pair in self._addresses.items()):
            raise RunnerError("The engine has other inputs or outputs than the model.")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.shape != (1, 3, *self._image_hw):  # The copy would run past the GPU's buffer.
            raise RunnerError(f"The engine takes images of {self._image_hw}, not {image.shape}.")
        depth, stream = np.empty((1, 1, *self._image_hw), np.float32), self._gpu.stream.value
        with self._lock:
            self._gpu.enter()
            self._gpu.upload(self._addresses[INPUT], np.ascontiguousarray(image, np.float32))
            if self._bindings:
                started = self._context.execute_async_v2(self._bindings, stream)
            else:
                started = self._context.execute_async_v3(stream)
            if not started:
                raise RunnerError("TensorRT could not run the engine.")
            self._gpu.download(depth, self._addresses[OUTPUT])
        return depth


def cache_folder() -> Path:
    """Not the export folder: that gets copied between boards, and an engine is code for one of them."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jdepth"
    return Path(os.environ.get("JDEPTH_CACHE") or cache) / "engines"


def _keep(path: Path, content: bytes) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Boards lose power.
        partial.replace(path)
    except OSError as error:
        log.warning("Cannot keep %s: %s. Set JDEPTH_CACHE to a writable folder.", path, error.strerror)
        with contextlib.suppress(OSError):
            partial.unlink()
