"""Writing files so that they appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labfit.errors import LabFitError

File = str | Path  # as a user of the Python API may name one
HDF5 = (".h5", ".hdf5", ".nxs")


def check_new(name: File, *suffixes: str) -> Path:
    """Refuse a name that cannot be written, before any work is spent on its content."""
    path = Path(name).expanduser()
    if suffixes and path.suffix.lower() not in suffixes:
        raise LabFitError(f"The name {path} must end in {' or '.join(suffixes)}.")
    if os.path.lexists(path):
        raise LabFitError(f"{path} exists, and LabFit never overwrites a file. Use another name.")
    if not path.parent.is_dir():
        raise LabFitError(f"There is no folder {path.parent}. Create it, or choose another.")
    return path


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the unused name `path` once it is on the disk."""
    path = check_new(path)
    try:
        with _drafted(path, lambda draft: draft.rename(check_new(path))) as draft:
            yield draft
    except OSError as error:
        raise LabFitError(f"Cannot write {path}: {reason(error)}. Choose another place.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the place of any file at `path` in one step.

    A link stays a link, and the file keeps its permissions.
    """
    target = path.resolve()
    try:
        if target.exists():
            target.open("r+b").close()  # renaming would get past a file that is read-only
        with _drafted(target, lambda draft: draft.replace(target)) as draft:
            yield draft
            with suppress(OSError):  # there is no such file yet, or a share has no permissions
                shutil.copymode(target, draft)
    except OSError as error:
        raise LabFitError(f"Cannot write {path}: {reason(error)}. It is unchanged.") from None


@contextmanager
def _drafted(path: Path, finish: Callable[[Path], object]) -> Iterator[Path]:
    draft = path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        finish(draft)
    finally:
        with suppress(OSError):
            draft.unlink()


def reason(error: Exception) -> str:
    """The system's own few words, where HDF5 gives a paragraph."""
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else str(error)
