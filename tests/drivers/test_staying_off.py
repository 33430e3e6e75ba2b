"""What someone else turned off, or a protection, is never turned on again by LabFit alone."""

from dataclasses import replace
from functools import partial

import pytest

import labfit
from labfit.events import Control, Notice
from labfit.rig import connect as connecting
from labfit.rig.conformance import conform
from labfit.rig.connect import connect
from labfit.rig.errors import RigError, SafetyStop
from labfit.rig.settings import Nominal
from labfit_calibration.check import check
from labfit_calibration.store import obtain
from labfit_calibration.tracking import TrackedRig
from labfit_calibration.validation import random_signals

ONE_ARM = Nominal(delays=(2e-6,))
PRESSES = {
    "laser": lambda s: s.laser.switches.update(lason=0),
    "laser power": lambda s: s.inject("power-cycle", "laser"),
    "bias": lambda s: s.bias.values.update(OUT=0),
    "bias power": lambda s: s.inject("power-cycle", "bias"),
    "output": lambda s: s.instruments["awg1"].on.update({2: False}),
    "all outputs": lambda s: setattr(s.instruments["awg1"], "disconnected", True),
}


def watch(server):
    """Collects each output that a message turns on from now on."""
    lit = []
    for instrument in server.instruments.values():

        def answer(message, each=instrument, answer=instrument.answer):
            before, reply = each.outputs_on(), answer(message)
            lit.extend(name for name in each.outputs_on() if name not in before)
            return reply

        instrument.answer = answer
    return lit


@pytest.mark.parametrize(
    ("generator", "press", "output"),
    [
        ("awg5200", "laser", "laser"),
        ("awg5200", "laser power", "laser"),
        ("awg5200", "bias", "bias"),
        ("awg5200", "bias power", "bias"),
        ("awg5200", "all outputs", "J"),
        ("awg5200", "output", "b"),
        ("trueform", "output", "b"),
    ],
)
@pytest.mark.parametrize("fault", [None, "dropped-connection"])
def test_an_output_that_went_off_stops_the_run(serve, volts, generator, press, output, fault):
    server = serve(generator, timeout=0.3)
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.retry(partial(bench.shoot, volts(bench)))
        PRESSES[press](server)
        lit = watch(server)
        if fault:
            server.inject(fault, "awg1")
        for _ in range(2):  # a program that catches the error gets no further
            with pytest.raises(RigError, match=r"did not turn it off|All Outputs Off"):
                bench.retry(partial(bench.shoot, volts(bench, 1)))
            assert server.outputs_on() == []
            bench.off()
    assert output not in lit


def test_a_press_during_the_ramp_is_not_undone_by_its_next_step(serve):
    server = serve()
    with connect(server.rig, Nominal(), Control()) as bench:
        laser = bench.instruments.laser

        def step(amps, step=laser.set_current):
            if amps > 0.04:  # after any check that the bench could make
                PRESSES["laser"](server)
            step(amps)

        laser.set_current, lit = step, watch(server)
        with pytest.raises(RigError, match="did not turn it off"):
            bench.set_laser(0.08)
    assert lit == ["laser"]


