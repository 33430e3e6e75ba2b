"""One pool of threads, Numba's, does all parallel work. BLAS runs inside it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401 - loads the BLAS that Numba calls, so that it can be limited
from threadpoolctl import threadpool_limits

from labfit.compiled import Function
from labfit.model.signals import Array

# GNU OpenMP spins for milliseconds while it waits for a thread. On a busy computer that thread
# needs the very core that is spinning, and training becomes fifty times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


class _Pool:
    """Lets one thread at a time into the kernels, as Numba's fallback pool requires.

    When other programs hold the cores, waiting for a second thread costs more than it saves.
    So after waiting longer than it has worked, the caller goes on alone, for longer each time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._elapsed = self._worked = self._rest = self._alone_until = 0.0

    def run(self, kernel: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        with self._lock:
            began = time.perf_counter()
            if began < self._alone_until:
                threads = numba.get_num_threads()
                numba.set_num_threads(1)
                try:
                    return kernel(*arguments)
                finally:
                    numba.set_num_threads(threads)
            worked = time.thread_time()
            kernel(*arguments)
            self._worked += time.thread_time() - worked
            self._elapsed += time.perf_counter() - began
            if self._elapsed > 0.05:
                crowded = self._worked < self._elapsed / 2
                self._rest = min(2 * self._rest + 0.05, 2) if crowded else 0
                self._alone_until = began + self._rest
                self._elapsed = self._worked = 0.0
            return None


_POOL = _Pool()
EXACT: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """For use inside kernels."""
    return cast(Function, numba.njit(function, forceinline=True, **EXACT, **INNER))


def routine(function: Function) -> Function:
    """Too large to inline. It may not allocate, which spares it the counting of references."""
    return cast(Function, numba.njit(function, _nrt=False, **EXACT, **INNER))


def entry(function: Function) -> Function:
    """A routine that Python calls too. Cached on disk."""
    return cast(Function, numba.njit(function, _nrt=False, nogil=True, cache=True, **EXACT))


def threaded(function: Function) -> Function:
    """A kernel with a `prange` and no result, cached on disk."""
    kernel = numba.njit(function, parallel=True, nogil=True, cache=True, error_model="numpy")

    @wraps(function)
    def run(*arguments: Any) -> None:
        _POOL.run(kernel, arguments)

    return cast(Function, run)


def one_pool() -> AbstractContextManager[object]:
    """Stop BLAS from starting threads of its own, which would spin against Numba's."""
    return cast(AbstractContextManager[object], threadpool_limits(1, user_api="blas"))


@threaded
def _multiply(a: Array, b: Array, out: Array, parts: int) -> None:
    for part in numba.prange(parts):
        first, last = part * len(a) // parts, (part + 1) * len(a) // parts
        np.dot(a[first:last], b, out[first:last])


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """`a @ b`. The split depends on shapes alone, so any thread count gives the same bits."""
    if len(b) == 1:  # an outer product, at which BLAS is slow
        return cast(Array, np.multiply(a, b, out))
    if a.size * b.shape[1] < 1_000_000 or len(a) < 16 or not b.flags.forc:
        return cast(Array, np.dot(a, b, out))
    out = np.empty((len(a), b.shape[1]), a.dtype) if out is None else out
    _multiply(np.ascontiguousarray(a), b, out, 2 if len(a) < 512 else 4)
    return out
