"""Sharing a kernel's loop among Numba's threads.

A `prange` in every kernel would double the time that it takes to compile. So there is only one,
which calls the kernel again, by its address, for each turn of the loop.
"""

from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(64)
TURN = ir.FunctionType(ir.VoidType(), [WORD, WORD])  # its number, and the arguments' address
POOL = ir.FunctionType(ir.VoidType(), [WORD, WORD, WORD])
Turns = Any  # the address of `all_threads` or else 0, the first turn, and the end of the last


def _calling(_: Any, turn: Any, number: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], TURN.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), emit


_call: Any = intrinsic(_calling)


def _take_turns(turn: int, count: int, arguments: int) -> None:
    for number in numba.prange(count):
        _call(turn, number, arguments)


@cache
def all_threads() -> Any:
    """Compiled when it is first needed."""
    return numba.cfunc("void(int64, int64, int64)", parallel=True, cache=True)(_take_turns)


def _one_turn(kernel: Any, packed: Any) -> Any:
    """A function that calls the kernel for a single turn, with its other arguments `packed`."""
    turn = ir.Function(kernel.module, TURN, f"{kernel.name}.turn")
    turn.linkage = "internal"
    builder = ir.IRBuilder(turn.append_basic_block())
    number, address = turn.args
    arguments = builder.load(builder.inttoptr(address, packed.as_pointer()))
    # Numba's own two arguments come first: the places for a result and for an exception.
    places = [builder.alloca(each.type.pointee) for each in kernel.args[:2]]
    turns = WORD(0), number, builder.add(number, WORD(1))
    builder.call(kernel, [*places, *turns, *cgutils.unpack_tuple(builder, arguments, len(packed))])
    builder.ret_void()
    return turn


def _share(_: Any, turns: Turns) -> Any:
    """Use as `for k in range(*share(turns))`, in a kernel whose first argument is `turns`.

    That loop must be all that the kernel does, and it must raise nothing.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kernel, (pool, first, end) = builder.function, cgutils.unpack_tuple(builder, values[0])
        is_shared = cgutils.is_not_null(builder, pool)
        with builder.if_then(is_shared):
            packed = cgutils.make_anonymous_struct(builder, kernel.args[5:])
            parts = _one_turn(kernel, packed.type), cgutils.alloca_once_value(builder, packed)
            turn, arguments = (builder.ptrtoint(each, WORD) for each in parts)
            builder.call(builder.inttoptr(pool, POOL.as_pointer()), [turn, end, arguments])
        left = builder.select(is_shared, end, first), end
        return context.make_tuple(builder, signature.return_type, left)

    return types.UniTuple(types.int64, 2)(turns), emit


share: Any = intrinsic(_share)
