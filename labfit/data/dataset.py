"""A data set, ready to train on."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Values = NDArray[np.float32]


class Trend(BaseModel, frozen=True):
    """How a series is fed: see `labfit.data.tables.trend`. The last column is the target."""

    smoothing: tuple[float, ...]  # of each column's running level; 0 if it has none
    floor: tuple[float, ...]  # each column's least unit; 0 if it is not relative to its size
    season: int = 0  # in steps


class Schema(BaseModel, frozen=True):
    """What a run must remember of its data to read new inputs and to name its outputs."""

    # A user's data of version 1 keep the split that they were recorded with: rows are not
    # grouped, put in time order or left out, and a signal is every cell beside its label.
    version: int = 1
    task: Literal["classification", "regression", "forecast", "operator"]
    inputs: int
    outputs: int
    output_names: tuple[str, ...] = ()  # the classes, or the target columns
    input_names: tuple[str, ...] = ()
    # For a function, its sample positions in [0, 1] along each of its one or two variables.
    input_points: tuple[tuple[float, ...], ...] = ()
    output_points: tuple[tuple[float, ...], ...] = ()
    image: tuple[int, int] | None = None  # rows and columns, if the inputs are pictures
    # The network sees (value - shift) / scale; one number, or one for each input or output.
    input_shift: tuple[float, ...] = (0.0,)
    input_scale: tuple[float, ...] = (1.0,)
    output_shift: tuple[float, ...] = (0.0,)
    output_scale: tuple[float, ...] = (1.0,)
    # A user's table: each input column with its categories (none for numbers), and the rest.
    columns: dict[str, tuple[str, ...]] = {}
    target: str = ""
    left_out: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()  # columns whose rows stay together in a split
    below_limit: tuple[str, ...] = ()  # columns whose gaps are readings too low to detect
    trend: Trend | None = None
    input_range: tuple[tuple[float, ...], ...] = ()  # the lowest and the highest in training
    # A user's signals: samples of each, and if they are spectra their highest frequency in Hz.
    samples: int = 0
    band: float = 0
    knee: float = 0  # if their sizes span decades, each value is first made asinh(value / knee)
    # Digests of a user's values and of their path, to recognise the data that was trained on.
    checksum: str = ""
    origin: str = ""
    # To recognise its training examples in another file: see `labfit.data.landmarks`.
    landmarks: tuple[tuple[float, ...], ...] = ()
    rows: int = 0
    symbols: bool = False  # a classification of each step of a series

    @property
    def is_series(self) -> bool:
        return self.task == "forecast" or self.symbols


@dataclass(frozen=True)
class Split:
    """Scaled examples. Only a sequence has more than one step.

    Targets belong to the last steps of the inputs: the steps before them are the wash-out.
    A class is one-hot. A target that is NaN is padding, and does not count.
    """

    inputs: Values  # (examples, steps, inputs)
    targets: Values  # (examples, scored steps, outputs)
    _: KW_ONLY
    groups: NDArray[np.intp] | None = None  # examples of one number must stay in one fold
    # These are shaped like the targets, and are in the data's own units. A user's series has the
    # `last` value known at each step. If it has a trend, targets count from `level` in `unit`s.
    last: NDArray[np.float64] | None = None
    level: NDArray[np.float64] | None = None
    unit: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, examples: slice | NDArray[Any]) -> "Split":
        parts = {field.name: getattr(self, field.name) for field in fields(Split)}
        return Split(**{name: part[examples] for name, part in parts.items() if part is not None})

    def with_trend(self, unscaled: NDArray[Any]) -> NDArray[Any]:
        """Outputs or targets for these examples, with a series' trend put back."""
        if self.level is None or self.unit is None:
            return unscaled
        return np.asarray(self.level + self.unit * unscaled)


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Split
    validation: Split
    test: Split
    notes: tuple[str, ...] = ()  # sentences on what was left out, filled in and grouped
