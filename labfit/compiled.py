"""The decorator for loops that NumPy cannot express. The network's threaded ones have their own."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled for one thread and cached on disk. It releases the GIL, and assumes no NaN."""
    jit = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(Function, jit(function))
