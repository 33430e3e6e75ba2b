"""One pool of threads, Numba's, does all parallel work. BLAS runs inside it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401 - loads the BLAS that Numba calls, so that it can be limited
from threadpoolctl import threadpool_limits

from labfit.compiled import Function
from labfit.model.kernels.sharing import Turns, all_threads, share
from labfit.model.signals import Array

# GNU OpenMP spins for milliseconds while it waits for a thread. On a busy computer that thread
# needs the very core that is spinning, and training becomes fifty times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
THREADS: int = numba.config.NUMBA_NUM_THREADS
P = ParamSpec("P")


class _Pool:
    """Lets one thread at a time into the kernels, as Numba's fallback pool requires.

    When other programs hold the cores, waiting for a second thread costs more than it saves.
    So after waiting longer than it has worked, the caller goes on alone, for longer each time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._elapsed = self._worked = self._rest = self._alone_until = 0.0

    def run(self, kernel: Callable[..., None], turns: int, arguments: tuple[Any, ...]) -> None:
        if turns < 2 or THREADS < 2 or time.perf_counter() < self._alone_until:
            return kernel((0, 0, turns), *arguments)
        with self._lock:
            pool, began = all_threads().address, time.perf_counter()
            worked = time.thread_time()
            kernel((pool, 0, turns), *arguments)
            self._worked += time.thread_time() - worked
            self._elapsed += time.perf_counter() - began
            if self._elapsed > 0.05:
                crowded = self._worked < self._elapsed / 2
                self._rest = min(2 * self._rest + 0.05, 2) if crowded else 0
                self._alone_until = began + self._rest
                self._elapsed = self._worked = 0.0
            return None


_POOL = _Pool()
# Kernels allocate nothing, which spares them the counting of references.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
INNER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """For use inside kernels."""
    return cast(Function, numba.njit(function, forceinline=True, **INNER))


def routine(function: Function) -> Function:
    """The same, but too large to inline."""
    return cast(Function, numba.njit(function, **INNER))


def merged(function: Function) -> Function:
    """The body of one kernel. Merged before compiling, it is not compiled twice."""
    return cast(Function, numba.njit(function, inline="always", **INNER))


def entry(function: Function) -> Function:
    """A kernel that Python calls. Cached on disk."""
    options = OPTIONS | {"nogil": True, "cache": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, **options))


def threaded(function: Callable[Concatenate[int, P], None]) -> Callable[Concatenate[int, P], None]:
    """A kernel with a loop to `share`. For its `turns`, Python passes how many there are."""
    kernel = entry(function)

    @wraps(function)
    def run(turns: int, /, *arguments: P.args, **_: P.kwargs) -> None:
        _POOL.run(kernel, turns, arguments)

    return run


def one_pool() -> AbstractContextManager[object]:
    """Stop BLAS from starting threads of its own, which would spin against Numba's."""
    return cast(AbstractContextManager[object], threadpool_limits(1, user_api="blas"))


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=True)  # type: ignore[untyped-decorator]
def _dot(a: Array, b: Array, out: Array) -> None:
    np.dot(a, b, out)  # which may allocate a copy


@threaded
def _multiply(turns: Turns, a: Array, b: Array, out: Array, parts: int) -> None:
    for part in range(*share(turns)):
        first, last = part * len(a) // parts, (part + 1) * len(a) // parts
        _dot(a[first:last], b, out[first:last])


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """`a @ b`. The split depends on shapes alone, so any thread count gives the same bits."""
    if len(b) == 1:  # an outer product, at which BLAS is slow
        return cast(Array, np.multiply(a, b, out))
    if a.size * b.shape[1] < 1_000_000 or len(a) < 16 or not b.flags.forc:
        return cast(Array, np.dot(a, b, out))
    out = np.empty((len(a), b.shape[1]), a.dtype) if out is None else out
    if (len(b), *out.shape, b.dtype, out.dtype) != (
        a.shape[1],
        len(a),
        b.shape[1],
        a.dtype,
        a.dtype,
    ):
        raise ValueError("the matrices do not fit")
    parts = 2 if len(a) < 512 else 4
    _multiply(parts, np.ascontiguousarray(a), b, out, parts)
    return out


@threaded
def _gather(turns: Turns, groups: Array) -> None:
    for half in range(*share(turns)):
        for group in range(1, len(groups)):
            for i in range(half * groups.shape[1] // 2, (half + 1) * groups.shape[1] // 2):
                groups[0, np.uint64(i)] += groups[np.uint64(group), np.uint64(i)]


def summed(groups: Array) -> Array:
    """Over the first axis of a contiguous array, which it may overwrite."""
    if groups[1:].size < 100_000:
        return cast(Array, groups.sum(0))
    _gather(2, groups.reshape(len(groups), -1))
    return cast(Array, groups[0])
