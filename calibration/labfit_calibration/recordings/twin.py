"""An identified system: its blocks, its response to any input, and its file."""

import json
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from labfit.errors import LabFitError
from labfit.files import File, new_file
from labfit.model.loop import LoopModel
from labfit.model.signals import Array
from labfit.model.stored import as_stored, from_stored
from labfit.shots.sampling import block_means
from labfit_calibration.recordings.recording import Drive, starts_flat

FORMAT, VERSION = "labfit-twin", 1


@dataclass(frozen=True)
class Twin:
    """output = output_offset + output_gain · detector[curve(driver[s])], in volts, with
    s = input_gain · (input − input_offset). The filters and the curve are those of `model`.
    """

    model: LoopModel
    input_offset: float
    input_gain: float
    output_offset: float
    output_gain: float
    step: float  # seconds between the samples that it was fitted on
    description: str = ""

    def simulate(self, volts: ArrayLike, step: float) -> Array:
        """The output at each sample of an input, whose samples are `step` seconds apart."""
        from scipy.interpolate import CubicSpline

        u = np.asarray(volts, float) - self.input_offset
        if not (u.ndim == 1 and len(u) > 1 and np.isfinite(u).all() and 0 < step < math.inf):
            raise LabFitError("A twin takes a row of finite volts, and a step above 0 seconds.")
        count = max(min(int(self.step / step + 1e-6), len(u) // 4), 1)
        coarse = block_means(np.pad(u, (0, -len(u) % count), "edge"), count)
        drive = Drive(coarse, count * step, starts_flat(coarse), self.model)
        y = drive.response(self.model, self.input_gain)
        if count > 1:  # through the integral, since y holds means
            integral = CubicSpline(count * np.arange(len(y) + 1), count * np.append(0, y.cumsum()))
            y = np.diff(integral(np.arange(len(u) + 1)))
        return np.asarray(self.output_offset + self.output_gain * y)

    def save(self, path: File, **figures: object) -> None:
        """Write an HDF5 file, never over another. The `figures` are kept beside it."""
        import h5py

        own = {field.name: getattr(self, field.name) for field in fields(self)}
        own["model"] = json.dumps(as_stored(self.model))
        with new_file(Path(path)) as draft, h5py.File(draft, "w") as file:
            file.attrs.update(own, format=FORMAT, version=VERSION, result=json.dumps(figures))

    @classmethod
    def load(cls, path: File) -> Self:
        import h5py

        try:
            with h5py.File(Path(path).expanduser()) as file:
                stored = dict(file.attrs)
            if stored["format"] != FORMAT:
                raise KeyError
            if stored["version"] > VERSION:
                raise LabFitError(f"{path} is from a newer LabFit. Upgrade to open it.")
            numbers = (float(stored[field.name]) for field in fields(cls) if field.type is float)
            model = from_stored(json.loads(stored["model"]))
            return cls(model, *numbers, str(stored["description"]))  # type: ignore[call-arg, arg-type]
        except FileNotFoundError:
            raise LabFitError(f"There is no file {path}. Check the name.") from None
        except (OSError, KeyError, ValueError, TypeError):
            raise LabFitError(f"{path} is not a twin that `labfit identify` wrote.") from None
