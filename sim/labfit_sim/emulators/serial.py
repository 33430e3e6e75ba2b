"""A Korad KA3005P on the modulator's bias port, and a Koheron CTL200 on the laser."""

import math
import re
import select
import time
from io import BufferedIOBase

from labfit_sim.emulators import faults, syntax
from labfit_sim.emulators.rack import Emulator, Message

KORAD_COMMAND = re.compile(
    r"([VI]SET1):(\d+\.?\d*)|(OUT|OVP|OCP|BEEP)([01])|([VI](?:SET|OUT)1|STATUS|\*IDN)\?"
)
GLANCE = 0.004  # seconds between looks at an idle line
UNKNOWN_COMMAND, BAD_ARGUMENT = 1 << 4, 1 << 5
TOO_HOT, INTERLOCK_TRIPPED = 1 << 3, 1 << 7


class Korad(Emulator):
    """Nothing ends a command or a reply. It ignores what it does not understand, and what comes
    within its `pause` of the command before.
    """

    fault_kinds = (*faults.SERIAL_KINDS, *faults.MEDDLING)
    ohms = 1e6  # of the bias port
    pause = 0.08
    dropped = 0  # commands that came too soon
    _idle_at = _deaf_until = -math.inf

    def power_on(self) -> None:
        self.values = {"VSET1": 0.0, "ISET1": 0.0, "OUT": 0.0, "OCP": 0.0}
        self.stray = b""
        self.settle()

    @property
    def is_limiting(self) -> bool:
        return self.values["VSET1"] >= self.values["ISET1"] * self.ohms

    def settle(self) -> None:
        """After any change. At the current limit it sags or, with OCP, trips."""
        values = self.values
        if values["OCP"] and values["ISET1"] and self.is_limiting:
            values["OUT"] = 0
        self.rack.bench.bias_volts = values["OUT"] * min(
            values["VSET1"], values["ISET1"] * self.ohms
        )

    def meddle(self, kind: str) -> None:
        if kind == faults.PRESS:
            self.values["OUT"] = 0
        elif kind == faults.TRIP:  # a short circuit
            self.ohms, self.values["OCP"] = 1, self.rack.faults.random.randint(0, 1)
        else:
            volts = self.values["VSET1"]
            self.values["VSET1"] = self.rack.faults.random.choice([25, round(volts + 0.3, 2)])
        self.settle()

    def read(self, stream: BufferedIOBase) -> Message | None:
        """This thread may wake late, so a command counts from when the line was last seen idle."""
        while not self.rack.closed:
            looked = time.monotonic()
            if select.select([stream], [], [], GLANCE)[0]:
                break
            self._idle_at = looked + GLANCE
        if self.rack.closed or not (data := stream.read1()):
            return None
        taken, now = "", time.monotonic()
        for command in KORAD_COMMAND.finditer(data.decode("latin-1")):
            if now < self._deaf_until:
                self.dropped += 1
            else:
                taken += command[0]
                self._deaf_until = max(self._deaf_until, self._idle_at) + self.pause
        return Message(taken, len(data))

    def answer(self, message: Message) -> bytes:
        reply = b""
        for level, value, flag, state, query in KORAD_COMMAND.findall(message.text):
            if query:
                reply += self._query(query)
            elif flag:
                self.values[flag] = int(state)
            elif float(value) <= (31 if level == "VSET1" else 5.1):
                self.values[level] = round(float(value), 2 if level == "VSET1" else 3)
            self.settle()
        self.take((message.size + len(reply)) / 960)
        return reply

    def _query(self, name: str) -> bytes:
        if name == "*IDN":
            self.stray = b"K"  # from now on, a byte of this reply trails that of ISET1?
            return f"KORAD KA3005P V5.8 SN:{self.serial}".encode()
        if name == "STATUS":
            return bytes([(not self.is_limiting) + 64 * bool(self.values["OUT"])])
        if name.startswith("V"):
            return b"%05.2f" % self.values.get(name, self.rack.bench.bias_volts)
        return b"%05.3f" % self.values.get(name, 0) + self.stray * (name == "ISET1")

    def outputs_on(self) -> list[str]:
        return [self.name] if self.values["OUT"] else []


class Koheron(Emulator):
    """Each reply is the echo, the value and a prompt. Currents are in mA."""

    fault_kinds = (*faults.SERIAL_KINDS, *faults.MEDDLING)

    def power_on(self) -> None:
        self.switches = {"lason": 0, "tecon": 1, "lckon": 0, "tprot": 1}
        self.values = {"ilaser": 0.0, "ilmax": 250.0, "rtset": 10_000.0, "ldelay": 1000.0}
        self.values["lmodgain"] = 0.0
        self.errors = 0
        self.settle()

    def settle(self) -> None:
        """After any change. An error only records a trip: it does not keep the laser off."""
        self.values["ilaser"] = min(self.values["ilaser"], self.values["ilmax"])
        self.rack.bench.laser_amps = self.values["ilaser"] * self.switches["lason"] / 1000

    def meddle(self, kind: str) -> None:
        draw = self.rack.faults.random
        if kind == faults.KNOB:
            self.values["ilaser"] += draw.choice([-1, 1]) * min(10, self.values["ilaser"])
        else:
            self.switches["lason"] = 0
        if kind == faults.TRIP:
            self.errors |= draw.choice([TOO_HOT, INTERLOCK_TRIPPED])
        self.settle()

    def read(self, stream: BufferedIOBase) -> Message | None:
        line = stream.readline(syntax.MAX_LINE)
        return Message(line.decode("latin-1").strip(), len(line)) if line else None

    def answer(self, message: Message) -> bytes:
        name, _, argument = message.text.partition(" ")
        if argument:
            self._set(name, argument.strip())
        self.settle()
        lines = [message.text, self._query(name)] if name else [""]
        reply = "\r\n".join([*lines, ">>"]).encode("latin-1")
        self.take((message.size + len(reply)) / 11_520)
        return reply

    def _set(self, name: str, argument: str) -> None:
        if name in self.switches and argument in ("0", "1"):
            self.switches[name] = int(argument)
        elif name in self.values and syntax.NUMBER.fullmatch(argument) and float(argument) >= 0:
            self.values[name] = float(argument)
        elif name in self.switches | self.values:
            self.errors |= BAD_ARGUMENT

    def _query(self, name: str) -> str:
        bench = self.rack.bench
        self.errors *= name != "errclr"
        readings = self.values | {
            "rtact": self.values["rtset"],
            "iphd": bench.power,
            "ilmon": 1000 * bench.laser_amps,
        }
        texts = {
            **{key: f"{value:.3f}" for key, value in readings.items()},
            **{key: str(value) for key, value in self.switches.items()},
            "err": f"{self.errors:x}",
            "errclr": "0",
            "serial": self.serial,
            "version": "V0.17",
            "model": "CTL200-1-B-200",
        }
        if name not in texts:
            self.errors |= UNKNOWN_COMMAND
        return texts.get(name, "")

    def outputs_on(self) -> list[str]:
        return [self.name] if self.switches["lason"] else []
