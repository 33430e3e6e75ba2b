"""Reading a shot's probe frames: its latency, gain, offset and phase, and whether all played."""

import math
from dataclasses import dataclass

import numpy as np

from labfit.errors import Remedy
from labfit.model.signals import Array, Clock, Signals
from labfit.rig.errors import BadTrace
from labfit.rig.events import Layout
from labfit.rig.frames import frame_samples, frame_weights, probe_J
from labfit.rig.protocols import Trace
from labfit.shots.alignment import cell_means
from labfit.shots.sampling import correlated, delayed, filtered
from labfit.shots.transfer import Transfer

MAX_LATENCY = 20e-6
# The share of a record's variance that the probe's code must explain. A rig at its nominal
# values gives over 0.7, and the record of another code under 0.25.
MATCH = 0.4
FLOOR = 0.003  # misfit in x that the grid leaves even on a perfect rig


class Mismatch(BadTrace):
    """The record does not follow J."""


@dataclass(frozen=True)
class Response:
    """The best fit of `offset + gain · filtered(sin(J + phase))`, `latency` seconds late."""

    latency: float
    gain: float
    offset: float
    phase: float
    match: float  # the share of the variance that it explains


def quadratures(J: Array, cell: float, response_time: float, high_pass: float) -> Array:
    """x under sin(J) and under cos(J), from rest. Any phase gives a mixture of the two."""
    drives = np.stack([np.sin(J), np.cos(J) - 1])
    x = filtered(drives, response_time / cell, math.tau * high_pass * cell)
    x[1] += not high_pass
    return x


def locate(trace: Trace, starts: Array, cell: float, patterns: Array, longest: float) -> Response:
    """Find `quadratures` (2, starts, cells) in a record, at most `longest` seconds late."""
    cells, early = patterns.shape[-1], 4
    lags = early + math.ceil(min(max(longest, 0), MAX_LATENCY) / cell) + 1
    volts = cell_means(trace, starts - early * cell, cell, cells + lags)
    centred = patterns - patterns.mean(axis=(1, 2), keepdims=True)
    overlaps = correlated(volts - volts.mean(), centred, lags).sum(axis=1)
    flat = centred.reshape(2, -1)
    scores = np.sum(overlaps * np.linalg.solve(flat @ flat.T, overlaps), axis=0)
    latency = (int(scores.argmax()) - early) * cell

    # A small shift adds a multiple of the slope. Taking the slope from the fit, not from the
    # record, keeps noise from pulling the estimate towards the oscilloscope's own samples.
    columns = np.vstack([patterns.reshape(2, -1), np.ones((2, patterns[0].size))])
    mixture = np.linalg.solve(flat @ flat.T, overlaps[:, scores.argmax()])
    for _ in range(3):
        columns[3] = -np.gradient(np.tensordot(mixture, patterns, 1), axis=1).ravel()
        seen = cell_means(trace, starts + latency, cell, cells).ravel()
        fit = np.linalg.lstsq(columns @ columns.T, columns @ seen)[0]
        mixture, latency = fit[:2], latency + cell * float(np.clip(fit[3], -1, 1))
    match = 1 - np.var(seen - fit @ columns) / seen.var() if np.ptp(seen) else 0
    phase = math.atan2(fit[1], fit[0])
    return Response(latency, math.hypot(fit[0], fit[1]), float(fit[2]), phase, float(match))


def _starts(clock: Clock, layout: Layout) -> Array:
    return clock.cell * (layout.start + frame_samples(clock, layout) * np.arange(layout.probes))


def read_probes(trace: Trace, signals: Signals, layout: Layout, transfer: Transfer) -> Response:
    """The response to the stretch without b and M. Its phase is what the correction left."""
    clock = signals.clock
    J = probe_J(clock, layout)[:, : layout.stretch]
    patterns = quadratures(J, clock.cell, transfer.response_time, transfer.high_pass)
    played = clock.cell * (layout.probes + signals.batch) * frame_samples(clock, layout)
    spare = trace.start + trace.step * len(trace.codes) - played
    response = locate(trace, _starts(clock, layout), clock.cell, patterns, spare)
    if not response.match >= MATCH:
        raise Mismatch(
            "The record does not show this shot's probe: it is stale, or J did not reach the "
            f"detector. Check the laser, the J cable and the trigger, or {Remedy.CALIBRATE}."
        )
    return response


def check_arms(
    trace: Trace,
    signals: Signals,
    layout: Layout,
    transfer: Transfer,
    response: Response,
    margin: float,
) -> float:
    """The rms misfit in x of the probe frames, with the feedback rebuilt from the record.

    Raises BadTrace if leaving out b or an arm cuts the squared misfit to less than `margin` of it.
    """
    clock, cell = signals.clock, signals.clock.cell
    J = probe_J(clock, layout)
    volts = cell_means(trace, response.latency + _starts(clock, layout), cell, J.shape[1])
    x = (volts - response.offset) / response.gain
    window = slice(layout.start, layout.start + J.shape[1])
    b, M = frame_weights(signals, layout)
    terms = {"b": np.broadcast_to(b[window], J.shape)}
    for d, arm in enumerate(transfer.arms):
        terms[f"M{d + 1}"] = M[d, window] * delayed(x, arm.delay / cell)
    a = J + response.phase + sum(terms.values())
    drives = np.sin(np.array([a, *(a - term for term in terms.values())], np.float32))
    rest, corner = math.sin(response.phase), math.tau * transfer.high_pass * cell
    expected = filtered(drives - rest, transfer.response_time / cell, corner)
    whole, *without = np.mean((x - expected - (0 if corner else rest)) ** 2, axis=(1, 2))
    if min(without) + FLOOR**2 < margin * whole:
        name = list(terms)[int(np.argmin(without))]
        raise BadTrace(
            f"The probe frames show that {name} did not play. Check its generator output and cable."
        )
    return math.sqrt(whole)
