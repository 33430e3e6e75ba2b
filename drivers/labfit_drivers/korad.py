"""The Korad KA3005P supply and its clones, as a bias source."""

import math
import re
import threading
import time

from labfit.rig.errors import Fault, RigError, SafetyStop, WrongInstrument
from labfit.rig.settings import BiasSettings
from labfit_drivers.serial_port import SerialSource

GAP = 0.08  # seconds of silence: there is no terminator, so nothing else ends a message
MAX_VOLTS = 31
LIMIT_CHECK = 2.0  # seconds between readings of the current limit, since each costs a GAP
CONSTANT_VOLTAGE, OUTPUT_ON = 1 << 0, 1 << 6


class Ka3005p(SerialSource):
    role = "bias"
    baud, off_command = 9600, b"OUT0"

    def __init__(self, connection: BiasSettings) -> None:
        self.settings, self._turn = connection, threading.Lock()
        self._quiet_from = time.monotonic() + GAP  # the port's last user may just have spoken
        self._limit_due: float | None = None  # when to read the current limit, once it is written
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

    def send(self, message: bytes) -> None:
        """Even an `off` that talks over the port's user must leave the gap, or both are lost."""
        with self._turn:
            time.sleep(max(self._quiet_from - time.monotonic(), 0))
            if message.endswith(b"?"):
                self.port.reset_input_buffer()  # of late replies, and the stray byte after ISET1?
            super().send(message)
            self._quiet_from = time.monotonic() + GAP

    def is_on(self) -> bool:
        with self.lock:
            return self.seen(bool(self._ask("STATUS?", 1)[0] & OUTPUT_ON))

    def turn_off(self) -> None:
        self._limit_due = None
        self._tell("OUT0")

    def voltage(self) -> float:
        return self._number("VSET1?")

    def set_voltage(self, volts: float) -> None:
        low, high = self.settings.min, self.settings.max
        steps = round(volts * 100)
        if low <= volts <= high:  # the nearest 10 mV step that does so too
            steps = min(max(steps, math.ceil(low * 100 - 1e-6)), int(high * 100 + 1e-6))
        with self.lock:
            if self._limit_due is None:
                self._set("ISET1", f"{self._limit:.3f}")
                self._limit_due = 0.0
            self._set("VSET1", f"{steps / 100:05.2f}")
            if not (self.lit or self.is_on()):
                self.lit = True
                self._tell("OUT1")

    def inspect(self) -> list[str]:
        if self.settings.min < 0 or self.settings.max > MAX_VOLTS:
            raise RigError(
                f"The KA3005P gives 0 to {MAX_VOLTS} V. Keep bias.min and bias.max in that."
            )
        # Raising the limit of a supply that is held at it would make its voltage jump.
        self._require_constant_voltage(self._ask("STATUS?", 1)[0])
        return []

    def verify(self) -> bool:
        with self.lock:
            if not self.lit:
                return False
            if not (status := self._ask("STATUS?", 1)[0]) & OUTPUT_ON:
                raise SafetyStop(
                    f"The bias source at {self.address} is off, and LabFit did not turn it off. "
                    "Someone switched it off, its over-current protection tripped or it lost power."
                )
            self._require_constant_voltage(status)
            if self._limit_due is not None and time.monotonic() >= self._limit_due:
                if (held := self._number("ISET1?")) != self._limit:
                    raise SafetyStop(f"The bias source's current limit was changed to {held:g} A.")
                self._limit_due = time.monotonic() + LIMIT_CHECK
            return True

    @property
    def _limit(self) -> float:
        return math.floor(self.settings.max_current * 1000 + 1e-6) / 1000

    def _require_constant_voltage(self, status: int) -> None:
        if status & OUTPUT_ON and not status & CONSTANT_VOLTAGE:
            raise SafetyStop(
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
            self.send(command.encode())

    def _ask(self, query: str, size: int) -> bytes:
        with self.exchange(query):
            self._tell(query)
            if len(reply := self.heard(self.port.read(size))) < size:
                raise TimeoutError("no reply in time")
            return reply
