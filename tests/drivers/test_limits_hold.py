"""Nothing that LabFit does takes a device beyond the rig file's limits."""

import re
import time
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from labfit.cli.rig import app
from labfit.events import Control, Notice
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal, RigSettings

REAL = {"simulated": False, "laser.ramp": "0 s", "bias.ramp": "0 s"}


def full_range(bench, name="J"):
    return {name: Waveform(np.repeat(np.float32([0, *bench.voltage_range(name), 0]), 100))}


def levels(instrument, read):
    """Collects `read()` whenever a message changes it."""
    seen, answer = [], instrument.answer

    def note(message):
        reply = answer(message)
        if not seen or read() != seen[-1]:
            seen.append(read())
        return reply

    instrument.answer = note
    return seen


@pytest.mark.parametrize(("generator", "limit"), [("trueform", 2.5), ("awg5200", 0.25)])
def test_a_high_impedance_stated_as_50_ohms_stays_within_its_limits(serve, generator, limit):
    server, events = serve(generator, load=1e6), []
    changes = {"load": "50 ohm", "min": f"{-limit} V", "max": f"{limit} V"}
    rig = server.rig.changed(REAL | {f"channels.J.{key}": v for key, v in changes.items()})
    with connect(rig, Nominal(), Control([events.append])) as bench:
        bench.shoot(full_range(bench))
    assert 0.99 * limit < np.abs(server.played["J"].volts).max() <= limit
    assert any(isinstance(e, Notice) and "confirm-load" in e.text for e in events)


def test_a_trueform_enforces_the_limits_itself(serve):
    server = serve()
    rig = server.rig.changed({"channels.J.min": "-3 V", "channels.J.max": "4 V"})
    with connect(rig, Nominal(), Control()) as bench:
        for volts in (full_range(bench), full_range(bench, "b")):
            assert server.is_true(bench.shoot(volts), volts)
            unit = server.instruments["awg1"]
            assert (unit.limited[1], unit.limit_low[1], unit.limit_high[1]) == (True, -3, 4)


@pytest.mark.parametrize(("low", "rest"), [(0, 0), (1, 4)])
def test_a_trueform_takes_limits_that_end_at_the_rest_or_exclude_zero(serve, volts, low, rest):
    server = serve()
    changes = {"min": f"{low} V", "max": "4 V", "rest": f"{rest} V"}
    rig = server.rig.changed({f"channels.b.{key}": value for key, value in changes.items()})
    with connect(rig, Nominal(), Control()) as bench:
        bench.shoot(full_range(bench))
    assert server.instruments["awg1"].limited[2]
    assert low <= server.played["b"].idle <= 4
    assert server.played["b"].idle == pytest.approx(rest, abs=2e-3)


def test_supplies_found_beyond_their_limits_ramp_down_and_get_their_limits(serve, volts):
    server = serve()
    server.laser.switches["lason"], server.laser.values["ilaser"] = 1, 120.0
    server.bias.values |= {"OUT": 1, "VSET1": 30.0, "ISET1": 5.0}
    amps = levels(server.laser, lambda: server.laser.values["ilaser"])
    bias = levels(server.bias, lambda: server.bias.values["VSET1"])
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
        assert (server.laser.values["ilmax"], server.bias.values["ISET1"]) == (100, 0.01)
    assert (amps[0], amps[-1], bias[0], bias[-1]) == (120, 80, 30, 8)
    assert -5.001 <= min(np.diff(amps)) <= max(np.diff(amps)) < 0
    assert -0.811 <= min(np.diff(bias)) <= max(np.diff(bias)) < 0


