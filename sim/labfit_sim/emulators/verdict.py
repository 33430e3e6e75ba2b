"""Whether a trace that came over the wire is the truth. For tests and benchmarks."""

import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from labfit.rig.protocols import Trace
from labfit_sim.emulators.rack import Rack
from labfit_sim.emulators.scope import Scope
from labfit_sim.kernel import Floats


class Stored(Protocol):
    @property
    def volts(self) -> Floats: ...

    @property
    def repeats(self) -> int: ...


def played(rack: Rack, sent: Mapping[str, Stored], tolerance: float) -> bool:
    """Whether every channel played in the last burst, and those in `sent` with those volts."""
    if not rack.intact:
        return False
    for name, waveform in sent.items():
        drive = rack.drives[name]
        # A driver may unroll the repeats, and pad a short record with its rest level.
        ours = np.r_[np.tile(drive.volts, drive.repeats), np.float32(drive.idle)]
        meant = np.tile(waveform.volts, waveform.repeats)
        if len(ours) <= len(meant):
            return False
        if np.abs(ours - np.pad(meant, (0, len(ours) - len(meant)), "edge")).max() > tolerance:
            return False
    return True


def shows(scope: Scope, trace: Trace) -> bool:
    """Whether a trace, which may be cropped or thinned, has the whole last burst to one code."""
    record, rack = scope.record, scope.rack
    if not record or record.burst is not rack.burst:
        return False
    window, drive = record.window, rack.drives["J"]
    moving = np.flatnonzero(drive.volts != drive.volts[-1]).max(initial=0)
    seconds = (len(drive.volts) * (drive.repeats - 1) + moving) / record.burst.sample_rate
    if trace.start > trace.step or trace.start + len(trace.codes) * trace.step < seconds:
        return False

    first = (trace.start - record.origin - window.start) / window.step
    stride = max(1, round(trace.step / window.step))
    rounding = 1e-6 * abs(window.start) / window.step  # a preamble may have only seven digits
    truth = record.detector[max(0, round(first)) :: stride][: len(trace.codes)]
    bits = min(scope.bits, rack.bench.truth.preset.bits or 16, 8 * trace.codes.itemsize)
    return bool(
        math.isclose(first, round(first), abs_tol=0.05 + rounding)
        and math.isclose(trace.step, stride * window.step, rel_tol=1e-6)
        and len(truth) == len(trace.codes)
        and np.abs(trace.volts() - truth).max() <= 1.1 * record.inputs[1].span / 2**bits
    )
