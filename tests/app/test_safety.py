"""Outputs go on only when an operator means it, and go off from any state."""

import threading

import pytest
from PyQt6.QtCore import Qt

from labfit.recording.run import Run
from labfit.rig.connect import reach
from labfit.rig.errors import Fault
from labfit.rig.settings import Nominal, RigSettings


@pytest.fixture
def real_file(server, tmp_path):
    """The emulators, described as hardware."""
    changes = {"simulated": False, "bias.ramp": "0 s", "laser.ramp": "0 s"}
    path = tmp_path / "real.toml"
    path.write_text(server.rig.changed(changes).to_toml(), encoding="utf-8")
    return path


def test_a_real_rig_needs_a_yes_and_is_never_the_rig_at_a_start(operator, server, real_file):
    window = operator.window
    window.open(real_file)
    operator.click(window.queue, "Add")
    buttons = {"Start": window.train, "Play": window.bench, "Run queue": window.queue}
    for name, panel in (buttons | {"Calibrate": window.calibrate, "Check": window.rig}).items():
        operator.click(panel, name)
        assert not operator.dialog().isModal()
        operator.qtbot.keyClick(operator.dialog(), Qt.Key.Key_Return)
        assert not operator.session.busy and not operator.dialog()
    operator.restart()
    assert operator.session.rig == "sim:bench" and not operator.session.busy
    assert operator.window.bar.kind.text() == "SIMULATED"
    assert not any(server.received.values())


def test_limits_that_are_edited_but_not_saved_stop_a_start(operator, server, rig_file):
    operator.window.open(rig_file)
    operator.type(operator.window.rig, {"channels.M1.max": "1 V"})
    operator.do(operator.window.train, "Start")
    assert "not saved" in operator.error and not any(server.received.values())
    before = rig_file.read_text()
    operator.window.rig.save(rig_file)
    assert RigSettings.read(rig_file).channels["M1"].max == 1
    assert rig_file.with_name("emulated.toml.1.bak").read_text() == before


def test_an_emulator_file_with_other_addresses_counts_as_real(operator, rig_file, tmp_path):
    operator.window.open(rig_file)
    assert operator.window.bar.kind.text() == "SIMULATED"
    operator.type(operator.window.rig, {"scope.address": "TCPIP::127.0.0.1::1::SOCKET"})
    operator.window.rig.save(tmp_path / "other.toml")
    assert operator.window.bar.kind.text() == "REAL"


def test_knobs_move_the_bench_and_stop_works_while_the_worker_hangs(operator, server, rig_file):
    window, hang = operator.window, threading.Event()
    window.open(rig_file)
    operator.click(window.bench, "Play")
    operator.wait(lambda: window.bench.scope.curve.lines and window.bench.scope.trace.lines)
    bright = float(window.bench.scope.trace.lines[0].y.std())
    window.bench.laser.box.setValue(30)
    window.bench.bias.box.setValue(5)
    operator.wait(lambda: window.bench.scope.trace.lines[0].y.std() < bright / 2)
    operator.do(window.bench, "Hold")
    assert (server.bench.laser_amps, server.bench.bias_volts) == pytest.approx((0.03, 5))
    assert sorted(server.outputs_on()) == ["bias", "laser"] and "ON" in window.bar.outputs.text()

    operator.session.start("Hanging", lambda _: hang.wait(), keep_on=True)
    try:
        operator.click(window, "STOP")
        operator.wait(lambda: not server.outputs_on() and "off" in window.bar.outputs.text())
        assert operator.session.busy
    finally:
        hang.set()


def test_stop_turns_off_what_another_program_left_on(operator, server, rig_file):
    with reach(rig_file, Nominal()) as reached:
        reached.found["bias"].set_voltage(3)
        assert reached.found["bias"].is_on()  # the supply acknowledges no command
    assert server.outputs_on() == ["bias"]
    operator.window.open(rig_file)
    assert "Not connected" in operator.window.bar.outputs.text()
    operator.do(operator.window, "STOP")
    assert server.outputs_on() == [] and "off" in operator.window.bar.outputs.text()


def test_an_output_that_does_not_confirm_is_never_shown_as_off(operator, monkeypatch):
    def refuse():
        raise Fault("No reply.")

    operator.do(operator.window.bench, "Play once")
    monkeypatch.setattr(operator.session.worker.opened.instruments.laser, "off", refuse)
    operator.window.close()
    operator.settle()
    assert operator.window.isVisible() and "MAY BE ON" in operator.window.bar.outputs.text()
    assert "laser MAY STILL BE ON" in operator.error


def test_a_bug_is_a_sentence_and_leaves_nothing_on(operator, server, rig_file):
    operator.window.open(rig_file)
    operator.do(operator.window.bench, "Play once")
    assert server.outputs_on()
    operator.session.start("Dividing", lambda _: 1 / 0, keep_on=True)
    operator.settle()
    assert "ZeroDivisionError" in operator.error and "Try again" in operator.error
    assert server.outputs_on() == []


def test_closing_during_a_run_asks_and_then_stops_safely(operator):
    window = operator.window
    operator.shrink(shots=100_000, keep_every=0)
    operator.train_until(2)
    instruments = operator.session.worker.opened.instruments
    window.close()
    operator.answer("Cancel")
    assert window.isVisible() and operator.session.busy and instruments.laser.is_on()
    window.close()
    operator.answer("Stop and quit")
    operator.wait(lambda: not window.isVisible())
    assert not instruments.laser.is_on() and Run(window.train.begun.run.path).status == "stopped"


def test_a_script_is_imported_only_after_a_yes_to_its_present_text(operator, tmp_path):
    window, script, ran = operator.window, tmp_path / "mine.py", tmp_path / "ran"
    operator.click(window.rig, "New rig")
    window.rig.form.widget("script").setChecked(True)
    typed = {"loop.feedback": "Host", "v_pi": "2 V", "script.file": script.name}
    limits = {
        f"channels.{c}.{k}": v for c in "Jb" for k, v in {"min": "-4 V", "max": "4 V"}.items()
    }
    operator.type(window.rig, typed | limits)
    assert not {"generators", "scope.address"} & set(window.rig.form.shown())
    window.rig.save(tmp_path / "mine.toml")
    assert "def shoot" in script.read_text() and "digital recurrence" in window.bar.rig.text()

    code = f"open({str(ran)!r}, 'w')\nshoot = lambda v, rate: (v['J'], rate)\noff = lambda: None\n"
    script.write_text(code)
    for panel in window.panels:
        panel.reveal()
        operator.settle()
    for panel, name in (window, "STOP"), (window, "Connect"), (window.rig, "Check"):
        operator.do(panel, name)
        assert str(script) in operator.dialog().text()
        operator.answer("Cancel")
    assert not ran.exists()
    operator.click(window, "Connect")
    operator.answer("Drive the real rig")
    operator.settle()
    assert ran.exists() and not operator.error
    script.write_text(f"{code}# changed")
    operator.click(window.rig, "Check")
    assert str(script) in operator.dialog().text() and not operator.session.busy


def test_a_load_is_confirmed_on_a_spare_input(operator, server, real_file):
    panel = operator.window.rig
    operator.window.open(real_file)
    server.tee("J", 3)
    panel.lists.setCurrentWidget(panel.loads)
    operator.click(panel, "Measure load")
    for answer in "It is cabled so", "Drive the real rig":
        operator.answer(answer)
    operator.settle()
    assert panel.form.read().channels["J"].load_confirmed
    assert panel.loads.state.text() == "Not confirmed: b, M1, M2, M3."
