"""Locks between processes, on any file system."""

import errno
import secrets
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock

NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}


def has_locks(folder: Path) -> bool:
    """Some network shares have none."""
    trial = folder / f".lock-{secrets.token_hex(6)}"
    try:
        with FileLock(trial, timeout=0, fallback_to_soft=False):
            return True
    except OSError as error:  # any other error is for the real lock to report
        return error.errno not in NO_LOCKS
    finally:
        with suppress(OSError):
            trial.unlink()


def lock(path: Path, patience: float = 0) -> BaseFileLock:
    """A lock that its process's death releases. Taking it may raise `filelock.Timeout`.

    Where the system has none, the file itself is the lock, and names the process that holds it.
    """
    kind = FileLock if has_locks(path.parent) else SoftFileLock
    return kind(path, timeout=patience, thread_local=False)
