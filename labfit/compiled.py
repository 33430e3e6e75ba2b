"""The decorator for loops that NumPy cannot express, and the disk cache of every kernel.

Importing this gives LabFit's functions with `cache=True` a cache that cannot stop a run.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, config, dispatcher
from numba.core.sigutils import normalize_signature

from labfit.folders import folder

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled for one thread and cached on disk. It releases the GIL, and assumes no NaN."""
    jit = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(Function, jit(function))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Compiles afresh what a power cut has damaged, and goes on if the disk is full."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that compile at once can file different code under one name.
        return loaded if loaded and loaded.signature.args == normalize_signature(sig)[0] else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def _cache_for(function: Callable[..., Any]) -> Any:
    """Numba's usual places first, then LabFit's own folder, and else no cache."""
    if not function.__module__.startswith("labfit"):
        return caching.FunctionCache(function)
    with suppress(RuntimeError):  # none of them can be written
        return _Cache(function)
    usual = config.CACHE_DIR
    try:
        config.CACHE_DIR = str(folder("compiled", cache=True))
        return _Cache(function)
    except (OSError, RuntimeError):
        return caching.NullCache()
    finally:
        config.CACHE_DIR = usual


# Numba has no setting for this.
dispatcher.FunctionCache = _cache_for  # type: ignore[attr-defined]
