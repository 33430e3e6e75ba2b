import threading
from dataclasses import replace

import numpy as np
import pytest

from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.errors import BadTrace, Fault, LimitError, RigError
from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal
from labfit_sim.in_process import open_bench

SWEEP = {"J": Waveform((1.5 * np.sin(np.linspace(0, 20 * np.pi, 4000))).astype(np.float32))}


def bench_of(name, control=None, **changes):
    settings, instruments = open_bench(name, Nominal())
    return Bench(name, settings.changed(changes), instruments, control or Control())


@pytest.mark.parametrize("detector_volts", ["50 mV", "1 V", "20 V"])
def test_an_8_bit_scope_is_well_used_whatever_the_first_guess(detector_volts):
    events = []
    bench = bench_of("sim:harsh:1", Control([events.append]), detector_volts=detector_volts)
    traces = [bench.retry(lambda: bench.shoot(SWEEP)) for _ in range(30)]
    assert not any(trace.clipped for trace in traces)
    assert np.ptp(traces[-1].codes.astype(int)) > 128
    assert len({trace.gain for trace in traces}) <= 3
    assert not any(isinstance(event, Notice) for event in events)


@pytest.mark.parametrize(("fault", "cause"), [("clipping", "clipping"), ("no-trigger", "trigger")])
def test_a_hopeless_scope_is_named(fault, cause):
    with (
        pytest.raises(RigError, match=cause) as caught,
        connect(f"sim:bench:1:{fault}", Nominal(), Control()) as bench,
    ):
        bench.retry(lambda: bench.shoot(SWEEP))
    assert not isinstance(caught.value, Fault)
    assert bench.left_on() == []


def test_a_refused_shot_turns_nothing_on():
    bench = bench_of("sim:bench:1")
    too_long = Waveform(np.zeros(1000, np.float32), bench.capacity)
    for volts in ({"M3": Waveform(np.float32([0, 9, 0]))}, {"J": too_long}, {"K": SWEEP["J"]}):
        with pytest.raises(LimitError):
            bench.shoot(SWEEP | volts)
    for set_point, value in ((bench.set_bias, -1), (bench.set_laser, 1), (bench.set_laser, np.nan)):
        with pytest.raises(LimitError):
            set_point(value)
    assert bench.left_on() == []


def test_a_short_record_is_a_bad_trace():
    bench = bench_of("sim:bench:1")
    scope = bench.instruments.scope
    scope.read = lambda read=scope.read: replace(trace := read(), codes=trace.codes[:-2000])
    with pytest.raises(BadTrace, match="short"):
        bench.shoot(SWEEP)


def test_retries_are_bounded_and_logged():
    events, attempts = [], []
    bench = bench_of("sim:bench:1", Control([events.append]), retries=2)

    def attempt():
        attempts.append(bench.shoot(SWEEP))
        raise Fault("It broke.")

    with pytest.raises(RigError, match=r"3 times.*It broke"):
        bench.retry(attempt)
    assert len(attempts) == 3
    assert sum(isinstance(event, Notice) for event in events) == 2
    assert bench.left_on() == []


def test_laser_and_bias_ramp_and_come_back_after_off():
    bench, amps, volts = bench_of("sim:bench:1"), [0], [0]
    laser, bias = bench.instruments.laser, bench.instruments.bias
    laser.set_current = lambda value, to=laser.set_current: amps.append(value) or to(value)
    bias.set_voltage = lambda value, to=bias.set_voltage: volts.append(value) or to(value)
    bench.shoot(SWEEP)
    bench.set_bias(1.0)
    assert np.abs(np.diff(amps)).max() <= 0.051 * bench.settings.laser.max_current
    assert np.abs(np.diff(volts)).max() <= 0.051 * bench.settings.bias.max
    bench.off()
    bench.shoot(SWEEP)
    assert (laser.current(), bias.voltage()) == (bench.settings.laser.current, 1.0)


def test_generators_upload_at_the_same_time():
    settings, instruments = open_bench("sim:ideal", Nominal(delays=(1e-5,) * 8))
    meeting = threading.Barrier(2, timeout=30)
    assert len(instruments.generators) == 2
    for unit in instruments.generators.values():
        unit.load = lambda *args, load=unit.load: (meeting.wait(), load(*args))
    assert len(Bench("two", settings, instruments, Control()).shoot(SWEEP).codes)


def test_a_missing_rig_file_is_named(tmp_path):
    with pytest.raises(LabFitError, match=r"no rig file .*labfit rig new"):
        connect(tmp_path / "bench.toml", Nominal(), Control()).__enter__()
