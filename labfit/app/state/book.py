"""The lab book's entries: runs, calibrations and measurements. They are read as an errand."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from labfit.app.state.results import SHORT, Origin, differing, score_name, score_text
from labfit.errors import LabFitError
from labfit.measurements.record import Measurement, is_measurement
from labfit.recording.journal import journal_of, move_into, read_journal
from labfit.recording.label import Label
from labfit.recording.run import Run
from labfit.settings import flat
from labfit.training.events import Result
from labfit_calibration.calibration import Calibration

RUN, CALIBRATION, MEASUREMENT = "Run", "Calibration", "Measurement"
HEADINGS = ("Name", "Kind", "When", "Rig", "Result", "Data", "Tags", "Notes")


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: str
    title: str  # what it is called until the operator names it
    when: datetime
    origin: Origin
    outcome: str
    score: float | None  # to sort by
    settings: dict[str, str]
    run: Run | None = None
    status: str = ""
    result: Result | None = None
    label: Label = field(default_factory=Label)
    stamp: tuple[int, ...] = ()  # the files' sizes and times when they were read

    @property
    def name(self) -> str:
        return self.label.name or self.title

    def texts(self) -> tuple[str, ...]:
        data = Path(self.settings.get("data.path", "")).name or self.settings.get("data.kind", "")
        notes = "; ".join(" ".join(note.text.split()) for note in self.label.notes.values())
        when, tags = f"{self.when.astimezone():%Y-%m-%d %H:%M:%S}", ", ".join(self.label.tags)
        return self.name, self.kind, when, str(self.origin), self.outcome, data, tags, notes

    def matches(self, search: str) -> bool:
        """Every word is in its row or its values, and every `setting=value` holds."""
        text = " ".join([*self.texts(), self.path.name, *self.settings.values()]).casefold()
        for word in re.sub(r"\s*=\s*", "=", search.casefold()).split():
            key, equals, value = word.partition("=")
            named = (v for k, v in self.settings.items() if f".{k}".casefold().endswith(f".{key}"))
            values = (_plain(part) for each in named for part in (each, *re.split(", | ", each)))
            if word not in text and not (equals and _plain(value) in values):
                return False
        return True


def _plain(value: str) -> str:
    return value.replace("µ", "u").replace(" ", "").casefold()


def legend(entries: list[Entry]) -> list[str]:
    """Their names. Those that share one are told apart by a setting, or else by their time."""
    names = []
    for entry in entries:
        alike = [each for each in entries if each.name == entry.name]
        telling = (
            key
            for key in differing([each.settings for each in alike])
            if len({each.settings.get(key) for each in alike}) == len(alike)
        )
        if key := next(telling, ""):
            value = Path(entry.settings.get(key, "not set")).name
            detail = (
                value if key == "rig.used" else f"{key.split('.')[-1].replace('_', ' ')} {value}"
            )
        else:
            detail = f"{entry.when.astimezone():%d %b %H:%M:%S}"
        names.append(entry.name + f", {detail}" * (len(alike) > 1))
    return names


def list_entries(paths: Iterable[Path], known: list[Entry]) -> list[Entry]:
    """The newest first. Other files are passed over, and unchanged ones are not read again."""
    old, entries = {entry.path: entry for entry in known}, []
    for path in paths:
        with suppress(LabFitError, OSError):
            entry = old.get(path)
            fresh = entry and entry.stamp == _stamp(path) and entry.status != "running"
            entries.append(entry if entry and fresh else read_entry(path))
    return sorted(entries, key=lambda entry: (entry.when, entry.stamp[1]), reverse=True)


def read_entry(path: Path) -> Entry:
    stamp, problems = _stamp(path), []
    for read in [_measurement] if is_measurement(path) else [_run, _calibration]:
        try:
            entry = read(path)
            break
        except LabFitError as error:
            problems.append(error)
    else:
        raise problems[0]
    try:
        if entry.run:
            move_into(entry.run)
        label = Label.of((entry.run.log() if entry.run else []) + read_journal(path))
    except LabFitError as error:  # which must not hide the record itself
        return replace(entry, outcome=f"{entry.outcome} ▲ {error}", stamp=stamp)
    return replace(entry, label=label, stamp=stamp)


def _stamp(path: Path) -> tuple[int, ...]:
    states = [each.stat() for each in (path, journal_of(path)) if each is path or each.exists()]
    return tuple(value for state in states for value in (state.st_size, state.st_mtime_ns))


def _run(path: Path) -> Entry:
    run = Run(path)
    header, status = run.header, run.status
    result = Result.from_json(figures, header.metric) if (figures := run.result) else None
    score = result.score if result else None
    outcome = (
        status
        if score is None
        else f"{score_name(header.metric)} {score_text(header.metric, score)}"
    )
    rig = {"used": header.rig} | tomllib.loads(header.rig_file)
    settings = flat(tomllib.loads(header.recipe) | {"rig": rig, "version": run.versions})
    # An edited recipe is named after its run, whose date is in the next column.
    title = re.sub(r"-\d{8}-\d{6}(-\d+)?$", "", header.recipe_name)
    origin = Origin.of(header)
    if result:
        origin = origin._replace(digital=origin.digital or result.digital_recurrence)
        outcome += SHORT * result.short_of_twin
    return Entry(
        path, RUN, title, run.started, origin, outcome, score, settings, run, status, result
    )


def _measurement(path: Path) -> Entry:
    made = Measurement.load(path)
    outcome = "; ".join(filter(None, [made.summary(), "unfinished" * (not made.finished)]))
    rig = {"used": made.rig} | tomllib.loads(made.rig_file)
    values = {name: text for name, text, _ in made.table()} | flat(made.settings | {"rig": rig})
    origin = Origin.measured(made)
    return Entry(path, MEASUREMENT, made.kind, made.started, origin, outcome, None, values)


def _calibration(path: Path) -> Entry:
    made = Calibration.load(path)
    values = {row.name: " ± ".join(row.texts()) for row in made.table()}
    outcome = f"Residual {made.residual:.2g}, noise {made.floor:.2g}"
    when, origin = datetime.fromisoformat(made.created), Origin(made.rig, made.simulated)
    return Entry(path, CALIBRATION, "calibration", when, origin, outcome, made.residual, values)
