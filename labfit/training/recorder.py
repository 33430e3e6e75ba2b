"""The listener that writes a run's events to its file."""

import io
import json
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from labfit.errors import LabFitError, Stopped
from labfit.events import Event, Listener, Notice
from labfit.files import check_new, new_file
from labfit.recording.access import sole_writer, upgrade
from labfit.recording.header import Header
from labfit.recording.run import Run
from labfit.recording.shots import as_row
from labfit.recording.skeleton import skeleton
from labfit.recording.table import CHUNK_BYTES, as_lines, read_rows
from labfit.recording.writer import Writer, appending, check_space
from labfit.rig.events import Shot
from labfit.training.events import Checkpoint, Finished, Step, Validated
from labfit_calibration.events import Calibrated

# Codes are compressed while they come at fewer bytes a second than this. Deflate manages about
# 100 MB. A real rig leaves the computer waiting, but a simulated one needs it.
COMPRESS_BELOW = {"real": 50e6, "simulated": 5e6}
MAX_PENDING = 16


@contextmanager
def recording(
    path: Path,
    header: Header,
    first: Checkpoint,
    code_type: np.dtype[Any] | None = None,
    keep_every: int = 1,
    expected_bytes: int = 0,
) -> Iterator[Listener]:
    """Record a new run. Of every `keep_every` shots one keeps its trace; with 0, none does."""
    check_new(path)
    codes = np.int8 if code_type is None else code_type
    image = skeleton(header, first.arrays, first.state, codes, keep_every)
    check_space(path, expected_bytes + len(image))
    with sole_writer(path):
        with new_file(path) as draft:
            draft.write_bytes(image)
        del image
        with _listening(path) as recorder:
            yield recorder


@contextmanager
def resuming(path: Path, expected_bytes: int = 0) -> Iterator[Listener]:
    """Go on recording a run from its last checkpoint. Every shot that it has fired stays."""
    Run(path)  # refuses what is not a run of a known version, before anything is written
    check_space(path, expected_bytes)
    with sole_writer(path):
        upgrade(path)
        with _listening(path) as recorder:
            recorder.writer.rewind()
            recorder.writer.log("notice", f"Resumed at step {recorder.step}.")
            yield recorder


@contextmanager
def _listening(path: Path) -> Iterator["Recorder"]:
    with appending(path) as writer:
        status = "stopped"
        try:
            writer.set_status("running")
            with ThreadPoolExecutor(1, "labfit-record") as thread:
                yield (recorder := Recorder(writer, thread))
                recorder.wait()
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, Stopped):
                status = "failed"
            with suppress(LabFitError):
                said = isinstance(error, LabFitError)
                kind = "error" if status == "failed" else "notice"
                writer.log(kind, str(error) if said else f"Ended by {error!r}.")
            raise
        finally:
            writer.set_status("finished" if writer.tables["result"].rows else status)


class Recorder:
    """Writes a shot while the next is fired, and is never more than that one shot behind."""

    def __init__(self, writer: Writer, thread: ThreadPoolExecutor) -> None:
        self.writer, self.thread, self.step = writer, thread, writer.state["step"]
        self.pending: deque[Future[None]] = deque()
        setup = writer.entry["setup"]
        self.keep_every = int(setup["keep_every"][()])
        self.compress_below = COMPRESS_BELOW["simulated" if setup["simulated"][()] else "real"]
        self.last_shot = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            # It may come while outputs are being turned off, which nothing may interrupt.
            # A broken writer speaks up at the next step.
            self.thread.submit(
                self.writer.log, "warning" if event.warning else "notice", event.text
            )
            return
        if isinstance(event, Shot):
            event = replace(event, signals=replace(event.signals, J=event.signals.J.copy()))
            self.wait()
        if isinstance(event, Shot | Step | Validated | Calibrated | Checkpoint | Finished):
            self.pending.append(self.thread.submit(self._write, event, time.monotonic()))
        if isinstance(event, Checkpoint | Finished) or len(self.pending) > MAX_PENDING:
            self.wait()

    def wait(self) -> None:
        """Until all is committed. Raises what went wrong meanwhile."""
        while self.pending:
            self.pending.popleft().result()

    def _write(self, event: Event, when: float) -> None:
        match event:
            case Shot():
                self._shot(event, when)
            case Step() | Validated():
                self._point(event)
            case Checkpoint(arrays, state):
                self.writer.checkpoint(arrays, state)
            case Calibrated(calibration):
                calibration.save(image := io.BytesIO())
                row = {"image": np.frombuffer(image.getbuffer(), "u1"), "shots": calibration.shots}
                self.writer.append("calibrations", row)
            case Finished(result, outputs, targets):
                figures = {key: value for key, value in result.as_json().items() if key != "run"}
                row = {"text": as_lines(json.dumps(figures)), "score": result.score}
                self.writer.append("result", row | {"outputs": outputs, "targets": targets})

    def _point(self, event: Step | Validated) -> None:
        name = "training" if isinstance(event, Step) else "validation"
        row = {key: getattr(event, key) for key in ("stage", "step", "loss", "score")}
        if event.step == self.writer.state["step"]:  # a resumed run may repeat this point
            for last in read_rows(self.writer.entry[name], slice(-1, None)):
                if (last["stage"], last["step"]) == (event.stage, event.step):
                    return
        self.writer.append(name, row)
        self.step = event.step

    def _shot(self, shot: Shot, when: float) -> None:
        tables, size = self.writer.tables, shot.trace.codes.nbytes
        if not np.can_cast(shot.trace.codes.dtype, tables["shots"].pools["codes"].dtype):
            raise LabFitError(
                f"{self.writer.path} cannot hold this oscilloscope's codes. Use the oscilloscope"
                " that the run began with."
            )
        keep = self.keep_every > 0 and tables["shots"].rows % self.keep_every == 0
        row = as_row(shot, keep) | {"step": self.step}
        row["calibration"] = tables["calibrations"].rows - 1
        affordable = self.compress_below * (when - self.last_shot)
        self.writer.append("shots", row, size <= max(affordable, CHUNK_BYTES["packed pool"]))
        if keep:
            self.last_shot = when
