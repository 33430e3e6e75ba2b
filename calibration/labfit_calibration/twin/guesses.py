"""First guesses by correlation, which assume no filter's order and no latency."""

import math
from dataclasses import dataclass, replace

import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.signals import Clock, Signals
from labfit.model.solver import Solution
from labfit.shots.alignment import cell_means
from labfit.shots.locating import Response, locate, quadratures, spare_time
from labfit.shots.sampling import correlated, delayed
from labfit_calibration.experiment import MOST_SKEW, Experiment, Take
from labfit_calibration.fitting.shapes import low_pass
from labfit_calibration.twin.takes import Estimate, Takes

V_PI_FACTORS = np.geomspace(0.3, 3.3, 19)  # a wrong load alone makes it half or twice
CORNER_FACTORS = np.geomspace(1 / 4, 16, 7)
PULSE = 10  # levels that the response to one may last
SKEWS = np.arange(-2 * MOST_SKEW, 2 * MOST_SKEW + 1) / 2  # in response times
CHANCE = 5.5  # standard deviations that the best of all skews and delays may reach by luck


@dataclass(frozen=True)
class Pulse:
    """What one level of a channel does to the record, if the channel drives the neuron."""

    coherence: float  # the share of the record's variance that it explains, beyond chance
    v_pi: float
    arrival: float  # seconds from the level's start to the peak of its response
    swing: float  # rms volts that it explains


@dataclass(frozen=True)
class Effect:
    """How a channel's volts, or a fibre, act on a(t)."""

    evidence: float  # standard deviations above chance
    sign: float
    skew: float
    delay: float | None  # of the x that it weights; None if it adds to a(t) by itself


def pulse(experiment: Experiment, take: Take, channel: str) -> Pulse:
    """The levels are independent, so correlating with each gives the response to one."""
    cell, hold, volts = experiment.cell, experiment.hold, take.swings[channel]
    window, first = PULSE * hold, max(take.trace.start, 0) - 2 * hold * cell
    lags = math.ceil(max(spare_time(take.trace, len(volts) * cell) - first, 0) / cell) + window
    record = cell_means(take.trace, np.array([first]), cell, len(volts) + lags)[0]
    record -= record.mean()
    levels, found = volts[::hold], []
    for v_pi in experiment.bench.settings.v_pi * V_PI_FACTORS:
        waves = np.exp(1j * math.pi / v_pi * levels)
        waves -= waves.mean()
        trains = np.zeros((2, len(volts)))
        trains[:, ::hold] = np.linalg.qr(np.column_stack([waves.real, waves.imag]))[0].T
        energy = np.sum(correlated(record, trains, lags) ** 2, axis=0)
        summed = np.convolve(energy, np.ones(window), "valid")
        start = int(summed.argmax())
        peak = start + int(energy[start : start + window].argmax())
        shown = record[peak : peak + len(volts)]
        share = summed[start] / (shown @ shown or 1) - 2 * PULSE / len(levels)
        swing = math.sqrt(max(share, 0)) * shown.std()
        found.append(Pulse(float(share), float(v_pi), first + peak * cell, float(swing)))
    return max(found, key=lambda each: each.coherence)


def response(
    experiment: Experiment, take: Take, model: LoopModel, v_pi: float, near: float | None = None
) -> Response:
    """The response to a take's opening, anywhere in the record or else `near` a latency."""
    cell, first = experiment.cell, experiment.unknown
    end = experiment.opening if near is None else experiment.samples
    J = take.swings["J"][None, :end] * (math.pi / v_pi)
    span = max(take.trace.start, 0), spare_time(take.trace, experiment.samples * cell)
    if near is not None:
        span = near - 2 * PULSE * experiment.hold * cell, near + experiment.hold * cell
    patterns = quadratures(model, cell, J)[..., first:]
    return locate(take.trace, np.array([first * cell]), cell, patterns, span[1], span[0])


def detectors(experiment: Experiment, take: Take, found: Pulse) -> list[tuple[LoopModel, Response]]:
    """For a gentle and a steep filter, the corner that best explains a take of J alone."""
    corner, best = 1 / (math.tau * experiment.bench.settings.loop.response_time), []
    for order in (1, 3):
        models = (LoopModel(low_pass(order, corner * factor)) for factor in CORNER_FACTORS.tolist())
        tried = [(m, response(experiment, take, m, found.v_pi, found.arrival)) for m in models]
        best.append(max(tried, key=lambda pair: pair[1].match))
    return best


def effect(experiment: Experiment, take: Take, estimate: Estimate, channel: str | None) -> Effect:
    """Search every skew and delay for the one that best explains what the `estimate` does not.

    The adjoint carries the misfit back to the sum, through whatever filters J has shown.
    Without a channel, this finds a fibre.
    """
    alone, cell, hold = Takes([take], experiment.cell, ()), experiment.cell, experiment.hold
    x = alone.measured(estimate)[:, 0]
    misfit = (x - alone.model(estimate)[:, 0]).astype(np.float32)[:, None, None]
    misfit[: experiment.opening if channel else experiment.unknown] = 0
    J = (take.swings["J"] * math.pi / estimate.transfer.v_pi).astype(np.float32)[:, None, None]
    signals = Signals(Clock(cell, len(x), 1), (), J, np.zeros((0, 1)), np.zeros((0, 0, 1)))
    model, phases = (
        replace(estimate.transfer.loop, fibres=()),
        np.array(estimate.phases, np.float32),
    )
    added = Solution(model, signals, phases=phases).adjoint(misfit)[0].ravel()

    swings, skews = np.ones((1, len(x))), np.zeros(1)
    if channel:
        swing, skews = take.swings[channel], SKEWS * hold
        swings = np.array([delayed(swing - swing[experiment.opening :].mean(), s) for s in skews])
        # An arm of one sign feeds back all along, which would pass for chance.
        steady = np.abs(correlated(added, x - x.mean(), experiment.lags))
        echo = delayed(x - x.mean(), int(steady.argmax()))
        added = added - echo * float(added @ echo / (echo @ echo))
    # Column 0 is for a channel that adds; column k, for one that weights x from k cells ago.
    weighted = swings * added
    overlaps = correlated(weighted, (x - x.mean()) / x.std(), experiment.lags)
    chance = 1.48 * float(np.median(np.abs(overlaps))) or 1
    overlaps[:, :hold] = 0
    row, lag = divmod(int(np.abs(overlaps).argmax()), experiment.lags)
    sums = weighted.sum(axis=1) * bool(channel)
    # An arm also adds, in so far as x has a mean. In doubt, a channel is what the rig file says.
    adding = np.abs(sums).max() / max(1, abs(x.mean()) / x.std())
    if abs(overlaps[row, lag]) < max(0.4 * adding, min(adding, CHANCE * chance) * (channel == "b")):
        row, lag = int(np.abs(sums).argmax()), 0
        overlaps[:, 0] = sums
    best = float(overlaps[row, lag])
    return Effect(abs(best) / chance, math.copysign(1, best), skews[row] * cell, lag * cell or None)
