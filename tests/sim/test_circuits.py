"""The benches that have a structure, against their circuit's equations solved another way."""

import math
from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy import signal

from labfit.rig.settings import Nominal
from labfit_sim import hidden
from labfit_sim.optics import Drive, Optics

FINE = 128  # cells in a sample


def lit(name, nominal=None, quiet=True):
    bench = Optics(name, nominal or Nominal())
    bench.bias_volts, bench.laser_amps = hidden.BIAS_START, hidden.LASER_CURRENT
    if quiet:
        truth = bench.truth
        structure = truth.structure.model_copy(update={"scope_noise": 0})
        exact = replace(truth.preset, exact=True, phase_drift=0)
        bench.truth = replace(truth, noise=0, preset=exact, structure=structure)
    return bench


def seen(bench, volts, times):
    """x at evenly spaced times after the first sample reaches the modulator."""
    truth = bench.truth
    drives = {name: Drive(v.astype(np.float32)) for name, v in volts.items()}
    burst = bench.fire(drives, bench.nominal.sample_rate)
    trace = burst.detector(times[0] + truth.latency, times[1] - times[0], len(times))
    return (trace - truth.detector_offset) / truth.detector_gain


class Trapezoid:
    """A filter by the trapezoidal rule, which keeps its state from one call to the next."""

    def __init__(self, poles, gain, zeros, rate):
        self.sections = signal.zpk2sos(*signal.bilinear_zpk([0] * zeros, poles, gain, rate))
        self.state = None

    def __call__(self, u):
        if self.state is None:
            self.state = signal.sosfilt_zi(self.sections) * u[0]
        y, self.state = signal.sosfilt(self.sections, u, zi=self.state)
        return y


@numba.njit
def slewed(u, y, corner, most):
    out = np.empty_like(u)
    for i in range(len(u)):
        middle = y + min(max(corner * (u[i] - y), -most), most) / 2
        change = min(max(corner * (u[i] - middle), -most), most)
        out[i], y = y + change / 2, y + change
    return out, y


def reference(bench, volts, times, rest):
    """The same in float64, at the middles of far finer cells, after a long wait at x = `rest`."""
    truth, s = bench.truth, bench.truth.structure
    rate, wait = bench.nominal.sample_rate * FINE, 2500

    def analogue(f):
        return Trapezoid(f.poles, f.gain, f.zeros, rate) if f.poles else lambda u: u

    v = {
        name: analogue(f)(np.repeat(np.pad(volts[name], (wait, 10)), FINE))
        for name, f in zip(bench.channels, truth.outputs, strict=True)
    }
    arms = [v[name] for name in v if name[0] == "M"]
    direct = np.pi / truth.v_pi * (v["J"] + v.get("b", 0) + s.leak * sum(arms))
    t = (np.arange(len(direct)) + 0.5 - wait * FINE) / rate
    weights = [np.full(len(t), gain) for gain in truth.gains]
    for d, arm in enumerate(arms):
        weights[d] *= 3 * np.sin(arm / (3 * truth.volts_per_weight) + truth.nulls[d])
    feedback, driver, detector = map(analogue, (truth.feedback, truth.driver, truth.detector))
    coupling = Trapezoid([-2 * np.pi * s.ac_coupling], 1, 1, rate) if s.ac_coupling else None
    heating, held = Trapezoid([-1 / 20e-6], 1 / 20e-6, 0, rate), None
    x, y = np.full(len(t), rest), np.full(len(t), rest / (1 + s.echo))
    block = int(min(truth.delays, default=1) * rate) - 2
    for now in (slice(i, i + block) for i in range(0, len(t), block)):
        fed = np.zeros(len(t[now]))
        for weight, delay, pedestal in zip(weights, truth.delays, truth.pedestals, strict=True):
            fed += weight[now] * (np.interp(t[now] - delay, t, x, left=rest) + pedestal)
        a = direct[now] + feedback(fed)
        if s.slew:
            corner = s.driver / truth.response_time / rate
            a, held = slewed(a, a[0] if held is None else held, corner, s.slew * 1e6 / rate)
            a = coupling(a) if coupling else a
        else:
            a = driver(a)
        a = s.saturation * np.tanh(a / s.saturation)
        a += s.thermal * np.minimum(heating(a**2) / np.pi**2, 1)
        y[now] = detector(bench.power * np.sin(a + bench.phase))
        x[now] = y[now] + s.echo * np.interp(t[now] - s.echo_delay, t, y)
    return np.interp(times, t, x)


def error(name, swing=1.0, node=4, samples=1600):
    """The rms error for random nodes, with J over this share of its whole range."""
    bench, rng = lit(name), np.random.default_rng(0)
    truth = bench.truth
    reach = {"J": swing * truth.structure.drive * truth.v_pi, "b": 0.3 * swing * truth.v_pi}
    volts = {
        name: np.repeat(rng.uniform(-1, 1, samples // node), node)
        * reach.get(name, 0.8 * truth.volts_per_weight)
        for name in bench.channels
    }
    times = np.arange(-20, samples, 0.37) / bench.nominal.sample_rate
    x = seen(bench, volts, times)
    return math.sqrt(np.mean((x - reference(bench, volts, times, float(x[0]))) ** 2))


@pytest.mark.parametrize(
    "name",
    [
        "sim:lab:0:filter=bessel,order=5,ac_coupling=50kHz,b=true,after_weights=false,drive=4",
        "sim:lab:1:filter=butterworth,order=3,after_weights=true,driver=20,drive=1",
        "sim:odd:0:filter=two-poles,ac_coupling=10kHz",
        "sim:fixed:0:fibre=8us,gain=0.9",
        "sim:host:0",
    ],
)
def test_a_trace_agrees_with_a_fine_grid_solution(name):
    assert error(name) < 0.002
