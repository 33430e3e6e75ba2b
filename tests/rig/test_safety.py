import threading

import numpy as np
import pytest

from labfit.errors import Stopped
from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.events import Outputs
from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal

REST = {"J": Waveform(np.zeros(400, np.float32))}


def rig(control=None):
    return connect("sim:bench:1", Nominal(), control or Control())


def parts(bench):
    found = bench.instruments
    return {
        "laser": found.laser,
        "awg": found.generators["awg1"],
        "bias": found.bias,
        "scope": found.scope,
    }


@pytest.mark.parametrize(
    "moment",
    [
        "laser.set_limit",
        "laser.set_current",
        "bias.set_voltage",
        "awg.load",
        "scope.arm",
        "awg.fire",
        "scope.read",
    ],
)
def test_a_stop_at_any_moment_turns_everything_off_for_good(moment):
    control, (part, call) = Control(), moment.split(".")
    with rig(control) as bench:
        instrument = parts(bench)[part]

        def stop_then(*args, call=getattr(instrument, call)):  # noqa: B008
            operator = threading.Thread(target=control.stop)
            operator.start()
            operator.join()
            assert bench.left_on() == []
            return call(*args)

        setattr(instrument, call, stop_then)
        for action in (lambda: bench.shoot(REST),) * 2:
            with pytest.raises(Stopped):
                bench.retry(action) if control.stopped else action()
            assert bench.left_on() == []
        for action in (
            lambda: bench.shoot(REST),
            lambda: bench.set_bias(1),
            lambda: bench.set_laser(0.01),
        ):
            with pytest.raises(Stopped):
                action()
        assert bench.left_on() == []


def test_the_laser_goes_first_and_a_failing_instrument_keeps_no_other_on():
    order = []
    with pytest.raises(RigError, match="laser MAY STILL BE ON"), rig() as bench:
        bench.shoot(REST)
        laser, awg = parts(bench)["laser"], parts(bench)["awg"]
        laser.off = lambda: order.append("laser") or 1 / 0
        awg.off = lambda off=awg.off: order.append("awg") or off()
    assert order[:2] == ["laser", "awg"]
    assert bench.left_on() == ["laser"]


def test_each_source_that_may_be_on_is_named_once_on_a_line_of_its_own():
    with pytest.raises(RigError) as caught, rig() as bench, bench.attached(Control()):
        parts(bench)["laser"].off = parts(bench)["bias"].off = lambda: 1 / 0
        raise RigError("The cause.")
    lines = [line.split(" MAY STILL BE ON")[0] for line in str(caught.value).splitlines()]
    assert lines == ["The cause.", "The laser", "The bias"]


def test_a_silent_laser_does_not_hold_up_the_generators():
    generator_off, seen = threading.Event(), []
    with rig() as bench:
        parts(bench)["laser"].off = lambda: seen.append(generator_off.wait(30))
        parts(bench)["awg"].off = generator_off.set
    assert seen == [True]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_any_exception_turns_everything_off(error):
    events = []
    with pytest.raises(error), rig(Control([events.append])) as bench:
        bench.shoot(REST)
        raise error
    assert bench.left_on() == []
    assert events == [Outputs(True), Outputs(False)]


def test_the_laser_stays_warm_between_runs_but_not_after_a_stop():
    with rig() as bench:
        with bench.attached(Control()):
            bench.shoot(REST)
        assert bench.left_on() == ["laser", "bias"]
        with bench.attached(second := Control()):
            second.stop()
        assert bench.left_on() == []
        with bench.attached(Control()):
            assert len(bench.shoot(REST).codes)


def test_stopping_the_lender_stops_a_paused_run():
    lender, run = Control(), Control()
    with rig(lender) as bench, pytest.raises(Stopped), bench.attached(run):
        bench.shoot(REST)
        run.pause()
        lender.stop()
        assert bench.left_on() == []
        bench.retry(lambda: bench.shoot(REST))
