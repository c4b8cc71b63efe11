"""Reading PyTorch's files as weights only, without PyTorch. Nothing that a file names is imported or run."""

import collections
import contextlib
import io
import pickle
import pickletools
import re
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import safetensors.numpy

from jdepth.errors import UserError

MAX_BYTES = 4 << 30
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}
_DTYPES |= {"IntStorage": "<i4", "ByteStorage": "u1", "BoolStorage": "?"}
_WRAPPERS = ("model_state_dict", "state_dict", "model")
# What checkpoints keep beside the weights: scores as NumPy values, and the command line.
_PASSED_OVER = re.compile(
    r"numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct))|_codecs\.encode|argparse\.Namespace"
    r"|torch\.(device|Size)"
)


class _Tensor(NamedTuple):
    storage: tuple[str, str]  # Its key and its type.
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _PassedOver:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _ForbiddenError(pickle.UnpicklingError):
    pass


class _Unpickler(pickle.Unpickler):
    """Knows dictionaries and tensors. `dtypes` gets the type of each storage that it meets."""

    def __init__(self, file: IO[bytes], dtypes: dict[str, str]) -> None:
        start = file.tell()
        # Pickle sets aside memory for any length or memo index, so a damaged byte could ask for 64 GB.
        for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
            if opcode.name.endswith("PUT") and int(argument or 0) > count:
                raise ValueError("a memo index is out of place")
        file.seek(start)
        super().__init__(file)
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _Tensor(*arguments[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if _PASSED_OVER.fullmatch(f"{module}.{name}"):
            return _PassedOver
        raise _ForbiddenError(f"{module}.{name}")

    def persistent_load(self, identity: Any) -> tuple[str, str]:
        _, dtype, key, *_ = identity
        if dtype not in _DTYPES.values():
            raise ValueError("a storage has no type")
        self._dtypes[key] = dtype
        return key, dtype


def read(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a safetensors file, or of `torch.save` in its formats before and since PyTorch 1.6.

    They may lie under one of `_WRAPPERS`, and carry the prefixes of data parallelism and `torch.compile`.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for weights.")
        is_safetensors = path.suffix.lower() == ".safetensors"
        tensors = safetensors.numpy.load_file(path) if is_safetensors else _read_pickled(path)
        return {re.sub(r"^(module\.|_orig_mod\.)+", "", name): array for name, array in tensors.items()}
    except UserError:
        raise
    except _ForbiddenError as error:
        raise UserError(
            f"{path} holds more than float weights ({str(error)[:80]!r}), and loading that could run code. "
            "Save only the model's state_dict()."
        ) from None
    except Exception as error:  # Unpickling a damaged file can raise any kind.
        reason = getattr(error, "strerror", None) or "it is cut short, damaged or of another kind"
        raise UserError(f"Cannot read weights from {path}: {reason}.") from None


def _read_pickled(path: Path) -> dict[str, np.ndarray]:
    dtypes: dict[str, str] = {}
    with path.open("rb") as file:
        is_zip = file.read(4) == b"PK\x03\x04"
        file.seek(0)
        content, storages = (_read_zip if is_zip else _read_legacy)(file, dtypes)
    content = next((content[name] for name in _WRAPPERS if isinstance(content.get(name), dict)), content)
    arrays = {}
    for name, tensor in content.items():
        if isinstance(tensor, _Tensor):
            key, dtype = tensor.storage
            size = np.dtype(dtype).itemsize
            strides = [size * stride for stride in tensor.strides]
            # Unlike `as_strided`, this refuses a view that leaves its buffer.
            arrays[name] = np.ndarray(tensor.shape, dtype, storages[key], size * tensor.offset, strides)
    if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise ValueError("its views repeat too much")
    return arrays


def _read_zip(file: IO[bytes], dtypes: dict[str, str]) -> tuple[Any, dict[str, bytes]]:
    with contextlib.closing(zipfile.ZipFile(file)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError("it unpacks to too much")
        top = archive.namelist()[0].partition("/")[0]
        content = _Unpickler(io.BytesIO(archive.read(f"{top}/data.pkl")), dtypes).load()
        return content, {key: archive.read(f"{top}/data/{key}") for key in dtypes}


def _read_legacy(file: IO[bytes], dtypes: dict[str, str]) -> tuple[Any, dict[str, bytes]]:
    """Five pickles, and then each storage after its length."""
    if _Unpickler(file, dtypes).load() != _LEGACY_MAGIC:
        raise ValueError("torch.save did not write it")
    _version, _system, content, keys = (_Unpickler(file, dtypes).load() for _ in range(4))
    storages = {}
    for key in keys:
        size = int.from_bytes(file.read(8), "little") * np.dtype(dtypes[key]).itemsize
        storages[key] = file.read(min(size, MAX_BYTES))
        if len(storages[key]) != size:
            raise EOFError
    return content, storages
