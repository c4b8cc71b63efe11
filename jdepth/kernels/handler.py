"""Wraps a kernel as a handler of XLA's foreign function interface, which shares it among XLA's threads.

The layout below is that of `xla/ffi/api/c_api.h`, which jaxlib ships; a test holds the two together.
"""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from llvmlite import ir

from jdepth.kernels import language
from jdepth.kernels.language import BUILDER, INTEGER, POINTER, Array, Integer, Value, code_of, loop, when

# Places in XLA's structures, in words of 8 bytes.
LAYOUT = {
    "CallFrame": {"extension_start": 1, "api": 2, "ctx": 3, "args.args": 9, "rets.rets": 14},
    "Buffer": {"data": 3, "dims": 5},
    "Api": {
        "XLA_FFI_Error_Destroy": 8,
        "XLA_FFI_ThreadPool_Schedule": 17,
        "XLA_FFI_ThreadPool_NumThreads": 18,
    },
    "Metadata_Extension": {"extension_base.type": 1, "metadata": 3},
    "Metadata": {"api_version.major_version": 3},
}
_FRAME, _BUFFER, _API, _EXTENSION, _METADATA = LAYOUT.values()
_NEWEST_KNOWN_VERSION = 6  # After "0.". XLA refuses a handler that it has outgrown.
_METADATA_EXTENSION = 1
_VALUES_PER_THREAD = 1 << 15  # With fewer, waking a thread takes longer than its share.

# The words that the threads of one call share.
_CALL, _NEXT_TASK, _WORKING, _HOLDERS = range(4)
_CLOSED = 1 << 32

Signature = Sequence[tuple[int, str]]  # Each array's rank and type.
# Like `itertools.product` of ranges, but each thread gets only the tuples that it claims. Call it once.
Tasks = Callable[..., Iterator[list[Value]]]


