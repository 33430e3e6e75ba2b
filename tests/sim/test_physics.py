from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from labfit.errors import LabFitError
from labfit.rig.settings import Nominal
from labfit_sim import hidden
from labfit_sim.optics import Drive, Optics

RATE = 40e6


def lit(name, nominal=None):
    bench = Optics(name, nominal or Nominal())
    bench.laser_amps, bench.bias_volts = hidden.LASER_CURRENT, hidden.BIAS_START
    return bench


def random_drives(bench, samples=1600):
    rng = np.random.default_rng(1)
    steps = {name: rng.uniform(-0.6, 0.6, samples // 4) for name in bench.channels}
    return {name: Drive(np.repeat(volts, 4).astype("f4")) for name, volts in steps.items()}


def reference(bench, drives, times):
    """The method of steps in float64, on a grid 64 times the generator's, settled beforehand."""
    truth, h = bench.truth, 1 / bench.nominal.sample_rate / 64
    t = np.arange(-round(150e-6 / h), round(times[-1] / h) + 2) * h
    middle = t[:-1] + h / 2

    def volts(name):
        sample = np.floor((middle - truth.latency - truth.skews[name]) / (64 * h)).astype(int)
        return np.r_[drives[name].volts, 0][np.clip(sample, -1, len(drives[name].volts))]

    a = np.pi * (volts("J") + volts("b")) / truth.v_pi + bench.phase
    arms = [volts(name) / truth.volts_per_weight for name in bench.channels[2:]]
    if not truth.preset.exact:
        arms = [3 * truth.gains[d] * np.sin(m / 3 + truth.nulls[d]) for d, m in enumerate(arms)]
    x, u, z = np.zeros(len(t)), 0, 0
    e, k = np.exp(-h / truth.response_time), np.exp(-h * 2 * np.pi * truth.high_pass)
    block = int(min(truth.delays, default=1e-4) / h) - 1
    for first in range(0, len(middle), block):
        now = slice(first, first + block)
        for m, delay, c in zip(arms, truth.delays, truth.pedestals, strict=True):
            a[now] += m[now] * (np.interp(middle[now] - delay, t, x) + c)
        us, _ = lfilter([1 - e], [1, -e], bench.power * np.sin(a[now]), zi=[e * u])
        zs, _ = lfilter([1 - k], [1, -k], us, zi=[k * z])
        x[first + 1 : first + 1 + block], u, z = us - zs, us[-1], zs[-1]
    return truth.detector_gain * np.interp(times, t, x) + truth.detector_offset


@pytest.mark.parametrize(
    ("name", "nominal", "tolerance"),
    [
        ("sim:ideal", Nominal(), 0.003),
        ("sim:ideal", Nominal(delays=(0.517e-6, 7.777e-6), response_time=60e-9), 0.003),
        ("sim:ideal", Nominal(delays=(), sample_rate=10e6), 0.003),
        ("sim:bench:1", Nominal(), 0.003),
        ("sim:harsh:1", Nominal(), 0.02),  # a skewed step inside a cell is first order
        ("sim:harsh:2", Nominal(), 0.02),
    ],
)
def test_it_solves_the_delay_equation(name, nominal, tolerance):
    assert error(lit(name, nominal)) < tolerance


def test_the_high_pass_and_skews_of_whole_cells_are_as_accurate():
    bench = lit("sim:harsh:1")
    skews = dict(zip(bench.channels, [0, 25e-9, -25e-9, 0, 25e-9], strict=True))
    bench.truth = replace(bench.truth, skews=skews)
    assert error(bench) < 0.003


def error(bench):
    nominal, bench.truth = bench.nominal, replace(bench.truth, noise=0)
    drives, step = random_drives(bench), 1e-10  # so fine that the scope's jitter does not show
    measured = bench.fire(drives, nominal.sample_rate).detector(-2e-6, step, 450_000)[::97]
    expected = reference(bench, drives, -2e-6 + 97 * step * np.arange(len(measured)))
    return np.sqrt(np.mean((measured - expected) ** 2)) / expected.std()


@given(st.integers(1, 700), st.integers(1, 9))
def test_a_repeated_record_plays_like_a_long_one(length, repeats):
    record = np.random.default_rng(length).uniform(-1, 1, length).astype("f4")
    traces = [
        lit("sim:harsh:3").fire({"J": drive, "M2": drive}, RATE).detector(0, 1e-8, 18_000)
        for drive in (Drive(record, repeats), Drive(np.tile(record, repeats)))
    ]
    np.testing.assert_allclose(*traces, atol=1e-4)


@pytest.mark.parametrize("name", ["sim:bench:4", "sim:harsh:4"])
def test_a_shot_starts_in_the_steady_state(name):
    bench = lit(name)
    bench.truth = replace(bench.truth, noise=0)
    assert np.ptp(bench.fire({}, RATE).detector(0, 1e-8, 10_000)) < 1e-4


def test_noise_is_gaussian_and_independent_every_25_ns():
    bench = lit("sim:harsh:5")
    bench.laser_amps = 0
    first, second = (bench.fire({}, RATE).detector(0, 25e-9, 200_000) for _ in range(2))
    noise = (first - bench.truth.detector_offset) / bench.truth.detector_gain / 0.022
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.01)
    assert np.mean(noise**4) == pytest.approx(3, abs=0.1)
    correlation = np.fft.irfft(np.abs(np.fft.rfft(noise)) ** 2) / len(noise)
    assert np.abs(correlation[1:]).max() < 0.012
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01


def test_noise_is_fed_back():
    bench = lit("sim:bench:5")
    bench.truth = replace(bench.truth, phase=0, pedestals=(0, 0, 0))
    drive = Drive(np.full(400, 0.5, "f4"), 1000)
    x = bench.fire({"M1": drive}, RATE).detector(0, 25e-9, 400_000)
    lag = round(bench.truth.delays[0] * RATE) + 2
    assert np.corrcoef(x[lag:], x[:-lag])[0, 1] > 0.03


@pytest.mark.parametrize(
    ("preset", "response", "v_pi", "phase", "nodes", "gain", "null", "pedestal", "skew"),
    [
        ("bench", 0.2, 0.15, 0.5, 1, 0.2, 0.06, 0.05, 0),
        ("harsh", 0.3, 0.25, np.pi, 2, 0.3, 0.1, 0.1, 25e-9),
    ],
)
def test_units_fill_their_tolerances(
    preset, response, v_pi, phase, nodes, gain, null, pedestal, skew
):
    units = [hidden.truth(f"sim:{preset}:{unit}", Nominal()) for unit in range(100)]
    for values, centre, width in [
        ([u.response_time / 200e-9 for u in units], 1, response),
        ([u.v_pi / 1.25 for u in units], 1, v_pi),
        ([u.phase for u in units], 0, phase),
        ([u.delays[1] / 100e-9 for u in units], 100, nodes),
        ([u.gains[0] for u in units], 1, gain),
        ([u.nulls[2] for u in units], 0, null),
        ([u.pedestals[1] for u in units], 0, pedestal),
        ([u.skews["M1"] for u in units], 0, skew),
        ([u.latency for u in units], 0.55e-6, 0.45e-6),
        ([u.detector_gain for u in units], 1, 0.2),
        ([u.detector_offset for u in units], 0, 0.1),
    ]:
        assert 0.85 * width <= max(values) - centre <= width
        assert 0.85 * width <= centre - min(values) <= width


@pytest.mark.parametrize(("preset", "phase", "power"), [("bench", 0.2, 0), ("harsh", 1, 0.05)])
def test_drift_after_a_thousand_shots(preset, phase, power):
    benches = [lit(f"sim:{preset}:{unit}") for unit in range(60)]
    for bench in benches:
        for _ in range(1000):
            bench.fire({}, RATE)
    assert np.std([b.phase - b.truth.phase for b in benches]) == pytest.approx(phase, rel=0.25)
    assert np.std([b.power for b in benches]) == pytest.approx(power, rel=0.25)


def test_a_name_fixes_the_noise_and_the_drift():
    def third_shot(name):
        bench = lit(name)
        return [bench.fire({}, RATE).detector(0, 1e-8, 100) for _ in range(3)][-1]

    assert np.array_equal(third_shot("sim:harsh"), third_shot("sim:harsh:0"))
    assert not np.array_equal(third_shot("sim:harsh:0"), third_shot("sim:harsh:1"))


@pytest.mark.parametrize("name", ["sim", "sim:", "sim:bnech", "sim:bench:-1", "sim:bench:1:fire"])
def test_a_wrong_name_is_explained(name):
    with pytest.raises(LabFitError, match="ideal, bench, harsh"):
        hidden.truth(name, Nominal())


def test_a_delay_below_one_sample_is_refused():
    with pytest.raises(LabFitError, match="at least one generator sample"):
        Optics("sim:ideal", Nominal(delays=(10e-9,)))
