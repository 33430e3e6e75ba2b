"""The decorator for loops that NumPy cannot express, and the disk cache of every kernel.

Importing this gives LabFit's functions with `cache=True` a cache that cannot stop a run.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, ccallback, config, dispatcher, event
from numba.core.sigutils import normalize_signature

from labfit.events import COMPILER, Compiling
from labfit.folders import folder

Function = TypeVar("Function", bound=Callable[..., Any])
FAST: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
IMPORTED = re.compile(rb"^from (labfit[\w.]*) import", re.MULTILINE)
COMPILES = re.compile(
    rb"^(from|import) (numba|labfit\.compiled|labfit\.model\.kernels)", re.MULTILINE
)


def kernel(function: Function) -> Function:
    """Compiled for one thread and cached on disk. It releases the GIL, and assumes no NaN."""
    return cast(Function, numba.njit(function, cache=True, nogil=True, **FAST))


def helper(function: Function) -> Function:
    """A part of a `kernel` that allocates nothing, and that Python does not call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, _nrt=False, **FAST))


@cache
def _sources(module: str) -> dict[str, bytes]:
    """A module's source, and that of each module whose compiled code it may use."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    found = {module: source}
    for name in IMPORTED.findall(source):
        other = sys.modules.get(name.decode())
        if other and other.__file__ and COMPILES.search(Path(other.__file__).read_bytes()):
            found |= _sources(other.__name__)
    return found


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Compiles afresh what a power cut has damaged, and goes on if the disk is full."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba looks at the function's own file alone, though it inlines code from others.
        whole = b"".join(_sources(function.__module__).values())
        self._cache_file._source_stamp = (
            self._cache_file._source_stamp,
            hashlib.sha256(whole).digest(),
        )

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


class _Teller(event.Listener):  # type: ignore[misc]
    """Numba compiles a kernel's parts from within it, so their count shows that work goes on."""

    depth = parts = 0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        COMPILER.emit(Compiling(self.parts))

    def on_end(self, _: Any) -> None:
        self.depth, self.parts = self.depth - 1, self.parts + 1
        COMPILER.emit(Compiling(self.parts, finished=not self.depth))


event.register("numba:compile", _Teller())
# Numba has no setting for this.
dispatcher.FunctionCache = ccallback.FunctionCache = _cache_for  # type: ignore[attr-defined]
