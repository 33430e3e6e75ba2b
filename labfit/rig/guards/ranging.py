"""Choosing the oscilloscope's vertical range."""

import math

from labfit.rig.protocols import Trace

FIRST = 1.5  # half of the first range, in detector volts: room for unknown gain and offset
NARROWEST, WIDEST = 0.02, 40
HEADROOM = 1.25
LEAST_USE = 0.6


class Ranging:
    """Fits the range to the extremes seen so far. Those only grow, so it cannot hunt."""

    def __init__(self, detector_volts: float) -> None:
        self._unit = detector_volts
        self._middle, self._half = 0.0, FIRST * detector_volts
        self._least, self._most = math.inf, -math.inf

    @property
    def window(self) -> tuple[float, float]:
        return self._middle - self._half, self._middle + self._half

    def widen(self) -> bool:
        """After a clipped record. False if the range is already as wide as is plausible."""
        if self._half >= WIDEST * self._unit:
            return False
        self._half = max(2.5 * self._half, FIRST * self._unit)
        return True

    def fit(self, trace: Trace) -> None:
        """After a record that did not clip."""
        ends = [
            trace.offset + trace.gain * float(code)
            for code in (trace.codes.min(), trace.codes.max())
        ]
        self._least, self._most = min(self._least, *ends), max(self._most, *ends)
        half = max((self._most - self._least) / 2, NARROWEST * self._unit)
        reach = max(self._most - self._middle, self._middle - self._least)
        if reach > 0.95 * self._half or half < LEAST_USE * self._half:
            self._middle, self._half = (self._most + self._least) / 2, HEADROOM * half
