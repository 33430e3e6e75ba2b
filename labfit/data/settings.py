"""The `[data]` table of a recipe."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from labfit.errors import Remedy, SettingError
from labfit.settings import BACKSLASHES, Settings, refuse_unused

Kind = Literal[
    "digits",
    "mnist",
    "fashion-mnist",
    "narma10",
    "mackey-glass",
    "equalisation",
    "santafe",
    "antiderivative",
    "ecg200",
    "table",
    "series",
    "signals",
]
GENERATED = ("narma10", "mackey-glass", "equalisation", "antiderivative")
SIGNALS = ("antiderivative", "ecg200", "signals")
# What `path` names. Without one, the IDX files are downloaded.
IDX = "the folder of the four IDX files"
SHEET = "a CSV, TSV, XLSX or NPZ file"
UCR = "a UCR-style file or its folder, or a folder of class folders"
PATHS = {
    "mnist": IDX,
    "fashion-mnist": IDX,
    "santafe": "laser.txt or its folder",
    "ecg200": UCR,
    "table": SHEET,
    "series": SHEET,
    "signals": UCR,
}
ONLY_FOR = {
    "path": tuple(PATHS),
    "target": ("table", "series", "signals"),
    "columns": ("table", "series", "signals"),
    "group": ("table", "signals"),
    "clock": ("series",),
    "trend": ("series",),
    "task": ("table",),
    "horizon": ("mackey-glass", "santafe", "series"),
    "snr": ("equalisation",),
    "spectrum": ("signals",),
    "test": ("digits", *GENERATED, "table", "series", "signals"),
    "samples": SIGNALS,
    "sequence": ("ecg200", "signals"),
}


class DataSettings(Settings):
    """What to learn from, and how it is split."""

    kind: Kind = "digits"
    """A built-in data set, or the kind of your own data: table, series or signals."""
    path: Path | None = None
    """The data's file or folder."""
    target: str | None = Field(None, coerce_numbers_to_str=True)
    """The name of the column to predict. Left out, it is the last; for signals, the first."""
    columns: tuple[str, ...] | None = None
    """The names of the input columns. Left out, all but dates, times and identifiers."""
    group: str | None = Field(None, coerce_numbers_to_str=True)
    """The column whose rows stay together in a split, such as a subject's name. Left out, it is
    inferred; "" is none."""
    clock: str | None = Field(None, coerce_numbers_to_str=True)
    """The column that orders a series. Left out, it is inferred; "" keeps the file's order."""
    trend: bool | None = None
    """Forecast a series' change from its recent level. Left out, only if it drifts; false also
    ignores its season."""
    task: Literal["classification", "regression"] | None = None
    """Whether a table's target is a class or a quantity. Left out, its values decide."""
    validation: float | None = Field(None, gt=0, le=1e6)
    """Examples that choose the weights to keep: a count, or below 1 a share of the non-test."""
    test: float | None = Field(None, gt=0, le=1e6)
    """Examples held out for the final score: a count, or below 1 a share of all."""
    seed: int = Field(0, ge=0)
    """Seeds the splits and generated data. The run's own seed never changes them."""
    horizon: int | None = Field(None, ge=1, le=10_000)
    """How many steps ahead a series is forecast. Left out, one."""
    snr: float | None = Field(None, ge=-20, le=100)
    """The signal-to-noise ratio of `equalisation`, in decibels. Left out, 20."""
    washout: int = Field(20, ge=0, le=10_000)
    """Steps of a series that are played before a window, and not scored."""
    window: int = Field(30, ge=1, le=10_000)
    """Scored steps in each window of a series."""
    samples: int | None = Field(None, ge=2, le=20_000)
    """How many samples of each signal the network is given. Left out, the data's own."""
    sequence: bool = False
    """Feed a signal one sample a step, for a recurrent network."""
    spectrum: bool | None = None
    """Feed each signal's spectrum instead of its waveform. Left out, only for sound."""

    @field_validator("path")
    @classmethod
    def _refuse_escapes(cls, path: Path | None) -> Path | None:
        # In "C:\new\table.csv", TOML reads a line break and a tab.
        if path and min(str(path)) < " ":
            raise ValueError(BACKSLASHES)
        return path

    @field_validator("validation", "test")
    @classmethod
    def _count_or_share(cls, value: float | None) -> float | None:
        if value is not None and value > 1 and value % 1:
            raise ValueError(f"must be a share below 1 or a whole count, not {value}")
        return value

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        given = [key for key in ONLY_FOR if getattr(self, key)] + ["snr"] * (self.snr == 0)
        refuse_unused(self.kind, given, ONLY_FOR)
        return self

    @property
    def needs_path(self) -> bool:
        return bool(self.path) or PATHS.get(self.kind, IDX) != IDX

    def existing_path(self) -> Path:
        path = self.path and self.path.expanduser()
        if path is None or not path.exists():
            cause = f"{path} does not exist" if path else f"{self.kind} needs data"
            raise SettingError({"data.path": f"{cause}. Name {PATHS[self.kind]} {Remedy.DATA}."})
        return path
