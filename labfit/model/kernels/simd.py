"""SIMD values for Numba: one value for each of WIDTH examples, with ordinary arithmetic.

A kernel written with these reads like the equations for one example. The loop's recurrence
keeps LLVM from vectorising such code by itself.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from labfit.model.signals import Array

WIDTH = 16
INT = ir.IntType(32)
uint = np.uint64  # spares an index the test for being negative


def padded(values: Array, dtype: Any, copy: bool = False) -> Array:
    """Contiguous, with the last axis filled up to whole tiles."""
    batch = values.shape[-1]
    if batch % WIDTH == 0:
        return np.array(values, dtype, order="C", copy=copy or None)
    result = np.zeros((*values.shape[:-1], batch + -batch % WIDTH), dtype)
    result[..., :batch] = values
    return result


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Empty, and starting on a cache line, so that no row of a tile straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + WIDTH, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64 // raw.itemsize
    return raw[skip : skip + size].reshape(shape)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        scalar = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, WIDTH))


register_model(Lanes)(LanesModel)


def _primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of a function that emits IR. `result` maps argument types to its type."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            def codegen(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                operands = zip(cgutils.unpack_tuple(builder, packed[0]), given, strict=True)
                return emit(_Emitter(context, builder, _like(*given)), *operands)

            return result(*given)(types.StarArgTuple.from_types(given)), codegen

        return intrinsic(typer)

    return define


class _Emitter:
    """Operands are pairs of an IR value and its Numba type."""

    def __init__(self, context: Any, builder: Any, lanes: Lanes) -> None:
        self.context, self.builder, self.lanes = context, builder, lanes
        self.vector = context.get_value_type(lanes)

    def spread(self, operand: Any) -> Any:
        value, kind = operand
        if isinstance(kind, Lanes):
            return value
        scalar = self.context.cast(self.builder, value, kind, self.lanes.dtype)
        first = self.builder.insert_element(self.vector(None), scalar, INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INT, WIDTH)(None))

    def address(self, array: Any, index: Any, unit: int = 1) -> Any:
        data = self.context.make_array(array[1])(self.context, self.builder, array[0]).data
        place = self.builder.gep(data, [self.builder.mul(index[0], index[0].type(unit))])
        return self.builder.bitcast(place, self.vector.as_pointer())

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        name = f"llvm.{name}.v{WIDTH}f{self.lanes.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values, fastmath=("reassoc", "nsz", "nnan"))


def _like(*kinds: Any) -> Lanes:
    return next(Lanes(kind.dtype) for kind in kinds if hasattr(kind, "dtype"))


@_primitive(_like)
def load(emit: _Emitter, array: Any, index: Any) -> Any:
    """WIDTH values from a flat index into a contiguous array. Bounds are not checked."""
    return emit.builder.load(emit.address(array, index), align=4)


@_primitive(lambda *_: types.void)
def store(emit: _Emitter, array: Any, index: Any, value: Any) -> Any:
    emit.builder.store(emit.spread(value), emit.address(array, index), align=4)
    return emit.context.get_dummy_value()


@_primitive(_like)
def row(emit: _Emitter, array: Any, index: Any) -> Any:
    """The same, for an index in rows of WIDTH values."""
    return emit.builder.load(emit.address(array, index, WIDTH), align=4)


@_primitive(lambda *_: types.void)
def set_row(emit: _Emitter, array: Any, index: Any, value: Any) -> Any:
    emit.builder.store(emit.spread(value), emit.address(array, index, WIDTH), align=4)
    return emit.context.get_dummy_value()


def _fetching(to_write: bool) -> Any:
    """Start fetching values into the cache. Any index is safe."""

    @_primitive(lambda *_: types.void)
    def fetch(emit: _Emitter, array: Any, index: Any) -> Any:
        address = emit.builder.bitcast(emit.address(array, index), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(emit.builder.module, kind, "llvm.prefetch.p0")
        emit.builder.call(function, [address, INT(int(to_write)), INT(3), INT(1)])
        return emit.context.get_dummy_value()

    return fetch


will_read, will_write = _fetching(to_write=False), _fetching(to_write=True)


@_primitive(_like)
def spread(emit: _Emitter, value: Any, _like_this: Any) -> Any:
    return emit.spread(value)


@_primitive(_like)
def rounded(emit: _Emitter, value: Any) -> Any:
    return emit.call("rint", emit.vector, value[0])


@_primitive(_like)
def bounded(emit: _Emitter, value: Any, low: Any, high: Any) -> Any:
    raised = emit.call("maxnum", emit.vector, value[0], emit.spread(low))
    return emit.call("minnum", emit.vector, raised, emit.spread(high))


@_primitive(lambda lanes: lanes.dtype)
def total(emit: _Emitter, value: Any) -> Any:
    scalar = emit.vector.element
    return emit.call("vector.reduce.fadd", scalar, scalar(0), value[0])


@_primitive(lambda *_: types.void)
def add_totals(emit: _Emitter, array: Any, index: Any, *four: Any) -> Any:
    """Add the totals of four values to four neighbours in an array, sharing the shuffles."""
    builder = emit.builder

    def fold(a: Any, b: Any, places: list[int], apart: int) -> Any:
        masks = (ir.VectorType(INT, len(places))([p + k for p in places]) for k in (0, apart))
        return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))

    a, b, c, d = (fold(value, value, [*range(8)], 8) for value, _ in four)
    pairs = [0, 2, 8, 10, 4, 6, 12, 14]  # within each half, as the processor shuffles fastest
    halves = fold(fold(a, b, pairs, 1), fold(c, d, pairs, 1), pairs, 1)
    totals = fold(halves, halves, [*range(4)], 4)
    address = builder.bitcast(emit.address(array, index), totals.type.as_pointer())
    builder.store(builder.fadd(builder.load(address, align=4), totals), address, align=4)
    return emit.context.get_dummy_value()


def _define(instruction: str, *operators: Any) -> None:
    @_primitive(_like)
    def apply(emit: _Emitter, left: Any, right: Any) -> Any:
        operands = emit.spread(left), emit.spread(right)
        return getattr(emit.builder, instruction)(*operands, flags=("contract",))

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    def choose(left: Any, right: Any) -> Any:
        return implementation if isinstance(left, Lanes) or isinstance(right, Lanes) else None

    for each in operators:
        overload(each)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
