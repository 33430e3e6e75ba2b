"""Signals to classify: a folder for each class, or a UCR-style file with a signal in each row."""

import unicodedata
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.groups import linked, notes_on_groups
from labfit.data.settings import DataSettings
from labfit.data.signals import rows
from labfit.data.signals.waveforms import (
    SUFFIXES,
    Recording,
    from_sheet,
    is_clutter,
    read_waveform,
    signal_files,
)
from labfit.data.source import (
    MAX_VALUES,
    Array,
    RawData,
    checksum,
    classes_of,
    one_hot,
    points,
    split_at_random,
)
from labfit.data.tables import columns
from labfit.data.tables.files import check_size, read_sheet
from labfit.data.tables.gaps import counted
from labfit.data.tables.roles import Column
from labfit.errors import LabFitError

DEFAULT_SAMPLES, SPECTRUM_SAMPLES = 1000, 128
SHEETS = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".npz", ".npy")
FOLDER = "folder"  # what names a subject, where signals are files


@dataclass(frozen=True)
class Labelled:
    labels: list[str]
    waveforms: list[Recording]
    subjects: dict[str, list[str]]  # by the column that names them
    found: list[Column]  # the columns that are not samples


def signals(settings: DataSettings, known: Schema | None) -> RawData:
    path = settings.existing_path()
    train, test = _own_split(path, "train"), _own_split(path, "test")
    parts = [
        _read(part, settings, known) for part in ((train, test) if train and test else (path,))
    ]
    first, waveforms = parts[0], [waveform for part in parts for waveform in part.waveforms]
    names, labels = classes_of([label for part in parts for label in part.labels], known)
    band = known.band if known else _band(settings, first.waveforms)
    longest = min(DEFAULT_SAMPLES, max(len(waveform.values) for waveform in first.waveforms))
    samples = settings.samples or (
        known.samples if known else SPECTRUM_SAMPLES if band else longest
    )
    # Two files may each number their subjects from 1, so only a named column links them.
    subjects = {
        name: [
            f"{'' if settings.group else i}:{text}" if text else None
            for i, part in enumerate(parts)
            for text in part.subjects.get(name, [""] * len(part.labels))
        ]
        for name in first.subjects
    }
    is_own = settings.kind == "signals"
    schema = Schema(
        version=known.version if known else 1 + is_own,
        task="classification",
        inputs=1 if settings.sequence else samples,
        outputs=len(names),
        output_names=names,
        input_points=() if settings.sequence else (points(samples),),
        left_out=tuple(column.name for column in first.found if column.reason),
        subjects=tuple(subjects),
        samples=samples,
        band=band,
        checksum=checksum([labels, *(waveform.values for waveform in waveforms)]),
    )
    inputs, targets, groups = sampled(waveforms, schema), one_hot(labels, len(names)), None
    if schema.version > 1:
        # By their own samples, so that `data.samples` cannot change the split.
        digests = [int(checksum([waveform.values])[:12], 16) for waveform in waveforms]
        groups = linked([*(np.array(s, object) for s in subjects.values()), np.array(digests)])
    own = np.arange(len(first.labels), len(labels))
    held = own if len(own) and not settings.test else 0.2
    notes = columns.notes_on(first.found, settings) if first.found and not known else []
    notes += [] if known else notes_on_groups(groups, schema.subjects, "signals")
    if groups is not None and held is own and not known:
        shared = np.count_nonzero(np.isin(groups[: own[0]], groups[own]))
        text = f"Left out {counted(shared, 'training signal')} whose group is in the test set."
        notes += [text] if shared else []
    split = partial(split_at_random, settings, labels, held, 0.15, groups)
    scaling: Any = "signal" if is_own and not settings.sequence else "together"
    beside = {} if groups is None else {"groups": groups}
    return RawData(schema, inputs, targets, split, scaling, tuple(notes), beside)


def sampled(waveforms: list[Recording], schema: Schema) -> Array:
    samples = schema.samples or schema.inputs
    if len(waveforms) * samples > MAX_VALUES:
        raise LabFitError(f"The signals would take over {MAX_VALUES:,} values. Lower data.samples.")
    return np.array([waveform.on(samples, schema.band) for waveform in waveforms])


def unlabelled(path: Path, settings: DataSettings, schema: Schema) -> list[Recording]:
    """One signal's file, a folder of them, or a table with a signal in each row."""
    if path.is_dir() or path.suffix.lower() not in SHEETS:
        return _waveforms(signal_files(path) if path.is_dir() else [path], path, settings)
    sheet = read_sheet(path)
    if sheet.frame.notna().all().sum() < min(10, schema.samples or schema.inputs):
        return [from_sheet(sheet, settings.columns)]
    return rows.unlabelled(sheet, settings, schema)


def _own_split(path: Path, part: str) -> Path | None:
    """A folder named `part`, or a file such as ECG200_TRAIN.txt."""
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        is_file = child.stem.lower().endswith(f"_{part}") and child.suffix.lower() in SUFFIXES
        if (is_file or child.name.lower() == part) and not is_clutter(child.name):
            return child
    return None


def _read(path: Path, settings: DataSettings, known: Schema | None) -> Labelled:
    if not path.is_dir():
        sheet = read_sheet(path)
        found = rows.beside_samples(sheet, settings, known)
        label = next(column.place for column in found if column.role == "target")
        subjects = {c.name: sheet.texts(c.place, gaps=True) for c in found if c.binds}
        waveforms = rows.signals(sheet, [column.place for column in found], known)
        return Labelled(columns.labels(sheet, label), waveforms, subjects, found)
    classes = [c for c in sorted(path.iterdir()) if c.is_dir() and not is_clutter(c.name)]
    if not classes:
        raise LabFitError(
            f"{path} has no folder for each class, nor a pair of files NAME_TRAIN.txt and "
            "NAME_TEST.txt. Name the folder that holds them."
        )
    files = [(folder.name, file) for folder in classes for file in signal_files(folder)]
    waveforms = _waveforms([file for _, file in files], path, settings)
    labels = [unicodedata.normalize("NFC", name) for name, _ in files]
    # Folders within the classes' folders are subjects, if there are enough of them to split.
    inner = ["/".join(file.relative_to(path).parts[1:-1][:1]) for _, file in files]
    is_grouped = len(set(inner) - {""}) >= 5 if settings.group is None else bool(settings.group)
    if settings.group and (settings.group != FOLDER or not any(inner)):
        raise LabFitError(
            f"{path} has no column {settings.group!r}. Give each subject a folder within its "
            f'class\'s folder, and set data.group = "{FOLDER}".'
        )
    return Labelled(labels, waveforms, {FOLDER: inner} if is_grouped else {}, [])


def _waveforms(files: list[Path], path: Path, settings: DataSettings) -> list[Recording]:
    check_size(path, sum(file.stat().st_size for file in files if file.exists()))
    return [read_waveform(file, settings.columns) for file in files]


def _band(settings: DataSettings, waveforms: list[Recording]) -> float:
    """The highest frequency that every signal holds, or 0 to use their waveforms."""
    spectrum = settings.spectrum
    if spectrum is None:
        spectrum = 2 * sum(waveform.is_sound() for waveform in waveforms) > len(waveforms)
    return min(waveform.rate for waveform in waveforms) / 2 if spectrum else 0
