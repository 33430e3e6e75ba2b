import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.errors import SettingError
from labfit.rig.errors import LimitError, RigError
from labfit.rig.limits import RAMP_STEPS, Limits, Waveform, ramp, voltage_ranges
from labfit.rig.protocols import FULL_SCALE, load_factor
from labfit.rig.settings import Channel, Nominal
from labfit_sim.in_process import open_bench


def limits(peak=5, confirmed=True, **values):
    channel = {"generator": "a", "output": 1, "load": 50, "min": -1, "max": 2} | values
    return Limits("J", Channel(**channel), peak, confirmed)


def wave(*volts):
    return Waveform(np.array(volts, np.float32))


GAINS = st.floats(1, 30) | st.floats(-30, -1)


@given(st.floats(-4, 4), st.floats(0.01, 1), GAINS, st.floats(0, 1))
def test_codes_give_back_the_volts_and_never_pass_a_limit(low, width, gain, share):
    high, inside = low + width, low + share * width
    gate = limits(min=low, max=high, rest=inside, gain=gain)
    record = gate.encode(wave(inside, low, high, inside))
    played = gain * (record.offset + record.peak * record.codes.astype(float) / FULL_SCALE)
    assert played == pytest.approx([inside, low, high, inside], abs=width / FULL_SCALE + 1e-6)
    assert low - 1e-12 <= played.min() <= played.max() <= high + 1e-12


@pytest.mark.parametrize("bad", [2.001, -1.001, np.nan, np.inf, -np.inf])
def test_a_sample_beyond_the_limits_is_refused(bad):
    with pytest.raises(LimitError, match=r"Channel J .* limits"):
        limits().encode(wave(0, 1, bad, 0))


@pytest.mark.parametrize("record", [wave(0.1, 0), wave(0, 0.1), wave(), Waveform(np.zeros(4), 0)])
def test_a_record_must_exist_and_start_and_end_at_rest(record):
    with pytest.raises(LimitError):
        limits().encode(record)


@pytest.mark.parametrize(("load", "gain", "reach"), [(50, 1, 0.5), (1e9, 1, 1), (50, 3, 1.5)])
def test_the_range_is_what_both_generator_and_modulator_allow(load, gain, reach):
    gate = limits(peak=0.5, load=load, gain=gain)
    assert (gate.low, gate.high) == pytest.approx((max(-reach, -1), reach))


@given(st.floats(-4, -0.1), st.floats(0.1, 4), st.floats(1, 1e7), st.floats(1, 1e9), GAINS)
def test_no_true_load_takes_an_unconfirmed_channel_past_its_limits(low, high, stated, true, gain):
    gate = limits(confirmed=False, min=low, max=high, load=stated, gain=gain)
    record = gate.encode(wave(0, gate.low, gate.high, 0))
    volts = gain * (record.offset + record.peak * record.codes.astype(float) / FULL_SCALE)
    volts *= load_factor(true) / load_factor(stated)
    assert low - 1e-9 <= volts.min() <= volts.max() <= high + 1e-9


def test_a_load_is_confirmed_channel_by_channel():
    rig = open_bench("sim:ideal", Nominal())[0]
    assert voltage_ranges(rig)["J"] == (-5, 5)
    rig = rig.changed(
        {"simulated": False, "channels.b.load_confirmed": True, "channels.M1.load": "1 Mohm"}
    )
    ranges = voltage_ranges(rig)
    assert (ranges["J"], ranges["b"]) == ((-2.5, 2.5), (-5, 5))
    assert ranges["M1"] == pytest.approx((-5, 5), rel=1e-4)
    assert voltage_ranges(rig, {"awg1": 1})["b"] == (-1, 1)


def test_a_rest_that_an_open_circuit_would_take_too_far_is_refused():
    limits(rest=1.5)
    with pytest.raises(RigError, match=r"would be 3 V .* confirm its load"):
        limits(confirmed=False, rest=1.5)


def test_a_rig_that_cannot_cross_one_slope_is_refused():
    limits().require_swing(v_pi=2.2)
    with pytest.raises(RigError, match=r"too weak.*v_pi\. If v_pi"):
        limits().require_swing(v_pi=2.3)
    with pytest.raises(RigError, match="To double the swing, to ±1 V, confirm its load"):
        limits(confirmed=False).require_swing(v_pi=2.2)
    with pytest.raises(RigError, match="units of v_pi"):
        limits().require_swing(v_pi=0.5e-3)


@given(st.floats(-5, 15), st.floats(1, 9))
def test_a_ramp_takes_small_steps_and_never_strays(start, end):
    steps = ramp(start, end, 1, 9)
    assert steps[-1] == end
    assert min(start, end) - 1e-9 <= min(steps) <= max(steps) <= max(start, end) + 1e-9
    assert np.abs(np.diff([start, *steps])).max() <= 8 / RAMP_STEPS + 1e-9


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"channels.J.rest": "6 V"}, "rest between"),
        ({"channels.J.generator": "other"}, "must be one of awg1"),
        ({"channels.b.output": 1}, "share an output"),
        ({"generators.spare.address": "x"}, "drives no channel"),
        ({"laser.current": "1 A"}, "above max_current"),
        ({"laser.current": "80 A", "laser.max_current": "100 A"}, "milliamps"),
        ({"channels.J.gain": 0}, "not decibels"),
        ({"scope.address": "scope"}, "simulated is true"),
        ({"bias.start": "99 V"}, "start between"),
        ({"scope.trigger": 1}, "same input"),
        ({"scope.trigger": "2;*RST"}, "scope.trigger"),
        ({"scope.load": "75 ohm"}, "1 Mohm"),
    ],
)
def test_a_rig_file_that_contradicts_itself_is_refused(changes, cause):
    with pytest.raises(SettingError, match=cause):
        open_bench("sim:ideal", Nominal())[0].changed(changes)
