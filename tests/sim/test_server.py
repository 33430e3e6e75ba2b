import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from labfit.errors import LabFitError
from labfit.rig.settings import Nominal, RigSettings
from labfit_sim.emulators.faults import KINDS, SERIAL_KINDS, Faults
from labfit_sim.serve import Server, write_rig


def test_the_bias_supply(lab):
    lab = lab()
    lab.light()
    lab.bias.write(b"VSET1:40.00nonsenseSTATUS?*IDN?ISET1?")
    reply = f"\x41KORAD KA3005P V5.8 SN:{lab.server.bias.serial}0.010K".encode()
    assert lab.bias.read(len(reply)) == reply
    assert (lab.server.bench.bias_volts, lab.server.outputs_on()) == (8, ["bias", "laser"])


def test_the_laser_controller(lab):
    lab = lab()
    lab.light()
    assert lab.tell_laser("ilaser") == b"ilaser\r\n80.000\r\n>>"
    lab.tell_laser("ilmax 45")
    assert lab.server.bench.power == pytest.approx(0.5)
    lab.tell_laser("shine")
    lab.tell_laser("lason 2")
    assert lab.tell_laser("err") == b"err\r\n30\r\n>>"


def test_only_the_whole_of_the_last_burst_is_true(ready):
    lab = ready("sim:bench:1")
    old, trace = lab.shoot(), lab.shoot()
    sent = {"J": SimpleNamespace(volts=lab.WAVE / np.float32(65534), repeats=1)}
    assert lab.server.is_true(trace, sent)
    assert not lab.server.is_true(trace, sent | {"b": sent["J"]})
    for wrong in (
        old,
        replace(trace, codes=trace.codes[:5000]),
        replace(trace, codes=trace.codes[2000:], start=trace.start + 2000 * trace.step),
        replace(trace, start=trace.start + trace.step),
        replace(trace, gain=1.02 * trace.gain),
    ):
        assert not lab.server.is_true(wrong)


@pytest.mark.parametrize(
    ("kind", "instrument"),
    [
        ("stale-record", "scope"),
        ("missed-trigger", "awg2"),
        ("power-cycle", "awg3"),
        ("power-cycle", "laser"),
        ("power-cycle", "bias"),
    ],
)
def test_a_silent_fault_gives_a_false_trace(ready, kind, instrument):
    lab = ready()
    assert lab.server.is_true(lab.shoot())
    lab.server.inject(kind, instrument)
    assert not lab.server.is_true(lab.shoot())
    assert lab.server.faults.happened == {kind: 1}


@pytest.mark.parametrize("instrument", ["awg1", "scope"])
def test_a_missed_trigger_leaves_the_scope_waiting(ready, instrument):
    lab = ready()
    lab.server.inject("missed-trigger", instrument)
    lab.arm_mso()
    assert not lab.server.faults.happened
    lab.fire()
    assert lab.scope.ask("TRIG:STATE?") == "READY"


@pytest.mark.parametrize(("kind", "reply"), [("time-out", "STEP"), ("late-reply", "SIN")])
def test_a_lost_reply_never_comes_and_a_late_one_answers_the_next_query(lab, kind, reply):
    lab = lab()
    lab.server.inject(kind, "awg1")
    lab.awg.write("FUNC?")
    assert lab.awg.ask("FUNC:ARB:FILT?") == reply


def test_an_unread_reply_of_the_mso_survives_a_reconnect(lab):
    lab = lab()
    lab.server.inject("late-reply", "scope")
    lab.scope.write("*TST?")
    lab.scope.socket.shutdown(1)
    assert lab.scope.stream.read() == b""
    assert lab.connect("scope").ask("*IDN?") == "0"


@pytest.mark.parametrize(("kind", "kept"), [("dropped-connection", "1"), ("power-cycle", "0")])
def test_a_power_cycle_loses_the_settings_and_a_dropped_connection_does_not(ready, kind, kept):
    lab = ready()
    lab.server.inject(kind, "awg1")
    assert (lab.awg.ask("OUTP1?") if kept == "1" else lab.awg.stream.read().decode()) == ""
    assert lab.connect("awg1").ask("OUTP1?") == kept


def test_truncated_blocks_are_short_or_stop_in_mid_flow(ready):
    lab = ready()
    lab.shoot()
    honest = set()
    for _ in range(8):
        lab.server.inject("truncated-block", "scope")
        scope = lab.connect("scope")
        scope.write("CURV?")
        scope.socket.shutdown(1)
        reply = scope.stream.read()
        assert len(reply) < 20_008
        honest.add(not reply.startswith(b"#520000"))
    assert honest == {True, False}


def test_random_faults_are_seeded_and_of_every_kind():
    def history(seed):
        faults, prone = Faults(0.5, seed), {"scope": KINDS, "laser": SERIAL_KINDS}
        for _ in range(200):
            faults.draw(prone)
            for name, kinds in prone.items():
                for kind in kinds * 20:
                    faults.strikes(kind, name)
        return faults.happened

    assert history(1) == history(1) != history(2)
    assert set(history(1)) == set(KINDS)
    assert 80 < history(1).total() < 120


def test_realistic_links_take_their_time_and_bytes_are_counted(lab):
    lab = lab(realistic=True)
    lab.awg.upload("DATA:ARB:DAC w", np.zeros(90_000, "i2"))
    lab.awg.ask("*OPC?")
    assert lab.server.busy_seconds >= 0.0499  # 10 ms, and 180 kB at 4.5 MB/s
    assert (lab.server.received["awg1"], lab.server.sent["awg1"]) == (180_030, 2)


def test_the_rig_file_replaces_only_a_simulated_one(lab, tmp_path):
    rig, path = lab().server.rig, tmp_path / "rig.toml"
    write_rig(rig, path)
    write_rig(rig, path)
    assert RigSettings.read(path) == rig
    assert list(tmp_path.iterdir()) == [path]
    for text in (rig.changed({"simulated": False}).to_toml(), "my notes"):
        path.write_text(text)
        with pytest.raises(LabFitError, match="not a simulated rig"):
            write_rig(rig, path)
        assert path.read_text() == text
    with pytest.raises(LabFitError, match="Cannot write"):
        write_rig(rig, tmp_path / "missing" / "rig.toml")


def test_wrong_options_are_explained():
    with pytest.raises(LabFitError, match="infiniivision, mso, dho, ds1000z"):
        Server("sim:bench", Nominal(), scope="lecroy")
    with pytest.raises(LabFitError, match="six delays"):
        Server("sim:bench", Nominal(delays=(5e-6,) * 7), generator="awg5200")
    with pytest.raises(LabFitError, match="The faults of laser are"):
        Server("sim:bench", Nominal()).inject("stale-record", "laser")


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be caught there")
def test_the_command_serves_until_it_is_stopped(tmp_path):
    path = tmp_path / "rig.toml"
    command = [sys.executable, "-c", "from labfit.cli.sim import app; app()", "sim:harsh:2"]
    with subprocess.Popen([*command, "--write-rig", path], stderr=subprocess.PIPE) as process:
        try:
            assert b"Serving sim:harsh:2" in process.stderr.readline()
            rig = RigSettings.read(path)
        finally:
            process.send_signal(signal.SIGTERM)
        assert b"Stopped after 0 shots" in process.stderr.read()
    assert (process.returncode, rig.simulated, rig.loop.high_pass) == (0, True, 50e3)
