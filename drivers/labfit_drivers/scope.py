"""What SCPI oscilloscopes share: settings sent only when they change, and checks on a record."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from labfit.rig.errors import BadTrace, RigError
from labfit.rig.protocols import Trace
from labfit.rig.settings import ScopeSettings
from labfit.settings import si
from labfit_drivers.scpi import Near, Scpi

MARGIN = 1.04  # a record is this much longer than the shot, and starts before the trigger


def ladder(least: float, steps: Sequence[float] = (1, 2, 5)) -> Iterator[float]:
    """The values `step * 10**n`, upward from `least`."""
    for decade in count(math.floor(math.log10(least))):
        for step in steps:
            if (value := float(f"{step}e{decade}")) >= least * (1 - 1e-9):
                yield value


class ScpiScope(Scpi):
    role: ClassVar[str] = "scope"
    divisions: ClassVar[int] = 8  # vertical
    code_type: np.dtype[Any]

    def __init__(self, connection: ScopeSettings) -> None:
        super().__init__(connection)
        self.settings = connection
        self.channel, self.trigger = connection.channel, connection.trigger

    def forget(self) -> None:
        self._timebase: tuple[float, float] | None = None
        self._window: tuple[float, float] | None = None
        self._armed = False

    def set_up(self) -> None:
        """After a reset: inputs, trigger and transfer format."""
        raise NotImplementedError

    def set_timebase(self, span: float, min_rate: float) -> None:
        raise NotImplementedError

    def set_range(self, scale: Near, middle: Near) -> None:
        """Volts a division, and the voltage at the centre of the screen."""
        raise NotImplementedError

    def start(self) -> None:
        """Begin a single acquisition, and return when a trigger would be caught."""
        raise NotImplementedError

    def finished(self) -> bool:
        raise NotImplementedError

    def fetch(self, span: float) -> Trace:
        raise NotImplementedError

    def arm(self, span: float, min_rate: float, low: float, high: float) -> None:
        timebase, window = self._timebase, self._window
        self.forget()  # until all of this has worked
        if timebase is None:
            self.reset()
            self.set_up()
        if timebase != (span, min_rate):
            self.set_timebase(span, min_rate)
        if window != (low, high):
            self.set_range(*self._vertical(low, high))
        self.start()
        self._timebase, self._window, self._armed = (span, min_rate), (low, high), True

    def read(self) -> Trace:
        if not (self._armed and self._timebase):
            raise self.fault("was not armed, so its record is stale", BadTrace)
        self._armed, (span, min_rate) = False, self._timebase
        failure = "saw no trigger. Check the trigger cable, scope.trigger and scope.trigger_level"
        self.poll(self.finished, failure, extra=3 * span)
        trace = self.fetch(span)
        self.require_no_errors()
        scaling = (trace.gain, trace.offset, trace.start, trace.step)
        if not (all(map(math.isfinite, scaling)) and trace.gain > 0 and trace.step > 0):
            raise self.fault("sent a record without a valid scale", BadTrace)
        if trace.step * min_rate > 1.001:
            rates = f"{si(1 / trace.step, 'S/s')}, where {si(min_rate, 'S/s')} is needed"
            raise self.fault(f"sent a decimated record at {rates}", BadTrace)
        # Some sample far faster than was asked, which would only fill the run file.
        stride = max(int(1 / (trace.step * min_rate)), 1)
        codes = np.ascontiguousarray(trace.codes[::stride])
        return replace(trace, codes=codes, step=trace.step * stride)

    def codes(self, query: str, points: float) -> NDArray[Any]:
        size = int(points) * self.code_type.itemsize
        data = self.link.ask_block(query, size)
        if points < 1 or len(data) != size:
            raise self.fault(
                f"sent a short record: {len(data)} bytes for {points:.0f} points", BadTrace
            )
        return np.frombuffer(data, self.code_type)

    def preamble(self) -> list[float]:
        """The ten fields that Keysight and Rigol share."""
        for _ in range(3):  # some firmware now and then answers with a single field
            if len(fields := self.numbers(":WAV:PRE?")) == 10:
                return fields
        raise self.fault("sent no preamble", BadTrace)

    def trigger_scale(self) -> float:
        """Volts a division that keep the trigger level on the screen."""
        return next(ladder(max(abs(self.settings.trigger_level) / 2, 0.5)))

    def require_high_impedance(self) -> None:
        if self.settings.load == 50:
            raise self.fault(
                'has no 50 ohm input. Fit a terminator, and set scope.load to "1 Mohm"',
                RigError,
            )

    def _vertical(self, low: float, high: float) -> tuple[Near, Near]:
        middle = (low + high) / 2
        # On their finer ranges, oscilloscopes can offset by about a volt only.
        least = max((high - low) / self.divisions, 0.5 if abs(middle) > 1 else 0.002)
        scale = next(ladder(least, [step / 10 for step in range(10, 100, 2)]))
        scale = min(scale, 1 if self.settings.load == 50 else 5)
        return Near(scale, scale / 20), Near(round(middle, 4), scale / 4)
