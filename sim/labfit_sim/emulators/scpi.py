"""An SCPI instrument. A subclass declares its settings and marks its other commands.

rate = each(number("[SOURce#:]RATE", 40e3, 1, 1e9))    # self.rate[channel], and its query

@command("INITiate")
def start(self, channel): ...
"""

import inspect
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from io import BufferedIOBase
from typing import Any, ClassVar, TypeVar, cast

from labfit_sim.emulators import syntax
from labfit_sim.emulators.rack import Emulator, Message
from labfit_sim.emulators.syntax import Argument, Refused

T = TypeVar("T")
QUEUE_LENGTH = 20


@dataclass(frozen=True)
class Setting:
    """Its type is that of its default. Spellings are separated by spaces."""

    spellings: str
    default: bool | int | float | str
    low: float = -math.inf
    high: float = math.inf
    options: str = ""
    each: bool = False


def number(spellings: str, default: float, low: float = -math.inf, high: float = math.inf) -> float:
    return cast(float, Setting(spellings, float(default), low, high))


def count(spellings: str, default: int, low: int, high: int) -> int:
    return cast(int, Setting(spellings, default, low, high))


def switch(spellings: str, default: bool = False) -> bool:
    return cast(bool, Setting(spellings, default))


def choice(spellings: str, options: str) -> str:
    """One of "NORMal|STEP", held in its short form. The first is the default."""
    return cast(str, Setting(spellings, syntax.short(options.split("|")[0]), options=options))


def each(setting: T) -> dict[int, T]:
    return cast(dict[int, T], replace(cast(Setting, setting), each=True))


def command(spellings: str) -> Callable[[T], T]:
    """Mark a method `(self, channel, *arguments)`. It wins over a setting of the same header."""

    def mark(method: T) -> T:
        vars(method)["spellings"] = spellings
        return method

    return mark


@cache
def _declared(kind: type) -> dict[str, Any]:
    """Commands first, and within those a subclass's before its parent's."""
    members = {name: inspect.getattr_static(kind, name) for c in kind.mro() for name in vars(c)}
    marked = [(name, member) for name, member in members.items() if hasattr(member, "spellings")]
    return dict(sorted(marked, key=lambda item: isinstance(item[1], Setting)))


@cache
def _find(kind: type["Scpi"], header: str) -> tuple[str, str, int]:
    """The attribute that a header names, the spelling that matched, and the channel."""
    for name, member in _declared(kind).items():
        for spelling in member.spellings.split():
            if isinstance(member, Setting) or spelling.endswith("?") == header.endswith("?"):
                pattern = syntax.pattern(spelling.removesuffix("?"), kind.loose)
                if match := pattern.fullmatch(header.removesuffix("?")):
                    channel = int("".join(match.groups("")) or 1)
                    if not 1 <= channel <= kind.channels:
                        raise Refused(-114)
                    return name, spelling, channel
    raise Refused(-113)


