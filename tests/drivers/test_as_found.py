"""Instruments in the state that a reset, or the last person, left them in."""

from contextlib import closing

import numpy as np
import pytest

from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal
from labfit_drivers.infiniivision import InfiniiVision
from labfit_drivers.rigol import Dho
from labfit_sim.emulators.awg5200 import Wave
from labfit_sim.emulators.syntax import Refused


@pytest.fixture
def shoots_true(volts):
    """Whether the first attempt at a shot plays and records the true volts."""

    def shoot(server, changes=()):
        with connect(server.rig.changed(dict(changes)), Nominal(), Control()) as bench:
            sent = volts(bench)
            return server.is_true(bench.shoot(sent), sent)

    return shoot


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("generator", "scope"),
    [
        ("trueform", "mso"),
        ("trueform", "dho"),
        ("awg5200", "infiniivision"),
        ("awg5200", "ds1000z"),
    ],
)
def test_any_left_over_state_gives_the_true_record(serve, shoots_true, generator, scope, seed):
    from labfit_sim.leftovers import leave_used

    server = serve(generator, scope, timeout=5)
    leave_used(server.instruments.values(), seed)
    assert shoots_true(server)
    assert server.outputs_on() == []


@pytest.mark.parametrize("trigger", [2, "external"])
def test_an_infiniivision_is_told_that_it_has_no_probe(serve, shoots_true, trigger):
    server = serve("awg5200", "infiniivision")
    scope = server.scope
    assert scope.probe[1] == 10
    assert shoots_true(server, {"scope.trigger": trigger})
    assert (scope.probe[1], scope.probe[2] if trigger == 2 else scope.external_probe) == (1, 1)


def test_a_probe_that_an_infiniivision_senses_keeps_its_ratio(serve):
    server = serve(scope="infiniivision")

    def accept(name, channel, value, accept=server.scope.accept):
        if (name, channel) == ("probe", 1):
            raise Refused(-221)
        return accept(name, channel, value)

    server.scope.accept = accept
    with closing(InfiniiVision(server.rig.scope)) as scope:
        scope.arm(1e-4, 80e6, -1, 1)
    assert server.scope.probe[1] == 10


def test_an_external_attenuation_on_an_mso_is_taken_off(serve, shoots_true):
    server = serve()
    server.scope.attenuation.update({1: 10.0, 2: 0.1})
    assert shoots_true(server)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("waiting_marker", {1: "HIGH"}),
        ("marker_high", {1: 0.3}),
        ("marker_low", {1: 0.8}),
        ("dac_mode", {2: "RZ"}),
        ("skew", {3: 2e-9}),
        ("clock", "EXT"),
        ("mode", "FGEN"),
        ("synchronised", True),
    ],
)
def test_an_awg5200_is_put_back(serve, shoots_true, setting, value):
    server = serve("awg5200")
    unit = server.instruments["awg1"]
    clean = getattr(unit, setting)
    setattr(unit, setting, clean | value if isinstance(value, dict) else value)
    assert shoots_true(server)
    assert getattr(unit, setting) == clean


def test_a_waveform_on_a_spare_output_is_taken_off_but_not_deleted(serve, shoots_true):
    server = serve("awg5200")
    unit = server.instruments["awg1"]
    unit.waves["mine"] = Wave(np.ones(2400, "f4"), np.zeros(2400, "u1"))
    unit.assigned[8] = "mine"
    assert shoots_true(server)
    assert "mine" in unit.waves


def test_a_dho_waits_for_its_trigger_at_a_slow_time_base(serve):
    server = serve(scope="dho")
    with closing(Dho(server.rig.scope)) as scope:
        scope.arm(0.3, 2e3, -1, 1)
    assert server.scope.time_scale == 0.05
    assert (server.scope.roll, server.scope.rolling) == (False, False)


@pytest.fixture
def small_scope(serve):
    server = serve("awg5200", "infiniivision")
    server.scope.identity = "AGILENT TECHNOLOGIES,DSO-X 2024A,{},02.43.2018020635"
    server.scope.memory = 100_000
    return server


def test_the_longest_shot_fits_a_2000_x_without_its_memory_option(small_scope):
    with connect(small_scope.rig, Nominal(), Control()) as bench:
        assert bench.instruments.scope.memory <= 100_000
        record = np.zeros(bench.capacity, np.float32)
        record[-2] = bench.voltage_range("J")[1]
        sent = {"J": Waveform(record)}
        assert small_scope.is_true(bench.shoot(sent), sent)


def test_a_2000_x_with_the_option_uses_its_memory(small_scope):
    answer = small_scope.scope.answer
    small_scope.scope.answer = lambda m: b"0,MEMUP,0\n" if m.text == "*OPT?" else answer(m)
    with closing(InfiniiVision(small_scope.rig.changed({"scope.trigger": 3}).scope)) as scope:
        assert scope.memory == 1_000_000


def test_a_2000_x_has_no_50_ohm_input(small_scope, shoots_true):
    with pytest.raises(RigError, match="no 50 ohm input"):
        shoots_true(small_scope, {"scope.load": "50 ohm"})


def test_an_old_trigger_event_does_not_vouch_for_a_record(serve):
    server = serve(scope="infiniivision")
    with closing(InfiniiVision(server.rig.scope)) as scope:
        scope.arm(1e-4, 80e6, -1, 1)
        scope.send(":TRIG:FORC")
        scope.arm(1e-4, 80e6, -1, 1)
        scope.send(":STOP")  # as from the front panel
        with pytest.raises(RigError, match="without a trigger"):
            scope.read()
