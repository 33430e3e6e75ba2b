"""What a rig tells its listeners."""

from dataclasses import dataclass
from typing import Literal

from labfit.events import Event
from labfit.model.signals import Signals
from labfit.rig.protocols import Trace

Purpose = Literal["calibration", "training", "evaluation", "bench"]


@dataclass(frozen=True)
class Outputs(Event):
    on: bool


@dataclass(frozen=True)
class Layout:
    """Where frames lie in a shot, in generator samples.

    A frame is `guard` samples, the cycles, and `tail` samples. The probe frames come first.
    """

    guard: int
    tail: int
    probes: int
    code: int  # seeds the probe frames' J
    start: int  # where J begins in a probe frame
    stretch: int  # how long it plays there before b and M begin
    hold: int  # how long it holds each level
    peak: float = 2.4  # of the probe's J, and of the guard's
    shared: bool = False  # J + b stays within that peak
    # With fixed feedback a guard erases the loop: see `frames.guard_J`.
    trip: int = 0  # samples in a round trip
    rest: float = 0.0
    fed: float = 0.0


@dataclass(frozen=True)
class Reading:
    """What a shot's probe frames say. x(t) is `(volts(t + latency) - offset) / gain`."""

    latency: float  # seconds
    gain: float  # volts
    offset: float  # volts
    phase: float  # the modulator's operating point in radians, before any correction
    error: float  # the part of it, in radians, that this shot's correction left
    residual: float  # rms misfit of the probe frames, in units of x


@dataclass(frozen=True)
class Shot(Event):
    """An accepted shot, with all that is needed to rebuild its signals and its x(t)."""

    purpose: Purpose
    signals: Signals  # the examples' frames alone
    layout: Layout
    trace: Trace
    reading: Reading
