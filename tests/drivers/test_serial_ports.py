import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise
from types import SimpleNamespace

import pytest
import serial
from serial.rfc2217 import PortManager

from labfit.rig.settings import Nominal
from labfit_drivers.koheron import Ctl200
from labfit_drivers.korad import Ka3005p
from labfit_sim.serve import Server


@pytest.fixture
def slow():
    """A bench whose Korad needs its real pause."""
    with Server("sim:ideal", Nominal(), timeout=1) as server:
        yield server


def test_a_korad_gets_80_ms_between_commands_even_from_an_off_that_cuts_in(slow):
    with closing(Ka3005p(slow.rig.bias)) as source, ThreadPoolExecutor() as pool:
        times, write = [], source.port.write
        source.port.write = lambda data: times.append(time.monotonic()) or write(data)
        with source.lock:
            turning_off = pool.submit(source.off)
            source.set_voltage(1)
        turning_off.result()
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.08
    Ka3005p(slow.rig.bias).close()  # and so does the first of a new connection
    assert (slow.bias.dropped, slow.outputs_on()) == (0, [])


def test_the_emulated_korad_loses_commands_that_come_too_soon(slow):
    with serial.serial_for_url(slow.rig.bias.address, timeout=5) as port:
        time.sleep(0.1)
        port.write(b"".join(b"VSET1:%05.2f" % volts for volts in range(1, 31)))
        while not slow.bias.dropped:
            time.sleep(0.01)
    assert slow.bias.values["VSET1"] < 30


@pytest.fixture
def terminal_server(serve):
    """The emulated laser's settings, with its port behind pyserial's own RFC 2217 server."""
    laser, stop = serve().rig.laser, threading.Event()

    def bridge():
        connection = listener.accept()[0]
        connection.settimeout(0.005)
        # A pseudo-terminal has no modem lines to negotiate, so a loop-back port stands in.
        manager = PortManager(
            serial.serial_for_url("loop://"), SimpleNamespace(write=connection.sendall)
        )
        with connection, serial.serial_for_url(laser.address, timeout=0) as port:
            while not stop.is_set():
                with suppress(OSError):
                    port.write(b"".join(manager.filter(connection.recv(1024))))
                if reply := port.read(1024):
                    connection.sendall(b"".join(manager.escape(reply)))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=bridge, daemon=True)
        thread.start()
        address = f"rfc2217://127.0.0.1:{listener.getsockname()[1]}"
        yield laser.model_copy(update={"address": address, "timeout": 5})
        stop.set()
        thread.join(1)


def test_an_instrument_answers_through_rfc_2217(terminal_server):
    with closing(Ctl200(terminal_server)) as laser:
        assert "CTL200" in laser.identity
        assert not laser.is_on()
