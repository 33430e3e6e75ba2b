"""The benches that have a structure, against their circuit's equations solved another way."""

import math
from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy import signal

from labfit.errors import LabFitError
from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal
from labfit_sim import hidden
from labfit_sim.in_process import open_bench
from labfit_sim.optics import Drive, Optics
from labfit_sim.serve import Server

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


def error(name, swing=1.0, node=4, samples=1600, nominal=None):
    """The rms error for random nodes, with J over this share of its whole range."""
    bench, rng = lit(name, nominal), np.random.default_rng(0)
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
        "sim:odd:22",  # a fast slew before a fast detector
        "sim:host:0",
    ],
)
def test_a_trace_agrees_with_a_fine_grid_solution(name):
    assert error(name) < 0.002


def test_the_shortest_delay_and_a_slow_clock_are_solved_too():
    assert error("sim:lab:2", 0.3, samples=200, nominal=Nominal(delays=(110e-9,))) < 0.002
    assert error("sim:host:3", nominal=Nominal(sample_rate=5e6), samples=200) < 0.002


@pytest.mark.parametrize(
    "name",
    [
        "sim:lab:0:filter=butterworth,ac_coupling=50kHz",
        "sim:host:1:after_weights=true",
        "sim:fixed:2:gain=0.7",
    ],
)
def test_the_true_response_is_what_a_small_tone_measures(name):
    bench = lit(name)
    truth, rate = bench.truth, bench.nominal.sample_rate
    bench.truth = truth = replace(
        truth, phase=0, pedestals=(0,) * len(truth.delays), nulls=(0,) * len(truth.nulls)
    )
    for frequency in 100e3, 800e3, 2e6:
        tone = 0.02 * np.cos(2 * np.pi * frequency * np.arange(600e-6 * rate) / rate)
        times = 500e-6 + np.arange(5000) * 10e-9
        x = seen(bench, {"J": tone * truth.v_pi / np.pi}, times)
        measured = 2 * np.mean(x * np.exp(-2j * np.pi * frequency * times)) / 0.02
        assert measured == pytest.approx(truth.response(frequency, closed=True), abs=0.005)


@pytest.mark.parametrize("shape", ["first-order", "two-poles", "bessel", "butterworth"])
def test_every_slow_filter_has_the_corner_of_the_response_time(shape):
    truth = hidden.truth(f"sim:lab:0:filter={shape},after_weights=false", Nominal())
    corner = 1 / (2 * np.pi * truth.response_time)
    assert abs(truth.detector([0, corner])) == pytest.approx([1, 0.5**0.5])


def test_units_draw_each_structure_as_often_as_stated():
    units = [hidden.truth(f"sim:lab:{unit}", Nominal()).structure for unit in range(300)]
    for part, share in {
        "b": 1 / 2,
        "bias": 1 / 2,
        "after_weights": 1 / 4,
        "ac_coupling": 1 / 3,
    }.items():
        assert np.mean([bool(getattr(s, part)) for s in units]) == pytest.approx(share, abs=0.08)
    assert len({(s.filter, s.order) for s in units}) == 16
    assert not any(s.leak or s.slew or s.thermal for s in units)


def test_the_rig_file_has_the_true_channels_and_nothing_of_the_circuit():
    nominal = Nominal()
    for unit in range(8):
        rig, instruments = open_bench(f"sim:odd:{unit}", nominal)
        truth = instruments.scope.bench.truth
        assert rig.loop.as_written() == nominal.as_written()
        assert ("b" in rig.channels) == truth.structure.b
        assert bool(rig.bias) == bool(instruments.bias) == truth.structure.bias
        assert 0.9 <= rig.channels["J"].max / truth.v_pi <= 4


def test_fixed_is_the_same_bench_for_any_recipe_and_host_has_no_fibre():
    other = Nominal(sample_rate=1e8, delays=(1e-6,), node_time=1e-8, response_time=1e-8)
    assert hidden.truth("sim:fixed:3", other) == hidden.truth("sim:fixed:3", Nominal())
    fixed, host = open_bench("sim:fixed:3", other)[0], open_bench("sim:host:3", other)[0]
    assert (fixed.loop.feedback, fixed.loop.delays, [*fixed.channels]) == (
        "fixed",
        (20.9e-6,),
        ["J"],
    )
    assert (host.loop.feedback, host.loop.delays, [*host.channels]) == ("host", (), ["J"])


def test_a_free_running_loop_is_found_latched_or_oscillating():
    bench, times = lit("sim:fixed:0:gain=1.5,echo=0,saturation=0"), np.arange(-1000, 0) * 1e-7
    bench.truth = replace(bench.truth, phase=0, pedestals=(0,))
    latched = np.array([seen(bench, {}, times) for _ in range(10)])
    assert np.abs(latched) == pytest.approx(0.9972, abs=1e-3)  # x = sin(1.5 x)
    assert set(np.sign(latched[:, 0])) == {-1, 1}

    bench.phase_drift = np.pi
    square = np.array([seen(bench, {}, times) for _ in range(10)])
    assert np.all(np.ptp(square, axis=1) > 1.9) and square[:, 0].std() > 0.5

    bench.laser_amps = 0.04  # a gain of 0.64
    assert np.abs(seen(bench, {}, times)).max() < 1e-3


def test_the_oscilloscope_adds_its_noise_to_the_loops():
    x = seen(lit("sim:host:0", quiet=False), {}, np.arange(50_000) * 100e-9)
    assert x.std() == pytest.approx(math.hypot(0.007, 0.003), rel=0.08)
    bench = lit("sim:host:0", quiet=False)
    bench.truth = replace(bench.truth, noise=0)
    x = seen(bench, {}, np.arange(50_000) * 1e-9)
    assert np.diff(x).std() == pytest.approx(0.003 * 2**0.5, rel=0.02)


@pytest.mark.parametrize("name", ["sim:lab:0:bias=false,drive=3", "sim:host:1:drive=3"])
def test_a_served_unit_shows_what_it_does_in_process(name):
    def shoot(rig):
        with connect(rig, Nominal(), Control()) as bench:
            trace = bench.shoot({"J": Waveform(np.r_[0, np.full(3000, 0.5), 0].astype("f4"))})
        return trace, np.interp(
            np.arange(600) * 1e-7,
            trace.start + trace.step * np.arange(len(trace.codes)),
            trace.volts(),
        )

    with Server(name, Nominal()) as server:
        trace, served = shoot(server.rig)
        assert server.is_true(trace)
    assert np.ptp(served) > 0.3 and np.std(served - shoot(name)[1]) < 0.03


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sim:lab:0:ecko=0", "use 'echo'"),
        ("sim:fixed:0:fibre=8", "needs a value in s"),
        ("sim:lab:0:fibre=8us", "Only sim:fixed"),
        ("sim:bench:0:echo=0", "no parts"),
        ("sim:fixed:0:swapped", "no M cables"),
    ],
)
def test_a_wrong_part_is_refused(name, words):
    with pytest.raises(LabFitError, match=words):
        hidden.truth(name, Nominal())


@pytest.mark.parametrize(
    ("loop", "words"),
    [
        ({"feedback": "host"}, r"delays = \[\]"),
        ({"feedback": "fixed"}, "needs its fibre"),
        ({"feedback": "fixed", "delays": ["8 us"]}, "no M channels"),
    ],
)
def test_a_rig_file_must_fit_its_kind_of_loop(loop, words):
    with pytest.raises(LabFitError, match=words):
        open_bench("sim:lab", Nominal())[0].changed({"loop": loop})
