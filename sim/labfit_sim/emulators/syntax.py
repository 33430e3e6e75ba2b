"""SCPI as text: messages, headers in short and long form, and arguments."""

import math
import re
from collections.abc import Iterator
from functools import cache
from io import BufferedIOBase

from labfit_sim.emulators.rack import Message

MAX_LINE, MAX_BLOCK = 1_000_000, 600_000_000
QUOTED = r"\"[^\"]*\"|'[^']*'"
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
ERRORS = {
    -104: "Data type error",
    -108: "Parameter not allowed",
    -109: "Missing parameter",
    -113: "Undefined header",
    -114: "Header suffix out of range",
    -161: "Invalid block data",
    -211: "Trigger ignored",
    -213: "Init ignored",
    -221: "Settings conflict",
    -222: "Data out of range",
    -224: "Illegal parameter value",
    -225: "Out of memory",
    -230: "Data corrupt or stale",
    -350: "Queue overflow",
    785: "Specified arb waveform does not exist",
    786: "Specified arb waveform already exists",
}

Argument = str | bytes


class Refused(Exception):
    """A command was not carried out. `code` goes into the error queue."""

    def __init__(self, code: int) -> None:
        self.code = code


def read_message(stream: BufferedIOBase) -> Message | None:
    """Read to the first line feed that is not inside a definite-length block."""
    text, blocks, size = b"", list[bytes](), 0
    line = stream.readline(MAX_LINE)
    while head := re.match(rb"(?:\"[^\"]*\"|[^\"#])*#([1-9])", line):
        first = head.end() + int(head[1])
        count = line[head.end() : first]
        if not count.isdigit() or int(count) > MAX_BLOCK:
            break
        last = first + int(count)
        data = line[first:last] + stream.read(max(0, last - len(line)))
        text, size = text + line[: head.end() - 2] + b"\0", size + last
        blocks.append(data)
        line = line[last:]
        if not line.endswith(b"\n"):
            line += stream.readline(MAX_LINE)
    if not line.endswith(b"\n"):
        return None
    return Message((text + line).decode("latin-1").strip(), size + len(line), blocks)


def commands(message: Message) -> Iterator[tuple[str, list[Argument]]]:
    """Each full header, in capitals. After `;`, one without `:` goes on from the last's path."""
    path, blocks = "", iter(message.blocks)
    for unit in _split(message.text, ";"):
        header, *rest = unit.split(maxsplit=1)
        if not header.startswith("*"):
            header = header[1:] if header.startswith(":") else path + header
            path = header[: header.rfind(":") + 1]
        parts = _split("".join(rest), ",")
        yield header.upper(), [next(blocks, b"") if part == "\0" else part for part in parts]


def _split(text: str, separator: str) -> list[str]:
    parts = re.findall(rf"(?:{QUOTED}|[^{separator}])+", text)
    return [part.strip() for part in parts if part.strip()]


@cache
def pattern(spelling: str, loose: bool = False) -> re.Pattern[str]:
    """Match a manual's `[SOURce#:]VOLTage`, where # is a channel.

    SCPI allows the short and the long form only; `loose` allows all lengths between.
    """

    def rest_of_word(match: re.Match[str]) -> str:
        letters = match[0].upper()
        if loose:
            return "".join(f"(?:{letter}" for letter in letters) + ")?" * len(letters)
        return f"(?:{letters})?"

    text = spelling.replace("*", r"\*").replace("[", "(?:").replace("]", ")?")
    return re.compile(re.sub("[a-z]+", rest_of_word, text).replace("#", r"(\d{0,3})"))


def short(spelling: str) -> str:
    return re.sub("[a-z]", "", spelling)


def word(argument: Argument, options: str, loose: bool = False) -> str:
    """The short form of whichever of "NORMal|STEP" the argument is."""
    for option in options.split("|"):
        if pattern(option, loose).fullmatch(text(argument).upper()):
            return short(option)
    raise Refused(-224)


def text(argument: Argument) -> str:
    if not isinstance(argument, str):
        raise Refused(-104)
    return argument[1:-1] if re.fullmatch(QUOTED, argument) else argument


def real(argument: Argument) -> float:
    if not NUMBER.fullmatch(text(argument)) or not math.isfinite(value := float(text(argument))):
        raise Refused(-104)
    return value


def block(data: bytes, digits: int) -> bytes:
    """A definite-length block whose count has at least this many digits."""
    count = b"%0*d" % (digits, len(data))
    return b"#%d%b%b" % (len(count), count, data)
