"""Opening a run file: one writer at a time, and any number of readers."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import h5py
from filelock import Timeout

from labfit.errors import LabFitError
from labfit.files import reason
from labfit.locks import has_locks, lock
from labfit.recording.shots import add_columns
from labfit.recording.superblock import Unmarked, repair

FORMAT = "LabFit run"
VERSION = 2
PATIENCE = 0.5  # seconds to wait for the lock, which a reader may just be testing
ATTEMPTS = 8
T = TypeVar("T")


def _lock_file(path: Path) -> Path:
    return Path(f"{path.resolve()}.lock")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, which HDF5's own mark outlives."""
    held = lock(_lock_file(path), PATIENCE)
    try:
        held.acquire()
    except Timeout:
        text = f"{path} is being written by a run. Let it end, or stop it."
        if not has_locks(path.parent):  # nothing tells whether another computer's process lives
            text += f" If it ran on another computer, and crashed, delete {_lock_file(path)}."
        raise LabFitError(text) from None
    except OSError as error:
        raise LabFitError(f"Cannot write in {path.parent}: {reason(error)}.") from None
    try:
        yield
    finally:
        held.release()
        with suppress(OSError):
            _lock_file(path).unlink()


def is_live(path: Path) -> bool:
    try:
        if _lock_file(path).exists():
            with lock(_lock_file(path)):
                pass
    except OSError as error:  # a folder that we may not write in tells us nothing
        return isinstance(error, Timeout)
    return False


def read(path: Path, take: Callable[[h5py.Group], T]) -> T:
    """What `take` finds in the run's entry, as it is now. The file is never changed."""
    if not os.path.isfile(path):  # noqa: PTH113, since Path.is_file raises on a bad name
        raise LabFitError(f"There is no run file {path}. Check the name.")
    for attempt in range(ATTEMPTS):
        try:
            with Unmarked(path) as source, h5py.File(source, "r", rdcc_nbytes=0) as file:
                _check_format(path, file)
                return take(file["entry"])
        except (OSError, KeyError, RuntimeError) as error:
            # Checksums also fail on what a live writer is just replacing.
            cause = reason(error)
            time.sleep(0.005 * attempt)
    raise LabFitError(f"Cannot read {path} ({cause}). Is it a LabFit run, and a whole copy?")


def _check_format(path: Path, file: h5py.File) -> None:
    if str(file.attrs.get("format")) != FORMAT:
        raise LabFitError(f"{path} is not a LabFit run. Choose a file made by training.")
    if (version := file.attrs["format_version"]) > VERSION:
        raise LabFitError(
            f"{path} has format version {version}, and this LabFit reads up to {VERSION}."
            " Install a newer LabFit."
        )


def upgrade(path: Path) -> None:
    """For the sole writer, before it adds shots. Nothing that the file holds is changed."""
    if read(path, lambda entry: entry.file.attrs["format_version"]) == VERSION:
        return
    try:
        repair(path)
        with h5py.File(path, "r+", libver=("v110", "v110"), locking=has_locks(path.parent)) as file:
            add_columns(file["entry/shots"])
            file.flush()
            file.attrs.modify("format_version", VERSION)
    except OSError as error:
        raise LabFitError(f"Cannot write to {path}: {reason(error)}.") from None


def open_to_append(path: Path) -> h5py.File:
    """For the sole writer. Opened straight into SWMR mode, so that no moment is unsafe."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    # Without buffers, values reach the system in the order in which they are written.
    access.set_cache(0, 1, 0, 1.0)
    access.set_sieve_buf_size(0)
    if not has_locks(path.parent):
        access.set_file_locking(False, False)
    mode = h5py.h5f.ACC_RDWR | h5py.h5f.ACC_SWMR_WRITE
    try:
        repair(path)
        return h5py.File(h5py.h5f.open(os.fsencode(path), mode, access))
    except OSError as error:
        raise LabFitError(
            f"Cannot add to {path} ({reason(error)}). Close it in other programs, and check that"
            " it is not read-only."
        ) from None
