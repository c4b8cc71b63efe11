"""The small language in which kernels are written. Running such a function emits LLVM code.

As under `jax.jit`, Python's own loops and conditions are unrolled, while `loop` and `when` run later.
A `Value` is an integer, a condition, or `LANES` floats: LLVM maps those to the vector unit at hand.
"""

import contextlib
import contextvars
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

LANES = 16
INTEGER, POINTER, VECTOR = ir.IntType(64), ir.PointerType(), ir.VectorType(ir.FloatType(), LANES)
ELEMENTS = {"float32": ir.FloatType(), "bfloat16": ir.IntType(16)}
_BITS, _HALVES = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 16))

BUILDER: contextvars.ContextVar[ir.IRBuilder] = contextvars.ContextVar("builder")


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        name, flags = (on_floats, ["contract"]) if self.code.type == VECTOR else (on_integers, [])
        return Value(getattr(BUILDER.get(), name)(self.code, code_of(other, self.code.type), flags=flags))

    return emit


def _comparison(symbol: str) -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        builder = BUILDER.get()
        compare = builder.fcmp_ordered if self.code.type == VECTOR else builder.icmp_signed
        return Value(compare(symbol, self.code, code_of(other, self.code.type)))

    return emit


class Value:
    """Division rounds towards zero, unlike Python's."""

    def __init__(self, code: Any) -> None:
        self.code = code

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __floordiv__, __mod__ = _arithmetic("sub", "fsub"), _arithmetic("sdiv"), _arithmetic("srem")
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __bool__(self) -> bool:
        raise TypeError("A value is not known until the kernel runs. Use `when` or `where`.")


Integer = Value | int


def code_of(value: Any, kind: ir.Type = INTEGER) -> Any:
    if isinstance(value, Value):
        return value.code
    if isinstance(kind, ir.VectorType):
        return ir.Constant(kind, [float(value) if kind == VECTOR else value] * LANES)
    return ir.Constant(kind, value)


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    kind = next(value.code.type for value in (chosen, otherwise) if isinstance(value, Value))
    return Value(BUILDER.get().select(condition.code, code_of(chosen, kind), code_of(otherwise, kind)))


def at_most(value: Value, limit: Any) -> Value:
    """NaN stays NaN, so that a step that diverges is still noticed."""
    return where(value > limit, limit, value)


def total(terms: Sequence[Value]) -> Value:
    return functools.reduce(Value.__add__, terms)


def transposed(rows: list[Value]) -> list[Value]:
    """Of `LANES` vectors. Shuffling them like a deck of cards four times does that."""
    half = LANES // 2
    masks = [
        ir.Constant(_BITS, [start + n // 2 + n % 2 * LANES for n in range(LANES)]) for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [Value(BUILDER.get().shuffle_vector(a.code, b.code, mask)) for a, b in pairs for mask in masks]
    return rows


def when(condition: Value) -> contextlib.AbstractContextManager[None]:
    return BUILDER.get().if_then(condition.code)


def loop(stop: Integer, step: int = 1) -> Iterator[Value]:
    """Like `range(0, stop, step)`. The body must not break out."""
    index = variable(Value(code_of(0)))
    for _ in repeat(lambda: index.value < stop):
        yield (now := index.value)
        index.value = now + step


def share(count: Value, parts: Value, part: Value) -> tuple[Value, Value]:
    """The start and the length of one of some nearly equal parts."""
    start = count * part // parts
    return start, count * (part + 1) // parts - start


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """Like `while condition()`."""
    builder = BUILDER.get()
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)


def on_stack(kind: ir.Type, count: int = 1) -> Any:
    builder = BUILDER.get()
    with builder.goto_entry_block():  # Elsewhere the stack would grow with every turn of a loop.
        pointer = builder.alloca(kind, count)
    pointer.align, pointer.type = 64, POINTER
    return pointer


@dataclasses.dataclass
class Variable:
    """What a loop's body changes must be kept in one of these. It ends up in a register."""

    pointer: Any
    kind: ir.Type

    @property
    def value(self) -> Value:
        return Value(BUILDER.get().load(self.pointer, typ=self.kind))

    @value.setter
    def value(self, value: Value) -> None:
        BUILDER.get().store(value.code, self.pointer)


def variable(start: Value) -> Variable:
    made = Variable(on_stack(start.code.type), start.code.type)
    made.value = start
    return made


def zeros() -> Value:
    return Value(code_of(0, VECTOR))


@dataclasses.dataclass(frozen=True)
class Array:
    """A row-major array. An index stands for `LANES` neighbours along the last axis, read as float32."""

    pointer: Any
    shape: tuple[Any, ...]
    dtype: str = "float32"

    @classmethod
    def local(cls, *shape: int) -> "Array":
        return cls(on_stack(ir.FloatType(), math.prod(shape)), shape)

    def __getitem__(self, index: tuple[Integer, ...]) -> Value:
        return self.get(index)

    def __setitem__(self, index: tuple[Integer, ...], value: Value) -> None:
        self.put(index, value)

    def get(self, index: tuple[Integer, ...], inside: Value | None = None) -> Value:
        """Zeros unless `inside`."""
        builder, address = BUILDER.get(), self._address(index)
        if inside is not None:
            address = builder.select(inside.code, address, variable(zeros()).pointer)
        if self.dtype == "float32":
            return Value(builder.load(address, align=4, typ=VECTOR))
        bits = builder.zext(builder.load(address, align=2, typ=_HALVES), _BITS)
        return Value(builder.bitcast(builder.shl(bits, code_of(16, _BITS)), VECTOR))

    def spread(self, index: tuple[Integer, ...]) -> Value:
        """One float32 element in every lane."""
        builder = BUILDER.get()
        element = builder.load(self._address(index), typ=ir.FloatType())
        first = builder.insert_element(zeros().code, element, code_of(0))
        return Value(builder.shuffle_vector(first, first, code_of(0, _BITS)))

    def put(self, index: tuple[Integer, ...], value: Value, inside: Value | None = None) -> None:
        """Does nothing unless `inside`."""
        builder, address = BUILDER.get(), self._address(index)
        if inside is not None:
            address = builder.select(inside.code, address, on_stack(VECTOR))
        builder.store(value.code if self.dtype == "float32" else _rounded(value), address, align=2)

    def _address(self, index: tuple[Integer, ...]) -> Any:
        offset: Any = 0
        for position, size in zip(index, self.shape, strict=True):
            offset = offset * size + position
        return BUILDER.get().gep(self.pointer, [code_of(offset)], source_etype=ELEMENTS[self.dtype])


def _rounded(value: Value) -> Any:
    """To the nearest bfloat16, and on a tie to the even one."""
    builder = BUILDER.get()
    bits, shift = builder.bitcast(value.code, _BITS), code_of(16, _BITS)
    odd = builder.and_(builder.lshr(bits, shift), code_of(1, _BITS))
    return builder.trunc(
        builder.lshr(builder.add(builder.add(bits, code_of(0x7FFF, _BITS)), odd), shift), _HALVES
    )
