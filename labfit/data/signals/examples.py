"""Signals to classify: a folder for each class, or a UCR-style file with a signal in each row."""

import unicodedata
from functools import partial
from pathlib import Path

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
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
from labfit.data.tables.sheet import Sheet
from labfit.errors import LabFitError

Labelled = list[tuple[str, Recording]]
DEFAULT_SAMPLES, SPECTRUM_SAMPLES = 1000, 128


def signals(settings: DataSettings, known: Schema | None) -> RawData:
    path = settings.existing_path()
    train, test = _own_split(path, "train"), _own_split(path, "test")
    if train and test:
        first, held_out = _read(train, settings), _read(test, settings)
    else:
        first, held_out = _read(path, settings), []
    texts, waveforms = zip(*first, *held_out, strict=True)
    names, labels = classes_of(texts, known)
    band = known.band if known else _band(settings, [waveform for _, waveform in first])
    longest = min(DEFAULT_SAMPLES, max(len(waveform.values) for _, waveform in first))
    samples = settings.samples or (
        known.samples if known else SPECTRUM_SAMPLES if band else longest
    )
    schema = Schema(
        task="classification",
        inputs=1 if settings.sequence else samples,
        outputs=len(names),
        output_names=names,
        input_points=() if settings.sequence else (points(samples),),
        samples=samples,
        band=band,
        checksum=checksum([labels, *(waveform.values for waveform in waveforms)]),
    )
    own = np.arange(len(first), len(labels))
    split = partial(
        split_at_random, settings, labels, own if held_out and not settings.test else 0.2, 0.15
    )
    inputs = sampled(list(waveforms), schema)
    return RawData(schema, inputs, one_hot(labels, len(names)), split, "together")


def sampled(waveforms: list[Recording], schema: Schema) -> Array:
    samples = schema.samples or schema.inputs
    if len(waveforms) * samples > MAX_VALUES:
        raise LabFitError(f"The signals would take over {MAX_VALUES:,} values. Lower data.samples.")
    return np.array([waveform.on(samples, schema.band) for waveform in waveforms])


def unlabelled(path: Path, settings: DataSettings, schema: Schema) -> list[Recording]:
    """One signal's file, a folder of them, or a table with a signal in each row."""
    if path.is_dir() or path.suffix.lower() == ".wav":
        return _waveforms(signal_files(path) if path.is_dir() else [path], path, settings)
    sheet = read_sheet(path)
    if sheet.frame.notna().all().sum() < min(10, schema.samples or schema.inputs):
        return [from_sheet(sheet, settings.columns)]
    label = _label_column(sheet, settings.target if sheet.names else None)
    labelled = schema.task == "classification" and set(sheet.texts(label)) <= set(
        schema.output_names
    )
    return _rows(sheet, label if labelled else None)


def _own_split(path: Path, part: str) -> Path | None:
    """A folder named `part`, or a file such as ECG200_TRAIN.txt."""
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        is_file = child.stem.lower().endswith(f"_{part}") and child.suffix.lower() in SUFFIXES
        if (is_file or child.name.lower() == part) and not is_clutter(child.name):
            return child
    return None


def _read(path: Path, settings: DataSettings) -> Labelled:
    if not path.is_dir():
        sheet = read_sheet(path)
        label = _label_column(sheet, settings.target)
        return list(zip(columns.labels(sheet, label), _rows(sheet, label), strict=True))
    classes = [c for c in sorted(path.iterdir()) if c.is_dir() and not is_clutter(c.name)]
    if not classes:
        raise LabFitError(
            f"{path} has no folder for each class, nor a pair of files NAME_TRAIN.txt and "
            "NAME_TEST.txt. Name the folder that holds them."
        )
    files = [(folder.name, file) for folder in classes for file in signal_files(folder)]
    waveforms = _waveforms([file for _, file in files], path, settings)
    labels = [unicodedata.normalize("NFC", name) for name, _ in files]
    return list(zip(labels, waveforms, strict=True))


def _waveforms(files: list[Path], path: Path, settings: DataSettings) -> list[Recording]:
    check_size(path, sum(file.stat().st_size for file in files if file.exists()))
    return [read_waveform(file, settings.columns) for file in files]


def _label_column(sheet: Sheet, name: str | None) -> int:
    if name:
        return sheet.find([name])[0]
    last = sheet.columns[-1]
    named = sheet.name(last).lower() in ("label", "class", "target", "y")
    words = sheet.sample(last) and not sheet.holds_numbers(last)
    return last if named or words else sheet.columns[0]


def _rows(sheet: Sheet, label: int | None) -> list[Recording]:
    """A shorter signal is padded with NaN or empty cells, as in the UCR archive."""
    places = [column for column in sheet.columns if column != label]
    if len(places) < 2:
        raise LabFitError(f"{sheet.path} needs a label and then a signal's samples in each row.")
    waveforms = []
    for index, row in enumerate(sheet.matrix(places, gaps=True)):
        length = np.count_nonzero(~np.isnan(row))
        if length < 2 or np.isnan(row[:length]).any():
            problem = "a sample is missing. Fill it in, or delete the row."
            raise sheet.error(index, places[np.isnan(row).argmax()], problem)
        waveforms.append(Recording(row[:length]))
    return waveforms


def _band(settings: DataSettings, waveforms: list[Recording]) -> float:
    """The highest frequency that every signal holds, or 0 to use their waveforms."""
    spectrum = settings.spectrum
    if spectrum is None:
        spectrum = 2 * sum(waveform.is_sound() for waveform in waveforms) > len(waveforms)
    return min(waveform.rate for waveform in waveforms) / 2 if spectrum else 0