def test_a_driver_with_only_the_plain_protocol_is_watched_too(volts):
    with connect("sim:bench:1", Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
        bench.instruments.laser.off()
        with pytest.raises(RigError, match="did not turn it off"):
            bench.retry(partial(bench.shoot, volts(bench)))
        assert bench.left_on() == []


@pytest.fixture(scope="module")
def calibration():
    with connect("sim:bench:1", ONE_ARM, Control()) as bench:
        return obtain(bench)


def track(bench, calibration):
    rig = TrackedRig(bench, calibration)
    for _ in range(3):
        rig.measure(random_signals(rig._player, 1))


# To each of these a dark record looks like a reason to try again, or to calibrate afresh.
WORK = {
    "calibrating": lambda bench, old: obtain(bench),
    "checking the last calibration": obtain,
    "tracking": track,
    "recalibrating": lambda bench, old: track(bench, replace(old, transfer=worn(old.transfer))),
}


def worn(transfer):
    return replace(transfer, arms=tuple(replace(a, slope=1.4 * a.slope) for a in transfer.arms))


@pytest.mark.parametrize(
    ("work", "shot"),
    [
        *(("calibrating", shot) for shot in (1, 3, 5, 8, -1)),
        *(("checking the last calibration", shot) for shot in (1, 2)),
        ("tracking", 2),
        ("recalibrating", 4),
    ],
)
def test_a_stop_passes_through_calibration_and_is_never_retried(calibration, work, shot):
    events, fired, shot = [], [], shot % (calibration.shots + 1)
    with connect("sim:bench:1", ONE_ARM, Control([events.append])) as bench:
        leader = bench.instruments.generators["awg1"]

        def fire(fire=leader.fire):
            fired.append(None)
            if len(fired) == shot:
                bench.instruments.laser.off()
            fire()

        leader.fire = fire
        with pytest.raises(SafetyStop, match=r"^The laser is off, and LabFit did not turn it off"):
            WORK[work](bench, calibration)
        assert (len(fired), bench.left_on()) == (shot, [])
    warnings = [event.text for event in events if isinstance(event, Notice) and event.warning]
    assert ["recalibrating" in text for text in warnings] == [True] * (work == "recalibrating")


def test_rig_check_states_the_lasers_other_protections(serve):
    server = serve("awg5200")
    server.laser.values["lmodgain"] = 5.0
    said = {finding.subject: finding.text for finding in check(server.rig, Control())}
    for words in "cooler is on", "protection is on", "interlock is OFF", "adds 5 mA a volt":
        assert words in said["laser protections"]


def test_the_conformance_suite_stops_at_a_press(serve):
    server = serve("awg5200")
    control = Control([lambda event: hasattr(event, "subject") and PRESSES["laser"](server)])
    lit = watch(server)
    with pytest.raises(RigError, match="did not turn it off"):
        conform(server.rig, control)
    assert lit.count("laser") == 1


def test_a_trip_outlasts_every_connection_until_an_operator_clears_it(serve, volts):
    server = serve("awg5200")
    server.laser.errors, lit = 1 << 7, watch(server)
    for _ in range(2):
        with (
            pytest.raises(RigError, match=r"interlock tripped.*clear-trip"),
            connect(server.rig, Nominal(), Control()) as bench,
        ):
            bench.shoot(volts(bench))
        connecting.switch_off(server.rig)
    assert connecting.clear_trip(server.rig) == ["laser"]
    assert lit == []
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))


@pytest.mark.parametrize("errors", [0, 1 << 7])
def test_a_sweep_does_not_relight_a_bench_through_another_rig_file(serve, tmp_path, errors):
    server, files = serve("awg5200"), [tmp_path / "one.toml", tmp_path / "two.toml"]
    for file in files:
        file.write_text(server.rig.changed({"name": file.stem}).to_toml())

    def press(event):
        if server.bench.shots and lit.count("laser") == 1:
            server.laser.switches["lason"], server.laser.errors = 0, errors

    lit, changes = watch(server), {"training.steps": 2, "in_loop.shots": 2}
    rigs, control = [str(file) for file in files], Control([press])
    swept = labfit.sweep("digits", tmp_path / "out", rigs=rigs, changes=changes, control=control)
    assert (lit.count("laser"), len(swept.failures), server.laser.errors) == (1, 2, errors)


@pytest.mark.parametrize(
    ("switch", "key"), [("tecon", "needs_cooler"), ("tprot", "needs_temperature_protection")]
)
def test_an_unprotected_laser_is_lit_only_if_the_file_says_so(serve, switch, key):
    server = serve("awg5200")
    server.laser.switches[switch], lit = 0, watch(server)
    with pytest.raises(RigError, match=key), connect(server.rig, Nominal(), Control()) as bench:
        bench.set_laser(0.01)
    assert lit == []
    with connect(server.rig.changed({f"laser.{key}": False}), Nominal(), Control()) as bench:
        bench.set_laser(0.01)
    assert (lit, server.laser.switches[switch]) == (["laser"], 0)


def test_a_cooler_that_goes_off_stops_the_run(serve, volts):
    server = serve("awg5200")
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
        server.laser.switches["tecon"] = 0
        with pytest.raises(RigError, match="cooler was turned off"):
            bench.shoot(volts(bench))
