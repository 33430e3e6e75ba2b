import logging
import signal
import subprocess
import sys
import threading

import pytest

from labfit.errors import Stopped
from labfit.events import Control, Notice
from labfit.rig.connect import connect, switch_off
from labfit.rig.errors import RigError
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.settings import Nominal

HOST = """
import sys, numpy as np
from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.limits import Waveform
with connect(sys.argv[1], None, Control()) as bench:
    while True:
        bench.retry(lambda: bench.shoot({"J": Waveform(np.zeros(5000, "f4"))}))
        print("shot", flush=True)
"""


@pytest.fixture
def host(serve, tmp_path):
    """Another LabFit, firing shots without end."""
    server, file = serve(timeout=5), tmp_path / "rig.toml"
    file.write_text(server.rig.changed({"bias": None}).to_toml())
    with subprocess.Popen([sys.executable, "-c", HOST, file], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            assert "laser" in server.outputs_on()
            yield server, process
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these to one process")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_signal_turns_everything_off(host, name):
    if signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
        pytest.skip("the signal is ignored here, and the host inherits that")
    server, process = host
    process.send_signal(getattr(signal, name))
    assert process.wait(60) == 1
    assert server.outputs_on() == []


def test_a_rig_in_use_is_locked_and_a_killed_host_is_cleared_up(host):
    server, process = host
    with pytest.raises(RigError, match="in use"):
        connect(server.rig.changed({"name": "a copy"}), Nominal(), Control()).__enter__()
    assert "laser" in server.outputs_on()
    process.kill()
    process.wait()
    assert "laser" in server.outputs_on()
    assert "laser" in switch_off(server.rig)
    assert server.outputs_on() == []


def test_the_next_connection_reports_what_was_left_on(serve):
    server, events = serve(), []
    server.laser.switches["lason"] = 1
    with connect(server.rig, Nominal(), Control([events.append])):
        assert any(
            isinstance(e, Notice) and "Left on" in e.text and "laser" in e.text for e in events
        )
    assert server.outputs_on() == []


@pytest.mark.parametrize("generator", ["trueform", "awg5200"])
def test_a_stop_during_an_upload_holds(serve, volts, caplog, generator):
    server, control, when_stopped = serve(generator), Control(), []
    with pytest.raises(Stopped), connect(server.rig, Nominal(), control) as bench:
        bench.shoot(volts(bench))
        link = bench.instruments.generators["awg1"].link

        def write(command, block=None, write=link.write):
            with link.lock:  # as a long upload holds it
                if block and not control.stopped:
                    operator = threading.Thread(target=control.stop)
                    operator.start()
                    operator.join()
                    when_stopped.append(server.outputs_on())
                    caplog.set_level(logging.DEBUG, TRANSCRIPT.name)
                write(command, block)

        link.write = write
        bench.shoot(volts(bench, 1))
    assert when_stopped == [[]]
    assert "OUTP1 OFF" in caplog.text
    assert "OUTP1 ON" not in caplog.text


def test_the_laser_gets_its_limit_first_and_its_cooler_is_left_alone(serve, volts, caplog):
    server = serve()
    with (
        caplog.at_level(logging.DEBUG, TRANSCRIPT.name),
        connect(server.rig, Nominal(), Control()) as bench,
    ):
        bench.shoot(volts(bench))
    text = caplog.text
    assert text.index("> ilmax 100.000") < text.index("> ilaser ") < text.index("> lason 1")
    assert "> tecon " not in text


def test_rig_off_clears_what_answers_and_names_what_does_not(serve, volts, tmp_path):
    server = serve()
    with connect(server.rig, Nominal(), Control()) as bench:
        bench.shoot(volts(bench))
        bench._sources.switchboard.off = lambda labels: None
    with pytest.raises(RigError, match="bias MAY STILL BE ON"):
        switch_off(server.rig.changed({"bias.address": str(tmp_path / "unplugged")}))
    assert server.outputs_on() == ["bias"]
