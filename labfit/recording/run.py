"""Reading a run: finished, live or killed."""

import json
from collections import Counter
from dataclasses import fields
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from labfit.errors import LabFitError
from labfit.recording.access import is_live, read, sole_writer
from labfit.recording.checkpoints import Arrays, read_checkpoint
from labfit.recording.header import Header
from labfit.recording.label import Label, LogLine
from labfit.recording.shots import as_shot
from labfit.recording.table import as_text, committed, read_columns, read_rows
from labfit.recording.writer import appending
from labfit.rig.events import Shot

Status = Literal["running", "finished", "stopped", "failed", "killed"]
Columns = dict[str, NDArray[Any]]
PURPOSES = ("calibration", "training", "evaluation")
LAST = slice(-1, None)


class Run:
    """A run file. Every call reads only what it needs, as the file is at that moment.

    The file is not held open in between, so a `Run` never stands in a writer's way.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.header, self.started, self.versions = read(self.path, _setup)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @property
    def status(self) -> Status:
        live = is_live(self.path)  # asked first: a run may end between the two questions
        status = read(self.path, _status)
        if status == "running" and not live and not is_live(self.path):
            return "killed"
        return cast(Status, status)

    @property
    def result(self) -> dict[str, Any] | None:
        """What `labfit train --json` printed, once the run has finished."""
        rows = self._rows("result", LAST, "text")
        return json.loads(as_text(rows[0]["text"])) | {"run": str(self.path)} if rows else None

    def test_outputs(self) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Outputs and targets on the test split: (examples, scored steps, outputs)."""
        rows = self._rows("result", LAST)
        return (rows[0]["outputs"], rows[0]["targets"]) if rows else None

    def curve(self, name: Literal["training", "validation"]) -> Columns:
        """`step`, `loss`, `score`, `stage`, and `time` in seconds from the start."""
        if name not in ("training", "validation"):
            raise LabFitError(f'There is no curve {name!r}. Use "training" or "validation".')
        return self._columns(name)

    def checkpoint(self) -> tuple[Arrays, dict[str, Any]]:
        return read(self.path, read_checkpoint)[1:]

    def calibration(self, number: int = -1) -> bytes | None:
        """The bytes of a calibration file that was in use: by default the last."""
        rows = self._rows("calibrations", slice(number, number + 1 or None))
        return rows[0]["image"].tobytes() if rows else None

    def readings(self, start: int = 0) -> Columns:
        """A row for each shot from `start` on: the fields of `Reading`, `time`, `step`,
        `purpose`, whether its trace was `kept`, and the number of the `calibration` in use.
        """
        return self._columns("shots", start)

    def shot_counts(self) -> Counter[str]:
        """Shots by purpose, with those that calibrating took."""
        if result := self.result:  # it also counts shots that were fired and not accepted
            return Counter({purpose: result[f"{purpose}_shots"] for purpose in PURPOSES})
        counts = Counter(self.readings()["purpose"].tolist())
        return counts + Counter(calibration=int(self._columns("calibrations")["shots"].sum()))

    def kept_shots(self) -> NDArray[np.intp]:
        """The numbers of the shots that `shot` can give."""
        return np.flatnonzero(self.readings()["kept"])

    def shot(self, number: int = -1) -> Shot:
        """Shots count from 0. A negative number counts the kept ones from the end."""
        if number >= 0:
            for row in self._rows("shots", slice(number, number + 1)):
                if row["kept"]:
                    return as_shot(row)
        kept = self.kept_shots()
        if -len(kept) <= number < 0:
            return self.shot(int(kept[number]))
        if not len(kept):
            raise LabFitError(f"{self.path} holds no trace of a shot.")
        nearest = kept[np.abs(kept - float(number)).argmin()]
        raise LabFitError(
            f"{self.path} holds no trace of shot {number}. It has {len(kept)} traces, of shots"
            f" {kept[0]} to {kept[-1]}; the nearest is {nearest}."
        )

    def log(self) -> list[LogLine]:
        return [
            LogLine(
                self.started + timedelta(seconds=row["time"]), row["kind"], as_text(row["text"])
            )
            for row in self._rows("log", slice(None))
        ]

    def label(self) -> Label:
        return Label.of(self.log())

    def notes(self) -> list[LogLine]:
        """As last edited."""
        return list(self.label().notes.values())

    def add_note(self, text: str) -> None:
        """Refused while the run is being written."""
        with sole_writer(self.path), appending(self.path) as writer:
            writer.log("note", text)

    def _columns(self, table: str, start: int = 0) -> Columns:
        return read(self.path, lambda entry: read_columns(entry[table], start))

    def _rows(self, table: str, rows: slice, only: str = "") -> list[dict[str, Any]]:
        return read(self.path, lambda entry: read_rows(entry[table], rows, only))


def _setup(entry: Any) -> tuple[Header, datetime, dict[str, str]]:
    header = Header(**{field.name: _plain(entry["setup"][field.name]) for field in fields(Header)})
    versions = {name: _plain(value) for name, value in entry["versions"].items()}
    return header, datetime.fromisoformat(_plain(entry["start_time"])), versions


def _status(entry: Any) -> str:
    return "finished" if committed(entry["result"]) else str(_plain(entry["setup/status"]))


def _plain(dataset: Any) -> Any:
    value = dataset[()]
    return value.decode() if isinstance(value, bytes) else value.item()
