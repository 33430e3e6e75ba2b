import socket
import threading
import time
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


def test_a_korad_gets_80_ms_between_commands():
    with Server("sim:ideal", Nominal()) as server, closing(Ka3005p(server.rig.bias)) as source:
        times, write = [], source.port.write
        source.port.write = lambda data: times.append(time.monotonic()) or write(data)
        for _ in range(4):
            source.voltage()
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.08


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
