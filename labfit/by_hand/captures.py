"""Finding a shot in a trace that was captured by hand, with any trigger, gain and offset."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from labfit.data.traces.read import read_trace
from labfit.errors import LabFitError
from labfit.model.loop import LoopModel
from labfit.model.signals import Array, Signals
from labfit.rig.events import Layout, Reading, Shot
from labfit.rig.frames import frame_samples
from labfit.rig.protocols import Trace
from labfit.settings import si
from labfit.shots.alignment import frames_x
from labfit.shots.locating import MATCH, Response, spare_time
from labfit.shots.probes import FLOOR, Probes
from labfit.shots.sampling import wrapped

CLOCK_ERROR = 150e-6  # the most by which two instruments' own time bases differ


def read_capture(path: Path, least_rate: float) -> list[Trace]:
    """Each channel of a trace file, on an even grid."""
    t, volts = read_trace(path)
    step = float(t[-1] - t[0]) / (len(t) - 1)
    if step * least_rate > 1.01:
        raise LabFitError(
            f"{path} is sampled at {si(1 / step, 'S/s')}, and this network needs at least "
            f"{si(least_rate, 'S/s')}. Save the oscilloscope's whole memory, not just its screen."
        )
    even = np.linspace(t[0], t[-1], len(t))
    return [Trace(np.interp(even, t, row), 1, 0, 0, step) for row in volts]


def find_shot(
    channels: list[Trace], signals: Signals, layout: Layout, twin: LoopModel, model: Array
) -> Shot:
    """The shot in whichever channel shows its probes best. `model` is the x that is expected."""
    found = [(probes := Probes(trace, signals, layout, twin), _find(probes)) for trace in channels]
    found = [each for each in found if each[1].match >= MATCH]
    if not found:
        raise LabFitError(
            "The trace does not show this shot's probes with the whole shot after them. Capture "
            "all of it, and give `score` the run, --rig, --data and --examples that `signals` had."
        )
    probes, seen = max(found, key=lambda each: each[1].match)
    # To J, an inverting input looks like half a period of bias. Only feedback tells them apart,
    # so the reading with the smaller phase stands unless the other fits clearly better.
    inverted = replace(seen, gain=-seen.gain, phase=wrapped(seen.phase + math.pi))
    pair = sorted([seen, inverted], key=lambda each: abs(each.phase))
    near, far = (probes.check(each, 0) for each in pair)
    seen = pair[far + FLOOR < 0.7 * near]
    residual = probes.check(seen, 0.3)
    reading = Reading(0, seen.gain, seen.offset, seen.phase, seen.phase, residual)
    trace = replace(probes.trace, start=-seen.latency)
    return _retimed(Shot("evaluation", signals, layout, trace, reading), model, twin)


def _find(probes: Probes) -> Response:
    trace, cell, layout = probes.trace, probes.cell, probes.layout
    # Half the first guard and the last tail may be missing.
    early, spare = cell * (layout.start // 2), spare_time(trace, probes.played)
    if (latest := spare + cell * layout.tail) < -early:
        raise LabFitError(
            f"The trace lasts {si(probes.played + spare, 's')}, and the shot "
            f"{si(probes.played, 's')}. Capture all of it, or give `score` the --examples that "
            "`signals` had."
        )
    return probes.find(-early, latest)


def _retimed(shot: Shot, model: Array, twin: LoopModel) -> Shot:
    """Make up for the oscilloscope's clock: 25 ppm is two nodes by the end of a shot of 8 ms."""
    from scipy.optimize import minimize

    trace, unit, clock = shot.trace, twin.response_time / 2, shot.signals.clock
    frame = clock.cell * frame_samples(clock, shot.layout)
    span = frame * (shot.layout.probes + shot.signals.batch)
    if (most := CLOCK_ERROR * span / unit) < 0.5:
        return shot
    expected = (model - model.mean()).ravel()

    def timed(slip: float, shift: float = 0) -> Shot:
        scale = 1 + slip * unit / span
        start = trace.start * scale + shift * unit
        return replace(shot, trace=replace(trace, start=start, step=trace.step * scale))

    def mismatch(timing: Array) -> float:
        x = frames_x(timed(*timing)).ravel()
        return float(-(x @ expected) / x.std())

    # The shift is fitted only so that a lag of the model's own is not taken for a slip.
    rough = min(np.linspace(-most, most, 2 * math.ceil(most) + 1)[:, None], key=mismatch)[0]
    simplex = [[rough, 0], [rough + 0.5, 0], [rough, 0.5]]
    options = {"initial_simplex": simplex, "xatol": 0.005, "fatol": math.inf}
    return timed(minimize(mismatch, [rough, 0], method="Nelder-Mead", options=options).x[0])