class Scpi(Emulator):
    identity: ClassVar[str]  # with a place for the serial number
    channels: ClassVar[int]
    keeps_replies = False
    loose: ClassVar[bool] = False
    complains: ClassVar[bool] = True  # of a value that it clamps
    plus: ClassVar[str] = ""  # the sign before a positive number
    digits: ClassVar[int] = 10

    def power_on(self) -> None:
        self.errors: list[int] = []
        self.events, self.awaited = 128, False
        self.reset()

    @command("*RST")
    def _reset(self, _: int) -> None:
        self.reset()

    def reset(self) -> None:
        for name, member in _declared(type(self)).items():
            if isinstance(member, Setting):
                every = dict.fromkeys(range(1, self.channels + 1), member.default)
                setattr(self, name, every if member.each else member.default)

    def limits(self, name: str, channel: int) -> tuple[float, float]:
        """The present bounds of a numeric setting."""
        setting: Setting = _declared(type(self))[name]
        return setting.low, setting.high

    def accept(self, name: str, channel: int, value: Any) -> Any:
        """Act on a setting that is about to change, and return the value to keep."""
        return value

    def finish(self) -> float:
        """When the operations that `*OPC?` waits for will be complete."""
        return 0

    def read(self, stream: BufferedIOBase) -> Message | None:
        return syntax.read_message(stream)

    def answer(self, message: Message) -> bytes:
        replies = []
        for header, arguments in syntax.commands(message):
            try:
                name, spelling, channel = _find(type(self), header)
                self.spelling = spelling  # for a method that serves several headers
                reply = self._execute(name, channel, header.endswith("?"), arguments)
            except Refused as refusal:
                self.complain(refusal.code)
                continue
            if reply is not None:
                data = reply if isinstance(reply, bytes) else self.show(reply).encode("latin-1")
                replies.append(self.label(spelling, channel) + data)
        self.rack.lock.notify_all()
        return b";".join(replies) + b"\n" if replies else b""

    def _execute(self, name: str, channel: int, query: bool, arguments: list[Argument]) -> Any:
        member = _declared(type(self))[name]
        if not isinstance(member, Setting):
            try:
                inspect.signature(member).bind(self, channel, *arguments)
            except TypeError:
                too_many = len(arguments) > member.__code__.co_argcount - 2
                raise Refused(-108 if too_many else -109) from None
            return member(self, channel, *arguments)
        if len(arguments) > 1 or not (query or arguments):
            raise Refused(-108 if arguments else -109)
        if not query:
            return self.set(name, channel, arguments[0])
        if arguments:
            syntax.word(arguments[0], "MINimum|MAXimum")
            return self._parse(name, channel, arguments[0])
        value = getattr(self, name)[channel] if member.each else getattr(self, name)
        return self.spell(value, member.options) if member.options else value

    def set(self, name: str, channel: int, argument: Argument) -> None:
        value = self.accept(name, channel, self._parse(name, channel, argument))
        if _declared(type(self))[name].each:
            getattr(self, name)[channel] = value
        else:
            setattr(self, name, value)

    def _parse(self, name: str, channel: int, argument: Argument) -> bool | float | str:
        setting: Setting = _declared(type(self))[name]
        if isinstance(setting.default, str):
            return syntax.word(argument, setting.options, self.loose)
        if isinstance(setting.default, bool):
            return syntax.word(argument, "ON|1|OFF|0") in ("ON", "1")
        low, high = self.limits(name, channel)
        if syntax.text(argument).isalpha():
            named = {"MIN": low, "MAX": high, "DEF": setting.default}
            value = named[syntax.word(argument, "MINimum|MAXimum|DEFault")]
            if not math.isfinite(value):
                raise Refused(-224)
        else:
            value = syntax.real(argument)
        kept = min(max(value, low), high)
        if self.complains and not math.isclose(kept, value, rel_tol=1e-9):
            self.complain(-222)
        return round(kept) if isinstance(setting.default, int) else float(kept)

    def show(self, value: object) -> str:
        if isinstance(value, bool):
            return str(int(value))
        if isinstance(value, int):
            return f"{value:{self.plus}d}"
        return f"{value:{self.plus}.{self.digits}E}" if isinstance(value, float) else str(value)

    def spell(self, value: str, options: str) -> str:
        """How a reply gives one of the options."""
        return value

    def label(self, spelling: str, channel: int) -> bytes:
        """What goes before a reply."""
        return b""

    def complain(self, code: int) -> None:
        self.events |= 8 if code > 0 else 32 if code > -200 else 16
        self.errors.append(code)
        if len(self.errors) > QUEUE_LENGTH:
            self.errors[QUEUE_LENGTH - 1 :] = [-350]

    @command("SYSTem:ERRor[:NEXT]?")
    def next_error(self, _: int) -> str:
        code = self.errors.pop(0) if self.errors else 0
        return f'{self.show(code)},"{syntax.ERRORS.get(code, "No error")}"'

    @command("*IDN?")
    def _identify(self, _: int) -> str:
        return self.identity.format(self.serial)

    @command("*CLS")
    def clear(self, _: int) -> None:
        self.errors, self.events = [], 0

    @command("*ESR?")
    def read_events(self, _: int) -> int:
        if self.awaited and time.monotonic() >= self.finish():
            self.events, self.awaited = self.events | 1, False
        events, self.events = self.events, 0
        return events

    @command("*STB?")
    def _status(self, _: int) -> int:
        return 4 * bool(self.errors) + 32 * bool(self.events & self.event_mask)

    @command("*WAI")
    def _wait(self, _: int) -> None:
        self.rack.wait(self.finish)

    @command("*OPC")
    def _await(self, _: int) -> None:
        self.awaited = True

    @command("*OPC?")
    def _complete(self, _: int) -> str:
        self.rack.wait(self.finish)
        return "1"

    @command("*OPT? *TST?")
    def _nothing_to_report(self, _: int) -> str:
        return "0"

    event_mask = count("*ESE", 0, 0, 255)
    service_mask = count("*SRE", 0, 0, 255)
