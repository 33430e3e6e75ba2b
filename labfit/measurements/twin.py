"""A calibration's twin in the place of the rig, so that the same measurement predicts itself."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control
from labfit.rig.bench import Bench
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Trace
from labfit_calibration.calibration import Calibration

T = TypeVar("T")

FINER = 2  # points in a generator sample, as an oscilloscope takes
NOISE = 1.6  # in a point, over the noise in the mean that is taken for a generator sample
TAIL = 64  # samples that are recorded after a shot


class TwinBench:
    """It has the rig's channels and limits, and touches no instrument."""

    def __init__(self, bench: Bench, calibration: Calibration, control: Control) -> None:
        self.settings, self.capacity = bench.settings, bench.capacity
        self.voltage_range, self.control = bench.voltage_range, Control()
        self.bias = bench.bias if calibration.transfer.bias_v_pi else None
        self.laser: float | None = None  # the twin knows one current only
        self._twin = replace(calibration, sample_rate=FINER * calibration.sample_rate)
        self._check, self._rng = control.check, np.random.default_rng(0)

    def shoot(self, volts: Mapping[str, Waveform]) -> Trace:
        self._check()
        fine = {k: np.pad(v.volts, (0, TAIL), "edge").repeat(FINER) for k, v in volts.items()}
        seen = self._twin.predict(self.settings, fine, self.bias)
        noise = self._twin.floor * abs(self._twin.transfer.gain) * NOISE
        step = 1 / self._twin.sample_rate
        return Trace(self._rng.normal(seen, noise), 1, 0, step / 2, step)

    def retry(self, attempt: Callable[[], T]) -> T:
        return attempt()

    def set_bias(self, volts: float) -> None:
        self.bias = volts

    def set_laser(self, amps: float) -> None:
        raise LabFitError("The twin knows one laser current only.")
