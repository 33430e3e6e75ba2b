import numpy as np
import pytest

from labfit.rig.errors import Fault, RigError
from labfit.rig.protocols import FULL_SCALE, Record
from labfit.rig.settings import Nominal
from labfit_sim.in_process import open_bench

STEP = Record(np.full(1000, FULL_SCALE, np.int16), offset=0, peak=0.2, load=50)


def shoot(name, records, limit=1.5, bias=None, amps=None):
    rig, instruments = open_bench(name, Nominal())
    instruments.laser.set_current(amps or rig.laser.current)
    instruments.bias.set_voltage(bias or rig.bias.start)
    generator = instruments.generators["awg1"]
    generator.load({rig.channels[c].output: r for c, r in records.items()}, 40e6, leads=True)
    instruments.scope.arm(24e-6, 80e6, -limit, limit)
    generator.fire()
    return instruments.scope.read()


def test_the_ideal_bench_follows_its_nominal_values():
    trace = shoot("sim:ideal", {"J": STEP})
    t = trace.start + trace.step * np.arange(len(trace.codes))
    expected = np.sin(np.pi * 0.2 / 1.25) * (1 - np.exp(-t / 200e-9))
    assert trace.codes.dtype == np.float32
    np.testing.assert_allclose(trace.volts(), expected, atol=1e-5)


def test_bias_adds_phase_and_current_sets_power():
    assert shoot("sim:ideal", {}, bias=9).volts() == pytest.approx(np.sin(np.pi / 4), abs=1e-5)
    assert shoot("sim:ideal", {}, bias=10, amps=0.045).volts() == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize(("name", "bits"), [("sim:bench:1", 12), ("sim:harsh:1", 8)])
def test_the_scope_quantises_over_its_range_and_clips(name, bits):
    wide, narrow = shoot(name, {"J": STEP}), shoot(name, {"J": STEP}, limit=0.02)
    assert (wide.gain, wide.clipped, narrow.clipped) == (3 / 2**bits, False, True)
    np.testing.assert_allclose(narrow.volts(), wide.volts().clip(-0.02, 0.02), atol=wide.gain)


@pytest.mark.parametrize("rate", [10e6, 40e6, 50e6, 62.5e6, 1e9])
def test_the_scope_never_runs_at_a_multiple_of_the_generator(rate):
    scope = open_bench("sim:ideal", Nominal(sample_rate=rate))[1].scope
    ratio = (scope.memory - 2) / scope.longest_span(2 * rate) / rate
    assert 2 < ratio < 4
    assert abs(ratio - round(ratio)) > 0.01


def test_the_rig_states_the_high_pass_and_has_room_for_many_arms():
    rig, instruments = open_bench("sim:harsh", Nominal(delays=(5e-6,) * 9))
    assert (rig.loop.high_pass, rig.simulated, len(instruments.generators)) == (50e3, True, 2)
    assert not any(s.is_on() for s in (*instruments.generators.values(), instruments.laser))


def test_a_record_beyond_the_generator_is_refused():
    with pytest.raises(RigError, match="holds 16000000 samples"):
        shoot("sim:ideal", {"J": Record(STEP.codes, 0, 1, 50, repeats=16_001)})
    with pytest.raises(RigError, match="at most 5 V"):
        shoot("sim:ideal", {"J": Record(STEP.codes, 1, 4.5, 50)})


def test_each_fault_has_its_symptom():
    def volts(fault, arm="M1"):
        return shoot(f"sim:ideal:0{fault}", {"J": STEP, arm: STEP}).volts()

    def echo(fault):
        return np.argmax(np.abs(volts(fault) - volts(":dead-arm")) > 1e-3) * 1e-8

    assert not volts(":laser-off").any()
    assert np.array_equal(volts(":dead-arm"), shoot("sim:ideal", {"J": STEP}).volts())
    assert np.array_equal(volts(":swapped"), volts("", arm="M2"))
    assert (echo(""), echo(":wrong-delay")) == pytest.approx((6.3e-6, 7.8e-6), abs=0.1e-6)
    assert shoot("sim:bench:0:clipping", {"J": STEP}, limit=1e4).clipped
    with pytest.raises(Fault, match="no trigger"):
        volts(":no-trigger")