def test_many_small_moves_are_no_faster_than_one_ramp(serve):
    rig = serve().rig.changed(REAL | {"laser.ramp": "1 s"})
    with connect(rig, Nominal(), Control()) as bench:
        bench.set_laser(0.001)
        began = time.monotonic()
        for step in range(1, 6):
            bench.set_laser(0.001 + 0.004 * step)
        assert time.monotonic() - began >= 0.19


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("bias", "VSET1", 25.0, "changed from 8 V to 25 V"),
        ("bias", "ISET1", 0.0, "at its current limit"),
        ("laser", "ilaser", 95.0, "changed from 80 mA to 95 mA"),
        ("laser", "ilmax", 250.0, "limit was changed"),
    ],
)
def test_a_set_point_changed_between_shots_stops_the_run(serve, volts, name, key, value, cause):
    server = serve()
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
        server.instruments[name].values[key] = value
        with pytest.raises(RigError, match=cause):
            bench.retry(partial(bench.shoot, volts(bench)))
        assert server.outputs_on() == []


def test_a_level_changed_during_a_shot_repeats_it(serve, volts):
    server = serve()
    with connect(server.rig, Nominal(), Control()) as bench:
        leader = bench.instruments.generators["awg1"]

        def fire():
            del leader.fire
            server.instruments["awg2"].amplitude[1] *= 0.7
            leader.fire()

        leader.fire, sent = fire, volts(bench)
        assert server.is_true(bench.retry(partial(bench.shoot, sent)), sent)


def test_a_real_laser_is_refused_in_a_simulated_rig(serve):
    server = serve()
    query = server.laser._query
    server.laser._query = lambda name: "2203170042" if name == "serial" else query(name)
    with pytest.raises(RigError, match="laser is a real instrument"):
        connect(server.rig, Nominal(), Control()).__enter__()


def test_results_are_labelled_by_the_instruments_and_not_by_the_file(serve):
    with connect(serve().rig.changed(REAL), Nominal(), Control()) as bench:
        assert bench.simulated
    with connect(serve(disguised=True).rig, Nominal(), Control()) as bench:
        assert not bench.simulated
        assert bench.voltage_range("J") == (-2.5, 2.5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bias.min": "-1 V"}, "0 to 31 V"),
        ({"channels.M3.output": 3}, "no output 3"),
        ({"scope.load": "50 ohm"}, "no 50 ohm input"),
    ],
)
def test_what_can_be_known_is_refused_before_anything_turns_on(serve, volts, changes, cause):
    server = serve(scope="dho")
    seen = [levels(each, each.outputs_on) for each in server.instruments.values()]
    rig = server.rig.changed(changes)
    with pytest.raises(RigError, match=cause), connect(rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
    assert not any(map(any, seen))


@pytest.mark.parametrize(
    ("true", "stated", "teed", "words"),
    [
        (50, 50, "M1", "now confirmed"),
        (1e6, 50, "M1", "swings 5 V.*high impedance"),
        (50, 1e6, "M1", "drives 50 ohms"),
        (50, 50, "M2", "Check the cable"),
    ],
)
def test_a_load_is_confirmed_only_by_the_right_volts(serve, tmp_path, true, stated, teed, words):
    server, file = serve(load=true, disguised=True), tmp_path / "rig.toml"
    server.tee(teed, 4)
    lit = levels(server.laser, server.laser.outputs_on)
    rig = server.rig.changed({"channels.M1.load": f"{stated} ohm"})
    file.write_text(f"# My notes\n{rig.to_toml()}")
    command = ["confirm-load", str(file), "M1", "--input", "4"]
    result = CliRunner().invoke(app, command, input="y\n")
    assert re.search(words, f"{result.output}{result.exception}")
    is_right = (true, teed) == (stated, "M1")
    assert RigSettings.read(file) == rig.changed({"channels.M1.load_confirmed": is_right})
    assert file.read_text().startswith("# My notes")
    assert not any(lit) and server.outputs_on() == []


@pytest.mark.parametrize("seed", [0, 3, 5])  # a wrong file, a refusal and a clean start
def test_random_left_overs_loads_and_strengths_do_no_harm(serve, seed):
    from benchmarks.starts import HARM, start

    tally = start(seed)
    assert {name: tally[name] for name in HARM if tally[name]} == {}
