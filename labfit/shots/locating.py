"""Finding the response to a known J in a record: its latency, gain, offset and phase."""

import math
from dataclasses import dataclass

import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.records import simulate, with_history
from labfit.model.signals import Array
from labfit.rig.protocols import Trace
from labfit.shots.alignment import cell_means
from labfit.shots.sampling import correlated

# The share of a record's variance that the response must explain. A rig at its nominal
# values gives over 0.7, and the record of another J under 0.25.
MATCH = 0.4
EARLY = 4  # cells


@dataclass(frozen=True)
class Response:
    """The best fit of `offset + gain · x`, `latency` seconds late, `phase` from the model's."""

    latency: float
    gain: float
    offset: float
    phase: float
    match: float  # the share of the variance that it explains


def quadratures(model: LoopModel, cell: float, J: Array, x: Array | None = None) -> Array:
    """x under J (records, cells), at the model's phase and a quarter period on: (2, *J.shape).

    Any phase gives a mixture of the two. Fibres feed back `x`, or else the model's own.
    """
    model, fed = model.without_arms(), None
    if model.fibres:
        x = (
            simulate(model, cell, J.T, settled=False).repeat(model.substeps, 0)
            if x is None
            else x.T
        )
        fed = with_history(model, cell, np.tile(x, 2))
    phases = np.repeat([0, math.pi / 2], len(J))
    both = simulate(model, cell, np.tile(J.T, 2), None, fed, phases, settled=False)
    return both.T.reshape(2, *J.shape)


def locate(
    trace: Trace, starts: Array, cell: float, patterns: Array, latest: float, earliest: float = 0
) -> Response:
    """Find `quadratures` (2, starts, cells) in a record, between two latencies."""
    cells, first = patterns.shape[-1], earliest - EARLY * cell
    lags = EARLY + math.ceil(max(latest - earliest, 0) / cell) + 1
    volts = cell_means(trace, starts + first, cell, cells + lags)
    centred = patterns - patterns.mean(axis=(1, 2), keepdims=True)
    overlaps = correlated(volts - volts.mean(), centred, lags).sum(axis=1)
    flat = centred.reshape(2, -1)
    mixtures = np.linalg.solve(flat @ flat.T, overlaps)
    best = int(np.sum(overlaps * mixtures, axis=0).argmax())
    latency, mixture = first + best * cell, mixtures[:, best]

    # A small shift adds a multiple of the slope. Taking the slope from the fit, not from the
    # record, keeps noise from pulling the estimate towards the oscilloscope's own samples.
    columns = np.vstack([patterns.reshape(2, -1), np.ones((2, patterns[0].size))])
    for _ in range(3):
        columns[3] = -np.gradient(np.tensordot(mixture, patterns, 1), axis=1).ravel()
        seen = cell_means(trace, starts + latency, cell, cells).ravel()
        fit = np.linalg.lstsq(columns @ columns.T, columns @ seen)[0]
        mixture, latency = fit[:2], latency + cell * float(np.clip(fit[3], -1, 1))
    match = 1 - np.var(seen - fit @ columns) / seen.var() if np.ptp(seen) else 0
    phase = math.atan2(fit[1], fit[0])
    return Response(latency, math.hypot(fit[0], fit[1]), float(fit[2]), phase, float(match))


def spare_time(trace: Trace, played: float) -> float:
    """How late a shot of so many seconds can be, and still lie wholly in the record."""
    return trace.start + trace.step * len(trace.codes) - played
