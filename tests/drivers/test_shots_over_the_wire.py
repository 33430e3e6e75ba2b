import logging
from types import SimpleNamespace

import numpy as np
import pytest

from labfit.events import Control
from labfit.rig import conformance, plugins
from labfit.rig.conformance import conform
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.limits import Waveform
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.settings import Nominal
from labfit_drivers.korad import Ka3005p
from labfit_drivers.mso import Mso

PAIRS = [
    ("trueform", "mso"),
    ("trueform", "ds1000z"),
    ("awg5200", "infiniivision"),
    ("awg5200", "dho"),
]


def impatient(rig):
    """Two of the checks wait for a trigger that never comes."""
    return rig.changed({"scope.timeout": "0.4 s"})


@pytest.mark.parametrize(("generator", "scope"), PAIRS)
def test_drivers_conform(serve, generator, scope):
    findings = conform(impatient(serve(generator, scope).rig), Control())
    assert findings
    assert [finding for finding in findings if not finding.ok] == []


def test_the_conformance_suite_catches_a_scope_that_repeats_a_record(serve, monkeypatch):
    monkeypatch.setattr(
        Mso, "read", lambda self, read=Mso.read: vars(self).update(_armed=True) or read(self)
    )
    monkeypatch.setattr(conformance, "CHECKS", conformance.CHECKS[-4:-2])
    failed = [f.subject for f in conform(impatient(serve().rig), Control()) if not f.ok]
    assert failed == ["a record is not given twice"]


@pytest.mark.parametrize("load", [50, 1e6])
@pytest.mark.parametrize(("generator", "scope"), PAIRS)
def test_the_volts_asked_for_arrive_and_the_record_is_true(serve, volts, generator, scope, load):
    server = serve(generator, scope, load=load)
    with connect(server.rig, Nominal(), Control()) as bench:
        assert server.outputs_on() == []
        for seed in (0, 1, 1):
            sent = volts(bench, seed)
            assert server.is_true(bench.shoot(sent), sent)
    assert server.outputs_on() == []


@pytest.mark.parametrize(("generator", "scope"), PAIRS)
def test_the_largest_and_the_smallest_shot_play(serve, generator, scope):
    server = serve(generator, scope)
    with connect(server.rig, Nominal(), Control()) as bench:
        low, high = bench.voltage_range("J")
        for samples in (min(bench.capacity, 1_000_000), 4):
            record = np.zeros(samples, np.float32)
            record[1], record[-2] = low, high
            sent = {"J": Waveform(record)}
            assert server.is_true(bench.shoot(sent), sent)


@pytest.mark.parametrize("generator", ["trueform", "awg5200"])
def test_a_record_is_uploaded_again_only_if_it_may_have_changed(serve, volts, generator):
    server = serve(generator)
    with connect(server.rig, Nominal(), Control()) as bench:
        sent, unit = volts(bench), bench.instruments.generators["awg1"]

        def uploaded():
            before = server.received["awg1"]
            assert server.is_true(bench.shoot(sent), sent)
            return server.received["awg1"] - before > 2 * len(sent["J"].volts)

        assert [uploaded(), uploaded()] == [True, False]
        unit.send("SOUR1:VOLT 0.1")  # as from the front panel
        assert uploaded()
        unit.reconnect()
        assert uploaded()


def test_an_awg_left_on_another_path_is_put_back(serve, volts):
    server = serve("awg5200")
    server.instruments["awg1"].path[1] = "ACD"
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
    assert server.instruments["awg1"].path[1] == "DCHB"


def test_coupled_outputs_cannot_carry_a_channel_past_its_limits(serve, volts):
    server = serve("awg5200")
    unit = server.instruments["awg1"]

    def accept(name, channel, value, accept=unit.accept):
        if name == "amplitude":
            unit.amplitude.update(dict.fromkeys(unit.amplitude, value))
        return accept(name, channel, value)

    unit.accept = accept
    rig = server.rig.changed({"channels.M1.min": "-0.1 V", "channels.M1.max": "0.1 V"})
    with pytest.raises(RigError, match="coupling"), connect(rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
    assert server.bench.shots == 0


def test_an_instrument_of_another_kind_is_named_and_sent_no_settings(serve):
    server = serve()
    scope, unit = server.rig.scope.address, server.rig.generators["awg3"].address
    rig = server.rig.changed({"scope.address": unit, "generators.awg3.address": scope})
    with pytest.raises(RigError, match=r"(?s)MSO.*no generator driver.*33622A.*no scope driver"):
        connect(rig, Nominal(), Control()).__enter__()
    assert server.received["scope"] < 100


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"channels.M3.output": 3}, "has no output 3"),
        ({"scope.driver": "nonesuch"}, "no scope driver named 'nonesuch'"),
        ({"scope.address": "nonsense", "simulated": False}, "not a VISA address"),
        ({"laser.address": "spy://x?file=y"}, "not a serial port"),
        ({"bias.min": "-1 V"}, "gives 0 to 31 V"),
        ({"scope.load": "50 ohm"}, "no 50 ohm input"),
    ],
)
def test_what_an_instrument_cannot_do_is_refused(serve, volts, changes, cause):
    server = serve(scope="dho")
    with (
        pytest.raises(RigError, match=cause),
        connect(server.rig.changed(changes), Nominal(), Control()) as bench,
    ):
        bench.shoot(volts(bench))
    assert server.outputs_on() == []


def test_names_in_a_rig_file_never_reach_an_instrument(serve, volts, caplog):
    server, name = serve(), 'x";:OUTP1 ON\nHOSTILE'
    values = server.rig.as_written() | {"name": name}
    values["generators"][name] = values["generators"].pop("awg3")
    values["channels"]["M3"]["generator"] = name
    with (
        caplog.at_level(logging.DEBUG, TRANSCRIPT.name),
        connect(type(server.rig).parse(values), Nominal(), Control()) as bench,
    ):
        bench.shoot(volts(bench))
    assert "DATA:ARB:DAC" in caplog.text
    assert "HOSTILE" not in caplog.text


def test_a_plug_in_is_found_by_its_entry_point(serve, monkeypatch):
    class Mine(Ka3005p):
        pass

    point = SimpleNamespace(name="mine", load=lambda: Mine)
    monkeypatch.setattr(plugins, "entry_points", lambda group: [point])
    source = plugins.open_instrument("bias", serve().rig.bias.model_copy(update={"driver": None}))
    source.close()
    assert isinstance(source, Mine)


def test_the_bias_rounds_to_a_step_inside_its_limits(serve):
    source = Ka3005p(serve().rig.changed({"bias.max": "9.996 V"}).bias)
    source.set_voltage(9.996)
    assert source.voltage() == 9.99
    source.close()
