"""Outputs go off whatever the operator types or presses, and only one LabFit drives them."""

import ctypes
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
import serial

from labfit.errors import Stopped
from labfit.events import Control
from labfit.rig import safety
from labfit.rig.connect import connect, switch_off
from labfit.rig.errors import RigError
from labfit.rig.settings import Nominal
from labfit_sim.emulators import links

posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs POSIX signals or terminals")


@pytest.fixture
def ctrl_c():
    """Python's own handler, even in a background job."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def left_on(serve):
    server = serve()
    server.laser.switches["lason"] = server.bias.values["OUT"] = 1
    for name in server.rig.generators:
        server.instruments[name].on[1] = True
    return server


@posix
@pytest.mark.parametrize("answers", [True, False])
def test_holding_ctrl_c_interrupts_neither_the_shutdown_nor_its_report(
    serve, volts, ctrl_c, answers
):
    server, interruptions = serve("awg5200"), []

    def off(off):
        for _ in range(5):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)
        if not answers:
            raise RigError("It does not answer.")
        off()

    with pytest.raises(Stopped if answers else RigError, match=r"operator|bias MAY STILL BE ON"):
        try:
            with connect(server.rig, Nominal(), Control()) as bench:
                bias = bench.instruments.bias
                bias.off = lambda real=bias.off: off(real)
                bench.shoot(volts(bench))
        except KeyboardInterrupt:
            interruptions.append(server.outputs_on())
            time.sleep(0.5)  # until the last signal
    assert (interruptions, server.outputs_on()) == ([], [] if answers else ["bias"])


def test_a_repeated_signal_still_ends_work_that_is_stuck(monkeypatch, ctrl_c):
    monkeypatch.setattr(safety, "PATIENCE", 0.05, raising=False)
    stops = []
    with pytest.raises(KeyboardInterrupt), safety.stop_on_signals(lambda: stops.append(1)):
        for _ in range(3000):
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.01)
    assert stops == [1]


@pytest.mark.parametrize("event", [0, 1, 2, 5, 6])  # Ctrl-C, Ctrl-Break, close, logoff, shutdown
def test_a_fake_windows_console_turns_outputs_off_while_the_main_thread_waits(monkeypatch, event):
    handlers, waited = [], Future()
    kernel = SimpleNamespace(SetConsoleCtrlHandler=lambda handler, add: handlers.append(handler))
    monkeypatch.setattr(safety, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    with pytest.raises(Stopped), connect("sim:bench:1", Nominal(), Control()) as bench:
        bench.set_laser(0.05)
        threading.Thread(target=lambda: waited.set_result(handlers[0](event))).start()
        waited.result()
        assert bench.left_on() == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("v_pi", "vpi"),
        ('max = "16 V"', "max = 16 V"),
        ("[channels.J]", "[channels.J"),
        ("[laser]", "[lazer]"),
        ("[bias]", "bias]"),
        ("[generators.awg2]", "[generators.awg1]"),
        ("[generators.awg3]", "[Generator.awg3]"),
        ("address", "adress"),
        ('"', "”"),
        ('"ctl200"', '"CTL-200"'),
        ('timeout = "1 s"', 'timeout = "1 V"'),
    ],
)
def test_a_typo_does_not_stop_rig_off(left_on, tmp_path, right, wrong):
    text = left_on.rig.to_toml()
    assert right in text
    (file := tmp_path / "rig.toml").write_text(text.replace(right, wrong), "utf-8")
    assert len(switch_off(file)) == 5
    assert left_on.outputs_on() == []


@pytest.mark.parametrize("wrong", ["[bias]\n#", "", "[supply]\n"])
def test_rig_off_names_what_a_typo_has_hidden(left_on, tmp_path, wrong):
    text = left_on.rig.to_toml().replace("[bias]\n", wrong)
    (file := tmp_path / "rig.toml").write_text(text, "utf-16")
    with pytest.raises(RigError, match="MAY STILL BE ON"):
        switch_off(file)
    assert left_on.outputs_on() == ["bias"]


@pytest.mark.parametrize("way", ["localhost", "another port"])
def test_a_held_rig_is_locked_by_any_address(serve, volts, way):
    server = serve("awg5200")
    with (
        links.on_socket(server.instruments["awg1"]) as generator_port,
        links.on_socket(server.scope) as scope_port,
        connect(server.rig, Nominal(), Control()) as bench,
    ):
        bench.shoot(volts(bench))
        changes = {"laser": None, "bias": None, "simulated": False}
        for key, label, port in [
            ("generators.awg1", "generator awg1", generator_port),
            ("scope", "scope", scope_port),
        ]:
            alias = server.rig.connections[label].address.replace("127.0.0.1", "localhost")
            other = f"TCPIP::127.0.0.1::{port}::SOCKET"
            changes[f"{key}.address"] = alias if way == "localhost" else other
        with pytest.raises(RigError, match="in use"):
            connect(server.rig.changed(changes), Nominal(), Control()).__enter__()
        with pytest.raises(RigError, match="in use"):
            switch_off(server.rig.changed(changes))
        assert len(server.outputs_on()) == 7


@posix
def test_a_held_serial_port_is_locked_by_any_name_and_for_any_user(serve, tmp_path, monkeypatch):
    server, second = serve("awg5200"), serve("awg5200")
    (link := tmp_path / "laser").symlink_to(server.rig.laser.address)
    second.instruments["awg1"].on[1] = True
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.set_laser(0.01)
        for home in ("", "of another user"):
            if home:
                monkeypatch.setenv("LABFIT_HOME", str(tmp_path / home))
            with pytest.raises(RigError, match="in use"):
                rig = second.rig.changed({"laser.address": str(link)})
                connect(rig, Nominal(), Control()).__enter__()
        with pytest.raises(serial.SerialException):
            serial.Serial(str(link), exclusive=True)
        assert (server.outputs_on(), second.outputs_on()) == (["laser"], ["J"])
