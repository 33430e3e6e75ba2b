"""A data set, ready to train on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Values = NDArray[np.float32]


class Schema(BaseModel, frozen=True):
    """What a run must remember of its data to read new inputs and to name its outputs."""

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
    # A user's signals: samples of each, and if they are spectra their highest frequency in Hz.
    samples: int = 0
    band: float = 0
    # Digests of a user's values and of their path, to recognise the data that was trained on.
    checksum: str = ""
    origin: str = ""
    # To recognise its training examples in another file: see `labfit.data.landmarks`.
    landmarks: tuple[tuple[float, ...], ...] = ()
    rows: int = 0


@dataclass(frozen=True)
class Split:
    """Scaled examples. Only a sequence has more than one step.

    Targets belong to the last steps of the inputs: the steps before them are the wash-out.
    A class is one-hot. A target that is NaN is padding, and does not count.
    """

    inputs: Values  # (examples, steps, inputs)
    targets: Values  # (examples, scored steps, outputs)

    def __len__(self) -> int:
        return len(self.inputs)


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Split
    validation: Split
    test: Split
