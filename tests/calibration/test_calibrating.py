import math
from dataclasses import replace

import numpy as np
import pytest

from labfit.rig.errors import RigError
from labfit_calibration.calibrating import calibrate, survey


def inverted(*names):
    return lambda drives: drives | {n: replace(drives[n], volts=-drives[n].volts) for n in names}


@pytest.mark.parametrize("name", ["sim:bench:3", "sim:harsh:4", "sim:harsh:5"])
def test_it_finds_the_hidden_parameters_within_their_uncertainties(lab, name):
    unit = lab(name, drift=True)
    calibration, truth = calibrate(unit.bench), unit.sim.truth
    found, rows = calibration.transfer, {row.name: row for row in calibration.table()}
    expected = {
        "Vπ": (truth.v_pi, 0.002),
        "Response time": (truth.response_time, 1e-9),
        "High-pass corner": (truth.high_pass, 300),
        "Noise in x": (truth.noise, 0.1 * truth.noise),
        "Detector offset": (truth.detector_offset, 0.002),
        "Latency of b after J": (truth.skews["b"], 1e-9),
    }
    for d, arm in enumerate(unit.bench.settings.arms):
        gain, per_weight = truth.gains[d], truth.volts_per_weight
        expected |= {
            f"{arm} delay": (truth.delays[d], 2e-9),
            f"{arm} latency after J": (truth.skews[arm], 2e-9),
            f"{arm} gain": (gain / per_weight, 0.015),
            f"{arm} null": (-3 * per_weight * truth.nulls[d], 0.003),
            f"{arm} curve": (1 / (3 * per_weight) ** 2, 0.005),
            f"{arm} pedestal": (truth.pedestals[d], 0.003),
        }
    for label, (value, tolerance) in expected.items():
        error = abs(rows[label].value - value)
        assert error < tolerance and error < 6 * rows[label].uncertainty, label
    assert abs(math.remainder(found.phase - unit.sim.phase, math.tau)) < 0.01
    assert found.bias_v_pi == pytest.approx(truth.bias_v_pi, rel=0.03)
    assert abs(found.bias_v_pi - truth.bias_v_pi) < 4 * calibration.uncertainties["bias_v_pi"]
    # The oscilloscope may take one shot again, on a wider range.
    assert unit.sim.shots - 1 <= calibration.shots <= unit.sim.shots <= 20
    assert calibration.residual < 1.3 * calibration.floor
    assert calibration.twin.is_paper and [place for place, _ in calibration.findings()] == [
        "Detector"
    ]


@pytest.mark.parametrize(
    "stated",
    [
        {"v_pi": "0.55 V", "detector_volts": "0.2 V"},
        {"loop.response_time": "400 ns", "channels.M2.volts_per_weight": "1.1 V"},
        {"loop.response_time": "100 ns", "channels.M2.volts_per_weight": "0.4 V"},
        {"loop.high_pass": 0},
    ],
)
def test_the_rig_file_need_only_be_roughly_right(lab, stated):
    unit = lab("sim:harsh:6", stated)
    rig = unit.calibrated()
    assert rig.model.detector.high_pass == pytest.approx(50e3, rel=0.01)
    assert rig.calibration.residual < 0.026 and unit.misfit(rig) < 0.026


@pytest.mark.parametrize(("stated", "true"), [("20 kHz", 0), (0, 3e3)])
def test_it_finds_whether_there_is_a_high_pass(lab, stated, true):
    unit = lab("sim:bench:6", {"loop.high_pass": stated})
    unit.change(high_pass=true)
    rig = unit.calibrated()
    assert rig.model.detector.high_pass == pytest.approx(true, rel=0.02)
    assert unit.misfit(rig) < 0.01


@pytest.mark.parametrize("channels", [["J"], ["b", "M2"]])
def test_an_inverting_channel_is_undone(lab, channels):
    unit = lab("sim:bench:7")
    unit.rewire(inverted(*channels))
    assert unit.misfit(unit.calibrated()) < 0.01


def test_a_generator_that_starts_late_is_played_early(lab):
    unit = lab("sim:bench:8")

    def late(drives):
        for name, samples in {"J": 20, "b": 0, "M1": 20, "M2": 50, "M3": 20}.items():
            volts = np.pad(np.tile(drives[name].volts, drives[name].repeats), (samples, 0))
            drives[name] = replace(drives[name], volts=volts, repeats=1)
        return drives

    unit.rewire(late)
    rig = unit.calibrated()
    assert rig.calibration.transfer.arms[1].skew == pytest.approx(30 / 40e6, abs=1e-9)
    assert unit.misfit(rig) < 0.01


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sim:harsh:1:laser-off", "No light.*laser"),
        ("sim:harsh:1:dead-arm", "M2 is dead"),
        ("sim:harsh:1:swapped", "M1 and M2 seem to be swapped"),
        ("sim:bench:1:clipping", "oscilloscope is clipping"),
        ("sim:bench:1:no-trigger", "no trigger"),
        ("sim:harsh:2:wrong-delay", r"delay of M3 measures 13\.. µs, far from the stated 12.3 µs"),
    ],
)
def test_each_fault_is_named(lab, name, words):
    with pytest.raises(RigError, match=words):
        calibrate(lab(name).bench)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d | {"J": d["M2"], "M2": d["J"]}, "J and M2 seem to be swapped"),
        (lambda d: d | {"b": d["M3"], "M3": d["b"]}, "b and M3 seem to be swapped"),
        (lambda d: {name: d[name] for name in d if name != "J"}, "J is dead"),
        (lambda d: {name: d[name] for name in d if name != "b"}, "b is dead"),
    ],
)
def test_wrong_cabling_is_named(lab, change, words):
    unit = lab("sim:bench:2")
    unit.rewire(change)
    with pytest.raises(RigError, match=words):
        calibrate(unit.bench)


def test_one_missed_shot_is_not_blamed_on_the_arm(lab):
    unit = lab("sim:bench:2")
    unit.rewire(lambda drives: {name: drives[name] for name in drives if name != "M1"}, shots=3)
    assert calibrate(unit.bench).residual < 0.008


def test_a_rig_that_the_twin_cannot_match_is_calibrated_and_its_misfit_is_told(lab):
    unit = lab("sim:bench:2")
    read = unit.scope.read

    def saturating():
        trace = read()
        return replace(trace, codes=np.tanh(1.5 * trace.volts()), gain=1.0, offset=0.0)

    unit.scope.read = saturating
    calibration = calibrate(unit.bench)
    assert calibration.residual > 2 * calibration.floor and not calibration.is_close
    assert f"misses x by {calibration.residual:.4f}" in unit.log and "in the loop" in unit.log


@pytest.mark.parametrize("phase", np.linspace(-3, 3, 9).round(1))
def test_no_operating_point_gives_a_false_diagnosis(lab, phase):
    unit = lab("sim:bench:5")
    unit.change(phase=phase)
    assert survey(unit.bench).transfer.loop.delays == pytest.approx(unit.sim.truth.delays, abs=2e-8)
