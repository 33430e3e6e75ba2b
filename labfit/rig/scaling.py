"""Each channel's scale, seen through the loop itself with a half-scale record.

A wrong load or gain, or a generator that stretches a record to its full range, shows as a factor.
"""

import math

import numpy as np

from labfit.network.signals import Array
from labfit.rig.alignment import cell_means
from labfit.rig.bench import LATENCY, Bench
from labfit.rig.limits import Waveform
from labfit.rig.probes import Response, locate, quadratures
from labfit.rig.protocols import Trace
from labfit.rig.sampling import delayed, filtered

# Calibration measures the rest. A wrong load is a factor of 2.
DRIVE_TOLERANCE, WEIGHT_TOLERANCE = 1.5, 1.8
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
    """The M that half of an arm's range gives, as a multiple of what the rig file implies.

    It is 0 if no M explains the record. `scale` and `response` are those of J.
    """
    loop, name = bench.settings.loop, bench.settings.arms[arm]
    cell, delay = 1 / loop.sample_rate, loop.delays[arm] * loop.sample_rate
    # M acts only on x from times when it was off, and J is slow, so a rough delay will do.
    t = np.arange(8 * 2 * math.ceil(delay))
    slow = t / max(6 * loop.response_time / cell, delay / 10)
    J = 0.5 * (np.sin(slow) + np.sin(0.61 * slow) + np.sin(0.37 * slow))
    gate = (t // math.ceil(delay) % 2).astype(float)
    volts = max(_swings(bench, name), key=abs)
    drive = J * bench.settings.v_pi / math.pi / max(scale, 1)
    trace = _shoot(bench, {"J": drive, name: volts * gate})
    seen = cell_means(trace, np.array([LEAD * cell + response.latency]), cell, len(t))
    x = (seen - response.offset) / response.gain

    nominal = volts / bench.settings.channels[name].volts_per_weight
    a = drive * scale * math.pi / bench.settings.v_pi + response.phase
    fed, filters = (
        nominal * gate * delayed(x, delay),
        (loop.response_time / cell, math.tau * loop.high_pass * cell),
    )
    scales = np.linspace(-4, 4, 201)
    drives = (np.sin(a + each * fed) - math.sin(response.phase) for each in scales)
    misfits = np.array([np.var(x - filtered(drive, *filters)) for drive in drives])
    if misfits.min() > EXPLAINED * misfits[len(misfits) // 2]:
        return 0
    return abs(float(scales[misfits.argmin()]))


def _swings(bench: Bench, channel: str) -> tuple[float, float]:
    """Half of the way from rest to each limit."""
    low, high = bench.voltage_range(channel)
    rest = bench.settings.channels[channel].rest
    return (low - rest) / 2, (high - rest) / 2


def _shoot(bench: Bench, swings: dict[str, Array]) -> Trace:
    volts = {
        name: Waveform(
            (np.pad(swing, LEAD) + bench.settings.channels[name].rest).astype(np.float32)
        )
        for name, swing in swings.items()
    }
    return bench.retry(lambda: bench.shoot(volts))
