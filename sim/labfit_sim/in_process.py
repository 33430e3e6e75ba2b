"""Simulated instruments in this process, which implement the rig's protocols directly."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from labfit.rig.errors import Fault, RigError
from labfit.rig.protocols import FULL_SCALE, Instruments, Record, Trace
from labfit.rig.settings import Nominal, RigSettings
from labfit_sim import hidden, wiring
from labfit_sim.optics import Burst, Drive, Optics

SCOPE_RATES = (1, 1.25, 1.5625, 2.5, 3.125, 5, 6.25)  # in each decade
SCOPE_VOLTS = 50.0


class Instrument:
    def __init__(self, bench: Optics) -> None:
        self.bench = bench
        self.identity = f"LabFit,Simulated {type(self).__name__},{bench.truth.seed[1]},1"

    def reconnect(self) -> None:
        """There is no connection to lose."""

    def close(self) -> None:
        """There is no connection to close."""


class Oscilloscope(Instrument):
    memory = 64_000_000

    def __init__(self, bench: Optics) -> None:
        super().__init__(bench)
        self._bits = bench.truth.preset.bits
        self.code_type: np.dtype[Any] = np.dtype({None: "f4", 8: "i1", 12: "i2"}[self._bits])
        self._armed: tuple[int, float, float, float] | None = None
        self._burst: Burst | None = None

    def _rates(self, min_rate: float) -> Iterator[float]:
        for decade in count(math.floor(math.log10(min_rate))):
            for rate in (step * 10.0**decade for step in SCOPE_RATES):
                ratio = rate / self.bench.nominal.sample_rate
                if rate >= min_rate and not math.isclose(ratio, round(ratio)):
                    yield rate

    def longest_span(self, min_rate: float) -> float:
        return (self.memory - 2) / next(self._rates(min_rate))

    def arm(self, span: float, min_rate: float, low: float, high: float) -> None:
        rate = next(self._rates(min_rate))
        points = math.ceil(span * rate) + 1
        if points > self.memory:
            raise RigError(f"The oscilloscope holds {self.memory} points. Use a shorter shot.")
        if self._bits is None or max(-low, high) > SCOPE_VOLTS:
            low, high = -SCOPE_VOLTS, SCOPE_VOLTS
        self._armed, self._burst = (points, 1 / rate, low, high), None

    def trigger(self, burst: Burst) -> None:
        if self._armed and not self._burst and self.bench.truth.fault != "no-trigger":
            self._burst = burst

    def read(self) -> Trace:
        armed, burst, self._armed, self._burst = self._armed, self._burst, None, None
        if not (armed and burst):
            raise Fault("The oscilloscope saw no trigger. Check the trigger cable and level.")
        points, step, low, high = armed
        codes = burst.detector(0.0, step, points)
        gain, offset = 1.0, 0.0
        if self._bits:
            gain, offset = (high - low) / 2**self._bits, (high + low) / 2
            low, high = -(2 ** (self._bits - 1)), 2 ** (self._bits - 1) - 1
            codes -= np.float32(offset)
            codes *= np.float32(1 / gain)
            np.rint(codes, out=codes)
        if clipped := bool(codes.min() <= low or codes.max() >= high):
            codes.clip(low, high, out=codes)
        return Trace(codes.astype(self.code_type, copy=False), gain, offset, 0.0, step, clipped)


@dataclass
class Rack:
    """What the generators share: the trigger line, and the cables that are live."""

    scope: Oscilloscope
    drives: dict[str, Drive] = field(default_factory=dict)


class Generator(Instrument):
    memory = 16_000_000
    peak = hidden.PEAK

    def __init__(self, rack: Rack, cables: dict[int, str]) -> None:
        super().__init__(rack.scope.bench)
        self._rack, self._cables = rack, cables
        self._sample_rate = self.bench.nominal.sample_rate

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        for output, record in records.items():
            if len(record.codes) * record.repeats > self.memory:
                raise RigError(f"The generator holds {self.memory} samples. Use a shorter shot.")
            if abs(record.offset) + record.peak > self.peak * (1 + 1e-6):
                raise RigError(f"The generator gives at most {self.peak:g} V. Use a lower level.")
            volts = record.codes * np.float32(record.peak / FULL_SCALE)
            volts += np.float32(record.offset)
            self._rack.drives[self._cables[output]] = Drive(volts, record.repeats)
        self._sample_rate = sample_rate

    def fire(self) -> None:
        self._rack.scope.trigger(self.bench.fire(self._rack.drives, self._sample_rate))

    def is_on(self) -> bool:
        return any(channel in self._rack.drives for channel in self._cables.values())

    def off(self) -> None:
        for channel in self._cables.values():
            self._rack.drives.pop(channel, None)


class Supply(Instrument):
    _on = False

    def is_on(self) -> bool:
        return self._on


class BiasSource(Supply):
    def set_voltage(self, volts: float) -> None:
        self._on, self.bench.bias_volts = True, volts

    def voltage(self) -> float:
        return self.bench.bias_volts

    def off(self) -> None:
        self._on, self.bench.bias_volts = False, 0.0


class Laser(Supply):
    _limit = math.inf

    def set_limit(self, amps: float) -> None:
        self._limit = amps

    def set_current(self, amps: float) -> None:
        if amps > self._limit:
            raise RigError(f"The laser's limit is {self._limit:g} A. Use a lower current.")
        self._on, self.bench.laser_amps = True, amps

    def current(self) -> float:
        return self.bench.laser_amps

    def off(self) -> None:
        self._on, self.bench.laser_amps = False, 0.0


def open_bench(name: str, nominal: Nominal) -> tuple[RigSettings, Instruments]:
    """The bench "sim:PRESET[:UNIT[:FAULT]]", built for `nominal`, with every output off."""
    bench = Optics(name, nominal)
    rack, units = Rack(Oscilloscope(bench)), wiring.cables(bench, outputs=8)
    rig = wiring.describe(name, bench, hidden.PEAK, [(name, u) for u in units], name, name, name)
    generators = {key: Generator(rack, u) for key, u in zip(rig.generators, units, strict=True)}
    bias = BiasSource(bench) if bench.has_bias else None
    return rig, Instruments(generators, rack.scope, bias, Laser(bench))
