"""The Koheron CTL200 laser controller. Its cooler's settings are never touched."""

import time

from labfit.rig.errors import Fault, RigError
from labfit_drivers.serial_port import SerialSource

PROMPT = b">>"
PROTECTIONS = {
    1 << 2: "the laser is too cold",
    1 << 3: "the laser is too hot",
    1 << 6: "its interlock is open",
    1 << 7: "its interlock tripped",
}
RESOLUTION = 0.05  # mA


class Ctl200(SerialSource):
    role = "laser"
    baud, off_command = 115200, b"\r\nlason 0\r\n"
    _fresh = True

    def identify(self) -> str:
        return f"Koheron,CTL200,{self._ask('serial')}"

    def is_on(self) -> bool:
        return self._number("lason") != 0

    def turn_off(self) -> None:
        self._ask("lason 0")

    def current(self) -> float:
        return self._number("ilaser") / 1000

    def set_limit(self, amps: float) -> None:
        self._set("ilmax", amps * 1000)

    def set_current(self, amps: float) -> None:
        with self.lock:
            if self._fresh:  # starting anew is the operator's answer to an earlier trip
                self._ask("errclr")
                self._fresh = False
            self._require_no_trip()
            self._set("ilaser", amps * 1000)
            if not self.is_on():
                self._ask("lason 1")
                self._require_no_trip()
                if not self.is_on():
                    raise Fault(f"The laser at {self.address} did not turn on.")

    def _require_no_trip(self) -> None:
        """A protection that turned the laser off is no fault to be retried."""
        with self.exchange("err"):
            errors = int(self._ask("err"), 16)
        if causes := [cause for bit, cause in PROTECTIONS.items() if errors & bit]:
            raise RigError(
                f"The laser controller at {self.address} says that {' and '.join(causes)}. "
                "Put that right, then start again."
            )
        if errors:  # of the link alone, and every setting is read back
            self._ask("errclr")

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
