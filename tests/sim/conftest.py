import socket
import time
from contextlib import ExitStack

import numpy as np
import pytest
import serial

from labfit.rig.protocols import Trace
from labfit.rig.settings import Nominal
from labfit_sim.serve import Server


class Client:
    """A bare socket, so that these tests depend on no driver."""

    def __init__(self, address):
        self.socket = socket.create_connection(("127.0.0.1", int(address.split("::")[2])), 20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")

    def close(self):
        self.stream.close()
        self.socket.close()

    def write(self, *commands):
        self.socket.sendall("".join(f"{command}\n" for command in commands).encode())

    def do(self, *commands):
        """Write, and wait until the instrument has got through it."""
        self.write(*commands)
        self.ask("*IDN?")

    def upload(self, header, values):
        count = str(values.nbytes)
        self.socket.sendall(f"{header},#{len(count)}{count}".encode() + values.tobytes() + b"\n")

    def ask(self, query):
        self.write(query)
        return self.stream.readline().decode().removesuffix("\n")

    def numbers(self, query):
        return [float(field) for field in self.ask(query).replace(";", ",").split(",")]

    def block(self, query, dtype):
        self.write(query)
        count = int(self.stream.read(int(self.stream.read(2)[1:])))
        return np.frombuffer(self.stream.read(count + 1)[:-1], dtype)

    def poll(self, query, *wanted):
        deadline = time.monotonic() + 20
        while self.ask(query) not in wanted:
            assert time.monotonic() < deadline
            time.sleep(0.001)


class Lab:
    """A served bench, with a connection to each instrument."""

    WAVE = np.rint(32767 * np.sin(np.linspace(0, 4 * np.pi, 2401))).astype("<i2")

    def __init__(self, stack, name="sim:ideal", **options):
        self.stack = stack
        self.server = stack.enter_context(Server(name, Nominal(), **options))
        rig = self.server.rig
        self.awgs = [self.connect(name) for name in rig.generators]
        self.awg, self.scope = self.awgs[0], self.connect("scope")
        self.bias, self.laser = (
            stack.enter_context(serial.serial_for_url(port.address, timeout=20))
            for port in (rig.bias, rig.laser)
        )

    def connect(self, name):
        rig = self.server.rig
        client = Client(rig.generators.get(name, rig.scope).address)
        self.stack.callback(client.close)
        return client

    def tell_laser(self, line):
        self.laser.write(f"{line}\r\n".encode())
        return self.laser.read_until(b">>")

    def light(self):
        self.bias.write(b"ISET1:0.010VSET1:08.00OUT1VOUT1?")
        assert self.bias.read(5) == b"08.00"
        self.tell_laser("ilaser 80")
        self.tell_laser("lason 1")

    def load_trueforms(self, codes=WAVE):
        """J plays `codes` at 1 Vpp, and the other channels play nothing."""
        for awg in self.awgs:
            first = awg is self.awg
            awg.write("FORM:BORD SWAP", f"OUTP:TRIG {int(first)}")
            for n in (1, 2) if awg is not self.awgs[-1] else (1,):
                awg.write(f"SOUR{n}:DATA:VOL:CLE")
                awg.upload(f"SOUR{n}:DATA:ARB:DAC w", codes * np.int16(first and n == 1))
                awg.write(f"SOUR{n}:FUNC:ARB w;:SOUR{n}:FUNC ARB;FUNC:ARB:SRAT 4e7")
                awg.write(f"SOUR{n}:VOLT 1;BURS:STAT ON", f"OUTP{n} ON")
                awg.write(f"TRIG{n}:SOUR {'BUS' if first else 'EXT'}")
            assert awg.ask("SYST:ERR?") == '+0,"No error"'

    def fire(self):
        self.awg.ask("*TRG;*OPC?")

    def arm_mso(self):
        self.scope.write("HEAD 0", "HOR:MODE MAN;MODE:SAMPLER 125e6;RECO 10000", "HOR:POS 10")
        self.scope.write("CH1:SCA 0.25", "TRIG:A:EDGE:SOU CH2", "TRIG:A:LEV:CH2 0.5")
        self.scope.write("TRIG:A:MOD NORM")
        self.scope.write("DAT:ENC SRI;WID 2;STOP 10000", "ACQ:STOPA SEQ;STATE 1")
        self.scope.poll("TRIG:STATE?", "READY")

    def read_mso(self):
        self.scope.poll("TRIG:STATE?", "SAVE")
        step, zero, before, gain, offset = self.scope.numbers("WFMO:XIN?;XZE?;PT_O?;YMU?;YZE?")
        return Trace(self.scope.block("CURV?", "<i2"), gain, offset, zero - before * step, step)

    def shoot(self):
        self.arm_mso()
        self.fire()
        return self.read_mso()


@pytest.fixture
def lab(quick_supply):
    """Call it with the server's options."""
    with ExitStack() as stack:
        yield lambda *name, **options: Lab(stack, *name, **options)


@pytest.fixture
def ready(lab):
    """The same, with the light on and the Trueforms waiting for a trigger."""

    def make(*name, **options):
        made = lab(*name, **options)
        made.light()
        made.load_trueforms()
        return made

    return make
