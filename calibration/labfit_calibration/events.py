"""What calibration tells its listeners."""

from dataclasses import dataclass

from labfit.events import Event
from labfit_calibration.calibration import Calibration


@dataclass(frozen=True)
class Calibrated(Event):
    """A calibration has come into use."""

    calibration: Calibration
