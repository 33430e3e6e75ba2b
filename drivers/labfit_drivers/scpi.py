"""What all SCPI instruments share: identity, settings that are read back, errors and polling."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from labfit.rig.errors import Fault, RigError, WrongInstrument
from labfit.rig.settings import Connection
from labfit_drivers.visa import Link

ERROR_QUEUE = 32  # no supported instrument holds more


@dataclass(frozen=True)
class Near:
    """A value that the instrument may round by up to `within`."""

    value: float
    within: float


Value = str | bool | float | Near


def spell(value: Value) -> str:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    if isinstance(value, Near):
        return spell(value.value)
    return value if isinstance(value, str) else f"{value:.12g}"


def agrees(reply: str, value: Value) -> bool:
    reply = reply.strip('" ').upper()
    if isinstance(value, bool):
        return reply.lstrip("+") in (("1", "ON") if value else ("0", "OFF"))
    if isinstance(value, str):  # an instrument may answer with the long or the short form
        word = value.strip('"').upper()
        return bool(reply) and (reply.startswith(word) or word.startswith(reply))
    near = value if isinstance(value, Near) else Near(value, 1e-9 * abs(value))
    try:
        return abs(float(reply) - near.value) <= near.within
    except ValueError:
        return False


class Scpi:
    role: ClassVar[str]
    models: ClassVar[str]  # a pattern for the reply to *IDN?
    joins_commands: ClassVar[bool] = True  # whether one message may hold several

    def __init__(self, connection: Connection) -> None:
        self.connection, self.link = connection, Link(connection)
        self.identity = self.link.open()
        fields = [field.strip() for field in self.identity.split(",")]
        self.model = fields[1]
        self.forget()
        if not (connection.driver or re.match(self.models, ",".join(fields), re.IGNORECASE)):
            self.close()
            raise WrongInstrument(f"{self.link.address} is {self.identity}.")

    def forget(self) -> None:
        """Drop whatever is assumed about the instrument's state."""

    def reconnect(self) -> None:
        self.forget()
        self.open(self.link)

    def open(self, link: Link) -> None:
        if (identity := link.open()) != self.identity:
            link.close()
            raise RigError(
                f"{link.address} is now {identity}. Give each instrument a fixed address."
            )

    def close(self) -> None:
        self.link.close()

    def reset(self) -> None:
        self.send("*RST", "*CLS")
        self.finish()

    def finish(self) -> None:
        """Wait for overlapped commands."""
        self.link.ask("*OPC?", patience=4)

    def send(self, *commands: str) -> None:
        for message in self._messages(commands):
            self.link.write(message)

    def ask(self, *queries: str) -> list[str]:
        replies = [
            r for message in self._messages(queries) for r in self.link.ask(message).split(";")
        ]
        if len(replies) != len(queries):
            raise self.fault(f"answered {queries[0]} with {';'.join(replies)!a:.60}")
        return replies

    def numbers(self, *queries: str) -> list[float]:
        """The replies as numbers. One reply may hold several, between commas."""
        replies = ",".join(self.ask(*queries))
        try:
            return [float(field) for field in replies.split(",")]
        except ValueError:
            raise self.fault(f"answered {queries[0]} with {replies!a:.60}") from None

    def number(self, query: str) -> float:
        return self.numbers(query)[0]

    def apply(self, settings: Mapping[str, Value], also: Mapping[str, Value] = {}) -> None:
        """Send settings in order, and read them back together with those in `also`."""
        self.send(*(f"{header} {spell(value)}" for header, value in settings.items()))
        self.require_no_errors()
        if wrong := self.differences({**settings, **also}):
            raise self.fault(f"did not take its settings: {wrong}")

    def differences(self, settings: Mapping[str, Value]) -> str:
        replies = self.ask(*(f"{header}?" for header in settings))
        return "; ".join(
            f"{header} is {reply}, not {spell(value)}"
            for (header, value), reply in zip(settings.items(), replies, strict=True)
            if not agrees(reply, value)
        )

    def errors(self) -> list[str]:
        """Drain the error queue."""
        found: list[str] = []
        while len(found) < ERROR_QUEUE and not re.match(
            r"\+?0,", reply := self.link.ask("SYST:ERR?")
        ):
            found.append(reply)
        return found

    def require_no_errors(self) -> None:
        if errors := self.errors():
            raise self.fault(f"reports {'; '.join(errors[:3])}")

    def poll(self, done: Callable[[], bool], failure: str, extra: float = 0) -> None:
        start = time.monotonic()
        while not done():
            waited = time.monotonic() - start
            if waited > self.link.timeout + extra:
                raise self.fault(failure)
            time.sleep(min(0.001 + waited / 100, 0.02))

    def fault(self, what: str, kind: type[RigError] = Fault) -> RigError:
        return kind(f"The {self.model} at {self.link.address} {what}.")

    def _messages(self, commands: Sequence[str]) -> Sequence[str]:
        if not (self.joins_commands and commands):
            return commands
        return [";".join(c if c[0] in "*:" else f":{c}" for c in commands)]
