"""One signal: from a WAV or trace file, and as the samples that a network is given."""

import struct
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labfit.data.signals.resample import resample
from labfit.data.source import Array
from labfit.data.tables.files import check_size, read_sheet
from labfit.data.tables.sheet import Sheet, key
from labfit.data.traces.read import BINARY_SUFFIXES, is_binary, read_channels
from labfit.data.traces.text import Channels, sheet_channels
from labfit.errors import LabFitError

SUFFIXES = (".wav", ".csv", ".tsv", ".txt", *BINARY_SUFFIXES)
OCTAVES = 8


@dataclass(frozen=True)
class Recording:
    values: Array
    t: Array | None = None  # if they may be uneven
    rate: float = 1
    is_wav: bool = False

    def on(self, samples: int, band: float) -> Array:
        """Its whole length on `samples` points or, given a `band`, its spectrum up to that."""
        if not band:
            return resample(self.values, samples, self.t)
        values = resample(self.values, len(self.values), self.t)
        power = np.abs(np.fft.rfft(values - values.mean()) / len(values)) ** 2
        tops = (np.arange(len(power)) + 0.5) * self.rate / len(values)
        edges = band * np.logspace(-OCTAVES, 0, samples + 1, base=2)
        per_octave = np.diff(np.interp(edges, tops, power.cumsum())) * samples / OCTAVES
        # The root lets quiet partials count, and unlike a logarithm it leaves silence at 0.
        return np.asarray(np.maximum(per_octave, 0) ** 0.25)

    def is_sound(self) -> bool:
        """Whether it is a WAV file of so many oscillations that its outline says little."""
        return self.is_wav and resample(self.values, 32).var() < self.values.var() / 2


def signal_files(folder: Path) -> list[Path]:
    """The signals in and below a folder, in the order that `predict` gives their results."""
    files = [path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES]
    files = [
        path
        for path in files
        if not any(map(is_clutter, path.relative_to(folder).parts)) and path.is_file()
    ]
    if not files:
        raise LabFitError(f"{folder} holds no WAV, CSV or trace files. Add some, or remove it.")
    return sorted(files, key=lambda path: path.parts)


def is_clutter(name: str) -> bool:
    return name.lower().startswith((".", "__macosx", "readme", "license"))


def read_waveform(path: Path, columns: tuple[str, ...] | None) -> Recording:
    if path.suffix.lower() == ".wav":
        return _wav(path)
    if is_binary(path):
        return _one_channel(path, read_channels(path), columns)
    return from_sheet(read_sheet(path, errors="replace"), columns)


def from_sheet(sheet: Sheet, columns: tuple[str, ...] | None) -> Recording:
    if len(sheet.frame) == 1 and len(sheet.columns) > 1:
        return Recording(sheet.matrix(sheet.columns)[0])
    return _one_channel(sheet.path, sheet_channels(sheet), columns)


def _one_channel(path: Path, trace: Channels, columns: tuple[str, ...] | None) -> Recording:
    t, channels = trace
    wanted = [v for name, v in channels if not columns or key(name) in map(key, columns)]
    if len(wanted) != 1:
        names = ", ".join(name for name, _ in channels[:30])
        raise LabFitError(f"{path} has the channels {names}. Name one in data.columns.")
    return Recording(wanted[0], t, 1 if t is None else (len(t) - 1) / (t[-1] - t[0]))


def _wav(path: Path) -> Recording:
    from scipy.io import wavfile

    try:
        check_size(path, path.stat().st_size)
        with warnings.catch_warnings(action="ignore"):  # about chunks that hold only tags
            rate, codes = wavfile.read(path)
        if len(codes) < 2 or rate <= 0 or not np.isfinite(codes).all():
            raise ValueError("it has no samples, or some are not numbers")
    # SciPy meets a header without its format or its data with the last two.
    except (OSError, ValueError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
        raise LabFitError(f"Cannot read {path} as a WAV file ({error}). Save it as PCM.") from None
    values = codes.reshape(len(codes), -1).mean(axis=1)
    if codes.dtype.kind != "f":  # full scale is 1 at any depth; 8 bits are unsigned
        values = values / 2 ** (8 * codes.itemsize - 1) - (codes.dtype.kind == "u")
    return Recording(values.astype(np.float32), rate=rate, is_wav=True)
