"""One pool of threads, Numba's, does all parallel work. BLAS runs inside it."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401 - loads the BLAS that Numba calls, so that it can be limited
from threadpoolctl import threadpool_limits

from labfit.network.signals import Array

# GNU OpenMP spins for milliseconds while it waits for a thread. On a busy computer that thread
# needs the very core that is spinning, and training becomes fifty times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

Function = TypeVar("Function", bound=Callable[..., Any])
_POOL = threading.Lock()  # Numba's fallback pool aborts the process if two threads enter it


def compiled(function: Function) -> Function:
    """For use inside kernels."""
    options = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
    return cast(
        Function, numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    )


def threaded(function: Function) -> Function:
    """A kernel with a `prange`, cached on disk."""
    kernel = numba.njit(function, parallel=True, nogil=True, cache=True, error_model="numpy")

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with _POOL:
            return kernel(*arguments)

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
    if a.size * b.shape[1] < 1_000_000 or len(a) < 16 or not b.flags.forc:
        return cast(Array, np.dot(a, b, out))
    out = np.empty((len(a), b.shape[1]), a.dtype) if out is None else out
    _multiply(np.ascontiguousarray(a), b, out, 2 if len(a) < 512 else 4)
    return out
