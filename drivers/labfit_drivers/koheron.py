"""The Koheron CTL200 laser controller. Its cooler's settings are never touched."""

import time

from labfit.errors import Remedy
from labfit.rig.errors import Fault, RigError, SafetyStop
from labfit.rig.settings import LaserSettings
from labfit_drivers.serial_port import SerialSource

PROMPT = b">>"
PROTECTIONS = {
    1 << 2: "the laser is too cold",
    1 << 3: "the laser is too hot",
    1 << 6: "its interlock is open",
    1 << 7: "its interlock tripped",
}
SWITCHES = {"tecon": "cooler", "tprot": "temperature protection", "lckon": "interlock"}
NEEDS = {"tecon": "needs_cooler", "tprot": "needs_temperature_protection"}
RESOLUTION = 0.05  # mA


class Ctl200(SerialSource):
    role = "laser"
    baud, off_command = 115200, b"\r\nlason 0\r\n"

    def __init__(self, connection: LaserSettings) -> None:
        self.settings, self._limit = connection, 0.0  # in mA, once it is written
        super().__init__(connection)

    def identify(self) -> str:
        return f"Koheron,CTL200,{self._ask('serial')}"

    def is_on(self) -> bool:
        with self.lock:
            return self.seen(self._number("lason") != 0)

    def turn_off(self) -> None:
        self._limit = 0.0
        self._ask("lason 0")

    def current(self) -> float:
        return self._number("ilaser") / 1000

    def set_limit(self, amps: float) -> None:
        self._set("ilmax", amps * 1000)
        self._limit = amps * 1000

    def set_current(self, amps: float) -> None:
        with self.lock:
            self._set("ilaser", amps * 1000)
            if not (self.lit or self.is_on()):
                self.inspect()
                self.lit = True  # even if the reply is lost, it is lit this once only
                self._ask("lason 1")

    def inspect(self) -> list[str]:
        self._require_no_trip()
        states = {name: self._number(name) != 0 for name in SWITCHES}
        remarks = [f"Its {SWITCHES[k]} is {'on' if on else 'OFF'}." for k, on in states.items()]
        gain = self._number("lmodgain")
        remarks.append(
            f"Its modulation input adds {gain:g} mA a volt, which LabFit cannot limit."
            if gain
            else "Its modulation input is off."
        )
        if missing := [name for name in self._needed() if not states[name]]:
            keys = " and ".join(f"laser.{NEEDS[name]}" for name in missing)
            raise RigError(
                f"The laser at {self.address} will not be lit without its "
                f"{' and '.join(SWITCHES[name] for name in missing)}. {' '.join(remarks)} "
                f"Put that right on the controller or, if it is meant, set {keys} to false."
            )
        return remarks

    def verify(self) -> bool:
        with self.lock:
            is_on = self.lit and self.is_on()
            self._require_no_trip()
            if not self.lit:
                return False
            if not is_on:
                raise SafetyStop(
                    f"The laser at {self.address} is off, and LabFit did not turn it off. Someone "
                    "switched it off, or its controller lost power."
                )
            for name in self._needed():
                if not self._number(name):
                    raise SafetyStop(f"The laser's {SWITCHES[name]} was turned off.")
            if self._limit and abs((held := self._number("ilmax")) - self._limit) > RESOLUTION:
                raise SafetyStop(f"The laser's current limit was changed to {held:g} mA.")
            return True

    def clear_trip(self) -> None:
        self._ask("errclr")
        self._require_no_trip()

    def _needed(self) -> list[str]:
        return [name for name, key in NEEDS.items() if getattr(self.settings, key)]

    def _require_no_trip(self) -> None:
        """The link's own error bits are left set too: clearing them could erase a fresh trip."""
        with self.exchange("err"):
            errors = int(self._ask("err"), 16)
        if causes := [cause for bit, cause in PROTECTIONS.items() if errors & bit]:
            raise SafetyStop(
                f"The laser controller at {self.address} says that {' and '.join(causes)}. "
                f"Put that right, then {Remedy.CLEAR_TRIP}."
            )

    def _set(self, name: str, milliamps: float) -> None:
        self._ask(f"{name} {milliamps:.3f}")
        if abs((held := self._number(name)) - milliamps) > RESOLUTION:
            raise Fault(
                f"The laser controller at {self.address} holds {name} at {held:g} mA, "
                f"not {milliamps:g} mA."
            )

    def _number(self, name: str) -> float:
        with self.exchange(name):
            return float(self._ask(name))

    def _ask(self, command: str) -> str:
        """A reply is the echo, a value and the prompt. One with another echo is a late one."""
        with self.exchange(command):
            self.port.reset_input_buffer()
            self.send(f"{command}\r\n".encode())
            deadline = time.monotonic() + self.timeout
            while time.monotonic() < deadline:
                reply = self.heard(self.port.read_until(PROMPT))
                text = reply.removesuffix(PROMPT).decode("latin-1").replace("\0", "")
                lines = [line.strip() for line in text.strip().splitlines()]
                if reply.endswith(PROMPT) and command in lines:
                    return lines[-1]
            raise TimeoutError("no reply in time")
