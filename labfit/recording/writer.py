"""The one writer of a run file."""

import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from labfit.errors import LabFitError
from labfit.files import reason
from labfit.recording import access
from labfit.recording.checkpoints import Arrays, read_checkpoint, write_checkpoint
from labfit.recording.skeleton import CURVES, now
from labfit.recording.table import Table, as_lines, read_columns, read_rows
from labfit.settings import si

TABLES = (*CURVES, "shots", "log", "calibrations", "result")
RESERVE = 4_000_000  # bytes left free, so that a run which fills the disk can still say so
FAILURES = (OSError, RuntimeError)  # h5py raises either for a failed write


def check_space(path: Path, needed: int) -> None:
    free = shutil.disk_usage(path.parent).free
    if free < needed + RESERVE:
        raise LabFitError(
            f"The disk is too full for {path}: it has {si(free, 'B', 3)} free, and the run needs"
            f" {si(needed + RESERVE, 'B', 3)}. Free some space, or keep fewer raw traces."
        )


class Writer:
    """Each call returns once a kill could no longer undo it. Any thread may call."""

    def __init__(self, path: Path, file: h5py.File, descriptor: int) -> None:
        self.path, self.entry = path, file["entry"]
        self.tables = {name: Table(self.entry[name]) for name in TABLES}
        self.started = datetime.fromisoformat(self.entry["start_time"].asstr()[()]).timestamp()
        self.broken = False
        self._lock = threading.RLock()
        self._checkpoints, _, self.state = access.read(path, read_checkpoint)
        self._descriptor = descriptor
        self._syncer = ThreadPoolExecutor(1, "labfit-sync")
        self._synced = self._saved = self._syncer.submit(os.fsync, descriptor)

    def append(self, table: str, row: Mapping[str, Any], compress: bool = False) -> None:
        with self._writing():
            if table != "log":
                check_space(self.path, sum(getattr(value, "nbytes", 0) for value in row.values()))
            self.tables[table].append({"time": time.time() - self.started, **row}, compress)
            # Shots go to the disk as they come, so that a checkpoint finds little left to sync.
            if table == "shots" and self._synced.done():
                self._sync()

    def log(self, kind: str, text: str, when: datetime | None = None) -> None:
        earlier = {"time": when.timestamp() - self.started} if when else {}
        self.append("log", {"kind": kind, "text": as_lines(text)} | earlier)

    def checkpoint(self, arrays: Arrays, state: Mapping[str, Any]) -> None:
        """The sync runs beside the next steps."""
        with self._writing():
            self._saved.result()  # the other slot is on the disk before this one is touched
            write_checkpoint(self.entry["checkpoints"], self._checkpoints + 1, arrays, state)
            self._checkpoints += 1
            self._sync()
            self._saved = self._synced

    def rewind(self) -> None:
        """Drop the curves' points after the checkpoint: those steps will be taken again."""
        with self._writing():
            for name in CURVES:
                steps = read_columns(self.entry[name])["step"]
                self.tables[name].cut(int(np.sum(steps <= self.state["step"])))

    def set_status(self, status: str) -> None:
        """Written in place, so it needs no free space."""
        with self._lock, suppress(*FAILURES):
            self.entry["setup/status"][()] = status.encode()
            self.entry["end_time"][()] = now().encode()

    def close(self) -> None:
        with self._lock:
            self._syncer.shutdown()
            try:
                self.entry.file.close()
                self._synced.result()
                os.fsync(self._descriptor)
            except FAILURES as error:
                if not self.broken:
                    raise self._failure(error) from None

    def _sync(self) -> None:
        def sync(previous: Future[None]) -> None:
            previous.result()  # the system reports a failed write only once, so hand it on
            os.fsync(self._descriptor)

        self._synced = self._syncer.submit(sync, self._synced)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            if self.broken:
                raise self._failure(OSError("an earlier write failed"))
            try:
                yield
            except FAILURES as error:
                self.broken = True
                raise self._failure(error) from None

    def _failure(self, error: Exception) -> LabFitError:
        return LabFitError(
            f"Cannot write to {self.path}: {reason(error)}. What was recorded is safe."
            " Make room on the disk, or move the file, and resume the run."
        )


@contextmanager
def appending(path: Path) -> Iterator[Writer]:
    """Open an existing run, killed or not. The caller is its `sole_writer`."""
    # A copy that was cut short is refused here, before a repair would pad it with zeros.
    access.read(path, lambda entry: [read_rows(entry[name], slice(-1, None)) for name in TABLES])
    with ExitStack() as stack:
        handle = stack.enter_context(access.open_to_append(path))
        # Windows syncs only through a handle that may write.
        writer = Writer(path, handle, stack.enter_context(path.open("r+b")).fileno())
        stack.callback(writer.close)
        yield writer