def emit(name: str, kernel: Callable[..., None], inputs: Signature, outputs: Signature) -> ir.Module:
    """A module whose function `name` is a handler that runs `kernel(tasks, *inputs, *outputs)`."""
    module = ir.Module(name)

    def work(shared: Value) -> None:
        frame = _word(shared, _CALL)
        arrays = _arrays(frame, "args.args", inputs) + _arrays(frame, "rets.rets", outputs)
        kernel(lambda *counts: _claim(shared, counts), *arrays)

    def assist(shared: Value) -> None:
        # A thread that starts after the call has closed must not touch its frame.
        with when(_add(shared, _WORKING, 1) < _CLOSED):
            _call(worker, shared)
        _add(shared, _WORKING, -1)
        _release(shared)

    def handle(frame: Value) -> None:
        _answer_version_query(frame)
        size: Any = math.prod(_arrays(frame, "args.args", inputs[:1])[0].shape)
        assistants = language.at_most(size // _VALUES_PER_THREAD, _threads(frame) - 1)
        shared = _call(_library("calloc", 2), 4, 8)
        _set(shared, _CALL, frame)
        _set(shared, _HOLDERS, assistants + 1)
        task = Value(BUILDER.get().ptrtoint(assistant, INTEGER))
        for _ in loop(assistants):
            with when(_ask(frame, "XLA_FFI_ThreadPool_Schedule", task, shared)):
                _release(shared)
        _call(worker, shared)
        # Waits only for threads that have started: the others may be queued behind this very call.
        _add(shared, _WORKING, _CLOSED)
        for _ in language.repeat(lambda: _add(shared, _WORKING, 0) > _CLOSED):
            _call(_library("sched_yield", 0))
        _release(shared)

    worker = _define(module, f"{name}_work", work)
    worker.attributes.add("noinline")
    assistant = _define(module, f"{name}_assist", assist)
    _define(module, name, handle)
    return module


@functools.cache
def version() -> int:
    """The interface's minor version to claim. Older releases of XLA accept only their own."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return min(int(re.findall(r"#define XLA_FFI_API_MINOR (\d+)", header)[0]), _NEWEST_KNOWN_VERSION)


def _define(module: ir.Module, name: str, body: Callable[[Value], None]) -> ir.Function:
    function = ir.Function(module, ir.FunctionType(INTEGER, [INTEGER]), name)
    entry, start = ir.IRBuilder(function.append_basic_block()), function.append_basic_block()
    entry.branch(start)
    token = BUILDER.set(ir.IRBuilder(start))
    try:
        body(Value(function.args[0]))
        BUILDER.get().ret(code_of(0))
    finally:
        BUILDER.reset(token)
    return function


def _answer_version_query(frame: Value) -> None:
    """XLA calls a handler once, as it is registered, only to ask this."""
    extension = _word(frame, _FRAME["extension_start"])
    with (
        when(extension > 0),
        when((_word(extension, _EXTENSION["extension_base.type"]) & 0xFFFFFFFF).equals(_METADATA_EXTENSION)),
    ):
        metadata = _word(extension, _EXTENSION["metadata"])
        _set(metadata, _METADATA["api_version.major_version"], version() << 32)  # The minor is the high half.
        BUILDER.get().ret(code_of(0))


def _threads(frame: Value) -> Value:
    count = _structure(1)  # Stays 1 where XLA has no pool.
    _ask(frame, "XLA_FFI_ThreadPool_NumThreads", count)
    return _word(count, 0)


def _ask(frame: Value, function: str, *arguments: Value) -> Value:
    """Calls XLA, and says whether that failed."""
    api = _word(frame, _FRAME["api"])

    def call(name: str, *words: Value) -> Value:
        kind = ir.FunctionType(INTEGER, [INTEGER]).as_pointer()
        target = BUILDER.get().inttoptr(_word(api, _API[name]).code, kind)
        return _call(target, _structure(8 * (2 + len(words)), 0, *words))

    error = call(function, _word(frame, _FRAME["ctx"]), *arguments)
    with when(error > 0):
        call("XLA_FFI_Error_Destroy", error)
    return error > 0


def _arrays(frame: Value, field: str, signature: Signature) -> list[Array]:
    arrays = []
    for number, (rank, dtype) in enumerate(signature):
        buffer = _word(_word(frame, _FRAME[field]), number)
        shape = tuple(_word(_word(buffer, _BUFFER["dims"]), axis) for axis in range(rank))
        arrays.append(Array(_address(_word(buffer, _BUFFER["data"]), 0), shape, dtype))
    return arrays


def _claim(shared: Value, counts: Sequence[Integer]) -> Iterator[list[Value]]:
    task = language.variable(_add(shared, _NEXT_TASK, 1))
    for _ in language.repeat(lambda: task.value < math.prod(counts)):
        yield [task.value // math.prod(counts[axis + 1 :]) % count for axis, count in enumerate(counts)]
        task.value = _add(shared, _NEXT_TASK, 1)


def _release(shared: Value) -> None:
    with when(_add(shared, _HOLDERS, -1).equals(1)):
        _call(_library("free", 1), shared)


def _library(name: str, arguments: int) -> ir.Function:
    module = BUILDER.get().module
    return module.globals.get(name) or ir.Function(
        module, ir.FunctionType(INTEGER, [INTEGER] * arguments), name
    )


def _call(function: Any, *arguments: Integer) -> Value:
    return Value(BUILDER.get().call(function, [code_of(argument) for argument in arguments]))


def _structure(*words: Integer) -> Value:
    start = Value(BUILDER.get().ptrtoint(language.on_stack(INTEGER, len(words)), INTEGER))
    for place, word in enumerate(words):
        _set(start, place, word)
    return start


def _address(start: Value, place: int) -> Any:
    return BUILDER.get().inttoptr((start + 8 * place).code, POINTER)


def _word(start: Value, place: int) -> Value:
    return Value(BUILDER.get().load(_address(start, place), typ=INTEGER))


def _set(start: Value, place: int, word: Integer) -> None:
    BUILDER.get().store(code_of(word), _address(start, place))


def _add(start: Value, place: int, amount: int) -> Value:
    """Atomically. Returns the word as it was."""
    return Value(BUILDER.get().atomic_rmw("add", _address(start, place), code_of(amount), "seq_cst"))
