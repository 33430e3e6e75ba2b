"""Each channel's scale, seen through the loop itself with a half-scale record.

A wrong load or gain, or a generator that stretches a record to its full range, shows as a factor.
"""

import math

import numpy as np

from labfit.model.signals import Array
from labfit.rig.bench import LATENCY, Bench
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Trace
from labfit.shots.alignment import cell_means
from labfit.shots.probes import Response, locate, quadratures
from labfit.shots.sampling import delayed, filtered

# How many times as strongly as stated a channel may act. A wrong load doubles the volts, but an
# arm's modulator may be weak and bends over, so that less of that shows.
DRIVE_TOLERANCE, WEIGHT_TOLERANCE = 1.5, 1.35
LEVELS = 80
HOLD = 4  # response times for each level
EXPLAINED = 0.4  # an arm must cut the squared misfit to this share
LEAD = 16  # samples at rest, at both ends of a record


def drive_scale(bench: Bench, channel: str) -> tuple[float, Response]:
    """For J or b: the phase that a volt gives, as a multiple of π/v_pi, and the fit."""
    loop, v_pi = bench.settings.loop, bench.settings.v_pi
    low, high = _swings(bench, channel)
    levels = np.random.default_rng(0).permutation(np.linspace(low, high, LEVELS))
    volts = levels.repeat(math.ceil(HOLD * loop.response_time * loop.sample_rate))
    trace, cell = _shoot(bench, {channel: volts}), 1 / loop.sample_rate

    def fit(scale: float) -> tuple[float, Response]:
        a = scale * math.pi / v_pi * volts[None]
        patterns = quadratures(a, cell, loop.response_time, loop.high_pass)
        return scale, locate(trace, np.array([LEAD * cell]), cell, patterns, LATENCY)

    step = min(0.03, 0.05 * v_pi / max(-low, high))
    return max(map(fit, np.arange(0.2, 4.5, step).tolist()), key=lambda pair: pair[1].match)


def weight_scale(bench: Bench, arm: int, scale: float, response: Response) -> float:
    """An arm's M a volt, short of its curve's crest, as a multiple of what the rig file says.

    It is 0 if no M explains the record. `scale` and `response` are those of J.
    """
    from scipy.optimize import least_squares

    loop, name = bench.settings.loop, bench.settings.arms[arm]
    cell, delay = 1 / loop.sample_rate, loop.delays[arm] * loop.sample_rate
    reach = loop.leeway(loop.delays[arm]) / cell
    # M acts only on x from times when it was off, and J is slow, so the fit finds its way.
    t = np.arange(8 * 2 * math.ceil(delay))
    slow = t / max(6 * loop.response_time / cell, delay / 10)
    J = 0.5 * (np.sin(slow) + np.sin(0.61 * slow) + np.sin(0.37 * slow))
    gate = (t // math.ceil(delay) % 2).astype(float)
    per_weight = bench.settings.channels[name].volts_per_weight
    volts = max(np.clip(_swings(bench, name), -per_weight, per_weight), key=abs)
    drive = J * bench.settings.v_pi / math.pi / max(scale, 1)
    trace = _shoot(bench, {"J": drive, name: volts * gate})
    seen = cell_means(trace, np.array([LEAD * cell + response.latency]), cell, len(t))
    x = (seen - response.offset) / response.gain

    a = drive * scale * math.pi / bench.settings.v_pi + response.phase
    echoes = np.vstack([delayed(x, each / cell) for each in loop.delays])
    response_time, corner = loop.response_time / cell, math.tau * loop.high_pass * cell

    def misfit(values: Array) -> Array:
        """A delay, a filter or a null that is a little off must not pass for the arm's gain."""
        strength, late, slower, phase, pedestal, *leaks = values
        fed = volts / per_weight * gate * (strength * delayed(x, delay + late * reach) + pedestal)
        f = np.sin(a + phase + fed + np.dot(leaks, echoes))[0]
        error = x[0] - filtered(f - f[0], response_time * 2**slower, corner)
        return np.asarray(error - error.mean())

    others = np.zeros(4 + len(echoes))
    start = min((np.r_[s, others] for s in np.linspace(-4, 4, 16)), key=lambda v: misfit(v).var())
    most = np.r_[5, others + 1]
    fit = least_squares(misfit, start, bounds=(-most, most), ftol=1e-3, max_nfev=20)
    strength, late = np.abs(fit.x[:2])
    explained = fit.fun.var() < EXPLAINED * misfit(np.r_[0, fit.x[1:]]).var()
    return float(strength) if explained and late < 0.95 else 0


def _swings(bench: Bench, channel: str) -> tuple[float, float]:
    """The ends of the channel's half range, in volts from rest."""
    (low, high), rest = bench.half_range(channel), bench.settings.channels[channel].rest
    return low - rest, high - rest


def _shoot(bench: Bench, swings: dict[str, Array]) -> Trace:
    volts = {
        name: Waveform(
            (np.pad(swing, LEAD) + bench.settings.channels[name].rest).astype(np.float32)
        )
        for name, swing in swings.items()
    }
    return bench.retry(lambda: bench.shoot(volts))
