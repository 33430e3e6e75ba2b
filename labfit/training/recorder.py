"""The listener that writes a run's events to its file."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from labfit_calibration.events import Calibrated

from labfit.errors import LabFitError, Stopped
from labfit.events import Event, Listener, Notice
from labfit.recording.access import sole_writer
from labfit.recording.files import check_new, new_file
from labfit.recording.header import Header
from labfit.recording.run import Run
from labfit.recording.shots import as_row
from labfit.recording.skeleton import skeleton
from labfit.recording.table import CHUNK_BYTES, as_lines, read_rows
from labfit.recording.writer import Writer, appending, check_space
from labfit.rig.events import Shot
from labfit.training.events import Checkpoint, Finished, Step, Validated

# Deflate manages about 60 MB a second. Below this rate of codes it takes under a tenth of the time.
COMPRESS_BELOW = 5e6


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
    with sole_writer(path), _listening(path) as recorder:
        recorder.writer.rewind()
        recorder.writer.log("notice", f"Resumed at step {recorder.step}.")
        yield recorder


@contextmanager
def _listening(path: Path) -> Iterator["Recorder"]:
    with appending(path) as writer:
        status = "stopped"
        try:
            writer.set_status("running")
            yield Recorder(writer)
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
    def __init__(self, writer: Writer) -> None:
        self.writer, self.step = writer, writer.state["step"]
        self.keep_every = int(writer.entry["setup/keep_every"][()])
        self.last_shot = time.monotonic()

    def __call__(self, event: Event) -> None:
        match event:
            case Shot():
                self._shot(event)
            case Step() | Validated():
                self._point(event)
            case Checkpoint(arrays, state):
                self.writer.checkpoint(arrays, state)
            case Notice(text, warning):
                # A notice may come while outputs are being turned off, which nothing may
                # interrupt. A broken writer speaks up at the next step.
                with suppress(LabFitError):
                    self.writer.log("warning" if warning else "notice", text)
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

    def _shot(self, shot: Shot) -> None:
        tables, size = self.writer.tables, shot.trace.codes.nbytes
        if not np.can_cast(shot.trace.codes.dtype, tables["shots"].pools["codes"].dtype):
            raise LabFitError(
                f"{self.writer.path} cannot hold this oscilloscope's codes. Use the oscilloscope"
                " that the run began with."
            )
        keep = self.keep_every > 0 and tables["shots"].rows % self.keep_every == 0
        row = as_row(shot, keep) | {"step": self.step}
        row["calibration"] = tables["calibrations"].rows - 1
        affordable = COMPRESS_BELOW * (time.monotonic() - self.last_shot)
        self.writer.append("shots", row, size <= max(affordable, CHUNK_BYTES["packed pool"]))
        if keep:
            self.last_shot = time.monotonic()
