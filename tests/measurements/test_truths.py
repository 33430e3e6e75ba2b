"""Each measurement against a truth that it cannot see."""

import threading

import numpy as np
import pytest
from scipy import signal
from scipy.optimize import brentq

import labfit
from benchmarks.measurements import delay_line, error, measured
from labfit.measurements.capacity import estimate
from labfit.measurements.drift import allan

HARD = "sim:lab:3:drive=0.5,filter=bessel,order=3,after_weights=true,ac_coupling=30kHz,bias=false"
RINGING = "sim:lab:27:after_weights=true,filter=butterworth"
LATCHED = "sim:fixed:4"


@pytest.mark.parametrize(
    ("kind", "rig", "most"),
    [
        *(("response", rig, 0.5) for rig in (HARD, LATCHED)),  # decibels
        *(("curve", rig, 1) for rig in (HARD, LATCHED)),  # percent
        *(("bifurcation", rig, 3) for rig in (RINGING, "sim:host:2")),
    ],
)
def test_on_a_simulated_bench(kind, rig, most):
    made, *truth = measured(kind, rig)
    assert error(made, *truth) < most and made.shots <= 30
    assert made.digital_recurrence == ("host" in rig)


@pytest.mark.parametrize(
    "design", ["cheby1(6, 3, 8e5", "butter(8, 3e5", "butter(2, [1e5, 1.5e6], 'bandpass'"]
)
def test_the_response_of_a_filter_that_no_preset_has(script_rig, design):
    made = labfit.measure("response", script_rig(design))
    sos = eval(f"{design}, fs=160e6, output='sos')", vars(signal))
    f = made["frequency"]
    true = signal.sosfreqz(sos, f, fs=160e6)[1] * np.sinc(f / 40e6) * 0.99 * np.pi / 5.37
    strong = np.abs(true) > 0.1 * np.abs(true).max()
    assert np.abs(20 * np.log10(made["magnitude"] / np.abs(true))[strong]).max() < 0.5
    assert made["coherence"][strong].min() > 0.9 and made.shots <= 30
    off = np.unwrap(np.angle(np.exp(1j * made["phase"]) / true)[strong])
    assert np.abs(off - f[strong] * off[-1] / f[strong][-1]).max() < 0.05  # but for a delay


@pytest.mark.parametrize("sign", [1, -1])
def test_the_curve_of_a_plain_or_an_inverting_detector(script_rig, sign):
    made = labfit.measure("curve", script_rig(sign=sign))
    assert made["v_pi"] == pytest.approx(5.37, rel=0.005)
    assert made["extinction_ratio"] == pytest.approx(20, abs=0.5)
    assert np.sin(np.pi * made["quadrature"] / 5.37 + 0.4) == pytest.approx(0, abs=0.02)
    assert abs(made["quadrature"]) < 4.8
    true = sign * (0.02 + 0.99 * (1 + np.sin(np.pi * made["J"] / 5.37 + 0.4)))
    np.testing.assert_allclose(made["detector"], true, atol=0.01)


def test_the_curve_against_the_bias():
    made, unit, phase = measured("curve", "sim:lab:3:bias=true", against="bias")
    assert made["v_pi"] == pytest.approx(unit.bias_v_pi, rel=0.01) and made.shots <= 30
    assert made["quadrature"] == pytest.approx(8 - phase * unit.bias_v_pi / np.pi, abs=0.05)


def test_the_spectrum_of_white_noise(script_rig):
    made = labfit.measure("spectrum", script_rig())
    density = 0.004 / np.sqrt(160e6 / 3 / 2)
    assert np.median(made["density"]) == pytest.approx(density, rel=0.02)
    snr = 20 * np.log10(0.99 / np.sqrt(2) / (density * np.sqrt(20e6)))
    assert made["snr"] == pytest.approx(snr, abs=0.2)


def test_a_latch_is_not_taken_for_noise():
    rig = "sim:fixed:12"
    made, unit, _ = measured("spectrum", rig, shots=1)
    assert made["noise"] < 2 * unit.noise
    assert measured("drift", rig, duration=0)[0]["mean_noise"] < 2 * unit.noise


def test_a_fixed_loop_oscillates_from_the_current_that_theory_gives():
    made, unit, phase = measured("bifurcation", "sim:fixed:2:gain=-1.5,echo=0")

    def excess(power):
        rest = phase - 1.5 * unit.pedestals[0]
        x = brentq(lambda x: power * np.sin(rest - 1.5 * x) - x, -1, 1)
        return 1.5 * power * np.cos(rest - 1.5 * x) - 1

    current = 0.01 + 0.07 * brentq(excess, 0.1, 1)
    assert made["first_instability"] == pytest.approx(current, rel=0.03)


def test_a_linear_delay_line_recalls_as_many_inputs_as_it_has_nodes(tmp_path):
    made = delay_line(tmp_path, 8)
    assert made["nodes"] == 8 and made.shots <= 30
    assert made["linear_capacity"] == pytest.approx(8, rel=0.01)
    assert made["nonlinear_capacity"] < 0.02


def test_capacity_has_no_bias_from_its_few_steps():
    """Of 40 nodes, 5 are a delay line, one is a product, one is half noise, and the rest noise."""
    rng = np.random.default_rng(0)
    inputs, states = rng.uniform(-1, 1, (2, 1000)), rng.uniform(-1, 1, (2, 1000, 40))
    for lag in range(5):
        states[..., lag] = np.roll(inputs, lag, 1)
    states[..., 5] = inputs * np.roll(inputs, 2, 1)
    states[..., 6] += np.roll(inputs, 7, 1)
    found = estimate(inputs, states, 20, 3)
    np.testing.assert_allclose(found["memory"], [1] * 5 + [0, 0, 0.5] + [0] * 13, atol=0.03)
    np.testing.assert_allclose(found["capacity"], [5.5, 1, 0], atol=0.04)


def test_drift_follows_a_phase_through_whole_turns(script_rig):
    def count(event):
        readings.extend([event] * (getattr(event, "stage", "") == "Following the drift"))
        if len(readings) > 11:
            enough.set()

    readings, enough, changes = [], threading.Event(), {"duration": "1 h", "interval": "20 ms"}
    options = {"changes": changes, "control": labfit.Control([count]), "enough": enough}
    made = labfit.measure("drift", script_rig(drift=0.7), **options)
    assert made.settings["duration"] == "3.6 ks"
    assert made.finished and made["phase_range"] > 2 * np.pi
    np.testing.assert_allclose(np.diff(made["phase"]), 0.7, atol=0.01)
    np.testing.assert_allclose(made["power"], 0.99, rtol=0.01)
    assert made["phase_allan"][0] == pytest.approx(0.7 / np.sqrt(2), rel=0.01)


def test_the_allan_deviation_of_white_noise_falls_with_the_root_of_time():
    counts, deviations = allan(np.random.default_rng(0).normal(5, 2, 50_000))
    np.testing.assert_allclose(deviations[:7], 2 / np.sqrt(counts[:7]), rtol=0.06)
