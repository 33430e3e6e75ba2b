"""The Korad KA3005P supply and its clones, as a bias source."""

import math
import re
import time

from labfit.rig.errors import Fault, RigError, WrongInstrument
from labfit.rig.settings import BiasSettings
from labfit_drivers.serial_port import SerialSource

GAP = 0.08  # seconds of silence: there is no terminator, so nothing else ends a message
MAX_VOLTS = 31
CONSTANT_VOLTAGE, OUTPUT_ON = 1 << 0, 1 << 6


class Ka3005p(SerialSource):
    role = "bias"
    baud, off_command = 9600, b"OUT0"

    def __init__(self, connection: BiasSettings) -> None:
        self.settings, self._quiet_from = connection, 0.0
        super().__init__(connection)
        if not (connection.driver or re.search(r"KA ?3005 ?P", self.identity)):
            self.close()
            raise WrongInstrument(f"{self.address} is {self.identity!r}.")

    def identify(self) -> str:
        with self.exchange("*IDN?"):
            reply = self._ask("*IDN?", 1)
            while len(reply) < 100:
                time.sleep(GAP)
                if not self.port.in_waiting:
                    break
                while self.port.in_waiting and len(reply) < 100:
                    reply += self.port.read(1)
        # Some end with a junk byte, which must not make the same supply look like another.
        text = self.heard(reply).decode("latin-1")
        return re.sub(r"[^ -~]", "", re.sub(r"(?s)(V ?\d\.\d|SN:\d{8}).$", r"\1", text)).strip()

    def is_on(self) -> bool:
        return bool(self._ask("STATUS?", 1)[0] & OUTPUT_ON)

    def turn_off(self) -> None:
        self._tell("OUT0")

    def voltage(self) -> float:
        return self._number("VSET1?")

    def set_voltage(self, volts: float) -> None:
        low, high = self.settings.min, self.settings.max
        if low < 0 or high > MAX_VOLTS:
            raise RigError(
                f"The KA3005P gives 0 to {MAX_VOLTS} V. Keep bias.min and bias.max in that."
            )
        # The nearest 10 mV step that lies within the limits.
        steps = min(max(round(volts * 100), math.ceil(low * 100 - 1e-6)), int(high * 100 + 1e-6))
        with self.lock:
            self._set("VSET1", f"{steps / 100:05.2f}")
            status = self._ask("STATUS?", 1)[0]
            if not status & OUTPUT_ON:
                self._set("ISET1", f"{self.settings.max_current:.3f}")
                self._tell("OUT1")
                if not self.is_on():
                    raise Fault(f"The bias source at {self.address} did not turn on.")
            elif not status & CONSTANT_VOLTAGE:
                raise Fault(
                    f"The bias source at {self.address} is at its current limit. "
                    "Look for a short circuit, or raise bias.max_current."
                )

    def _set(self, name: str, value: str) -> None:
        self._tell(f"{name}:{value}")
        if (held := self._number(f"{name}?")) != float(value):
            raise Fault(f"The bias source at {self.address} holds {name} at {held}, not {value}.")

    def _number(self, query: str) -> float:
        with self.exchange(query):
            return float(self._ask(query, 5))

    def _tell(self, command: str) -> None:
        with self.exchange(command):
            time.sleep(max(self._quiet_from - time.monotonic(), 0))
            self.port.reset_input_buffer()  # of late replies, and the stray byte after ISET1?
            self.send(command.encode())
            self._quiet_from = time.monotonic() + GAP

    def _ask(self, query: str, size: int) -> bytes:
        with self.exchange(query):
            self._tell(query)
            if len(reply := self.heard(self.port.read(size))) < size:
                raise TimeoutError("no reply in time")
            return reply
