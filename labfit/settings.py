"""Settings: declared once as pydantic fields with units, and kept in TOML files."""

import difflib
import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import tomlkit
from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, core_schema
from quantiphy import Quantity

from labfit.errors import LabFitError, SettingError

MAX_FILE_BYTES = 1_000_000
SPELLINGS = {
    "Hz": ("Hz", "hz", "HZ"),
    "S/s": ("S/s", "Sa/s", "SPS", "Hz"),
    "ohm": ("ohm", "ohms", "Ohm", "Ohms", "Ω", "Ω"),
    "V": ("V", "v"),
}
# Prefixes that no bench means, but that a slip of letter case gives: "40 mhz" is not 40 MHz.
SLIPS = re.compile(r"[\d.]\s*(m(hz|S/s|Sa/s|SPS|[oO]hms?|[\u03a9\u2126])|M[VvAs])\s*$")
BACKSLASHES = "write a Windows path in single quotes, such as 'C:\\data\\table.csv'"
# What is probably wrong with a line that is not TOML.
TOML_HINTS = {
    r'"[^"]*\\': BACKSLASHES,
    "[“”„‘’]": 'use straight quotes, such as "200 ns"',
    "[\u00a0\u202f]": "the line has a no-break space; type its spaces again",
    r"=\s*[+-]?\d+,\d": "write numbers with a decimal point, and no commas",
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"=[\s\[]*([^\s\[\"'\d+-]|[\d.+-]+ ?[^\W\d])": 'put text and units in quotes, such as "200 ns"',
}


def si(value: float, unit: str, digits: int = 4) -> str:
    """`si(2e-7, "s")` is "200 ns"."""
    return str(Quantity(value, unit).render(prec=digits - 1, form="si")).replace(" u", " µ")


def with_error(value: float, error: float, unit: str) -> tuple[str, str]:
    """A value and its uncertainty with one prefix, both to the uncertainty's second digit."""
    if not 0 < error < math.inf:
        return si(value, unit, 5), si(error, unit, 2)
    larger = max(abs(value), error)
    scale = 1000.0 ** math.floor(math.log(larger, 1000) + 1e-9) if unit in ("s", "V", "Hz") else 1
    name, places = si(scale, unit)[1:], 1 - math.floor(math.log10(error / scale))
    value, error = (round(each / scale, places) + 0.0 for each in (value, error))
    return f"{value:.{max(places, 0)}f}{name}", f"{error:.{max(places, 0)}f}{name}"


@dataclass(frozen=True)
class Unit:
    """Marks a float that users write with a unit, such as "200 ns". It is held in SI."""

    symbol: str
    example: str

    def parse(self, value: object, info: ValidationInfo) -> object:
        # Only code may give a bare number: a user's `200` could be seconds or nanoseconds.
        if isinstance(value, int | float) and (info.context is None or value == 0):
            return value
        return self.read(value)

    def read(self, value: object) -> float:
        text = value if isinstance(value, str) else ""
        if "," in text:
            raise ValueError(f"{value!r} has a comma; write it with a decimal point, and no commas")
        if slip := SLIPS.search(text):
            raise ValueError(
                f"{value!r} has the prefix {slip[1][0]}, but m is milli and M is mega; "
                f'write it as in "{self.example}"'
            )
        with suppress(ValueError):
            if not re.search("[=:#]|--|//", text):  # quantiphy would drop these as remarks
                if self.symbol == "s" and (long := re.fullmatch(r"\s*([\d.]+)\s*(min|h)\s*", text)):
                    return float(long[1]) * {"min": 60, "h": 3600}[long[2]]
                quantity = Quantity(text)
                if quantity.units in SPELLINGS.get(self.symbol, (self.symbol,)):
                    return float(quantity)
        raise ValueError(f'{value!r} needs a value in {self.symbol}, such as "{self.example}"')

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.with_info_before_validator_function(
            self.parse,
            handler(source),
            serialization=core_schema.plain_serializer_function_ser_schema(
                # Files stay ASCII, which any editor and keyboard manages.
                lambda value: si(value, self.symbol, digits=13).replace("µ", "u"),
                when_used="json",
            ),
        )


Seconds = Annotated[float, Unit("s", "200 ns")]
Hertz = Annotated[float, Unit("Hz", "50 kHz")]
SampleRate = Annotated[float, Unit("S/s", "40 MS/s")]
Volts = Annotated[float, Unit("V", "1.5 V")]
Amps = Annotated[float, Unit("A", "80 mA")]
Ohms = Annotated[float, Unit("ohm", "50 ohm")]


class Settings(BaseModel):
    """A table of a TOML file. A field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: object) -> object:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, 1)
                hint = f"use {close[0]!r}" if close else f"use {', '.join(cls.model_fields)}"
                raise ValueError(f"{key!r} is not a setting; {hint}")
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Validate what a user wrote, or raise a SettingError that names each setting."""
        try:
            return cls.model_validate(values, context="user")
        except ValidationError as error:
            problems: dict[str, str] = {}
            for key, text in map(_problem, error.errors()):
                problems[key] = f"{problems[key]} Or it {text}" if key in problems else text
            raise SettingError(problems, source) from None

    @classmethod
    def from_toml(cls, text: str, source: str = "") -> Self:
        try:
            return cls.parse(tomllib.loads(text), source)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            line = text.split("\n")[int(place[1]) - 1 if place else -1][:1000]
            hint = next((f"; {h}" for sign, h in TOML_HINTS.items() if re.search(sign, line)), "")
            raise LabFitError(f"{source or 'The text'} is not valid TOML: {error}{hint}.") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise LabFitError(f"{path} is over 1 MB, too large for a settings file.")
            return cls.from_toml(path.read_text(encoding="utf-8-sig"), str(path))
        except UnicodeDecodeError:
            raise LabFitError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
        except OSError as error:
            raise LabFitError(f"Cannot read {path}: {error.strerror}.") from None

    def as_written(self) -> dict[str, Any]:
        """The values as a user would write them, with units."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        return tomlkit.dumps(self.as_written())

    def changed(self, changes: Mapping[str, object]) -> Self:
        """A copy with dotted keys replaced, as in `{"network.nodes": 50}`."""
        values = self.as_written()
        for key, value in changes.items():
            *tables, last = key.split(".")
            place: Any = values
            try:
                for name in tables:
                    is_list = isinstance(place, list)
                    place = place[int(name)] if is_list else place.setdefault(name, {})
                place[int(last) if isinstance(place, list) else last] = _plain(value)
            except (ValueError, IndexError, TypeError, AttributeError):
                raise SettingError({key: "there is no such setting."}) from None
        return self.parse(values)


def refuse_unused(kind: str, given: Iterable[str], only_for: Mapping[str, Sequence[str]]) -> None:
    """Refuse a setting that this kind would ignore, so that nobody believes it had an effect."""
    for key in given:
        if kind not in only_for[key]:
            raise ValueError(f"{key} is for {', '.join(only_for[key])}; leave it out for {kind}")


def readable(value: object) -> str:
    """A value of a settings file as people write it: 1.5708, and 6.3 µs."""
    if isinstance(value, float):
        return f"{value:.6g}" if len(str(value)) > 12 else str(value).removesuffix(".0")
    if found := re.fullmatch(r"(-?\d+\.?\d*) (\w?(s|V|A|Hz))", str(value)):
        return f"{readable(float(found[1]))} {found[2].replace('u', 'µ')}"
    return str(value)


def flat(table: Mapping[Any, Any], prefix: str = "") -> dict[str, str]:
    """Nested tables as dotted keys, with each value as text for people to read."""
    texts: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            texts |= flat(value, f"{prefix}{key}.")
        else:
            items = value if isinstance(value, list) else [value]
            texts[f"{prefix}{key}"] = ", ".join(map(readable, items))
    return texts


def parse_value(text: str) -> object:
    """A value typed on a command line: TOML if it is that, or else text such as `200 ns`."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):  # a shell ate the quotes
            return [parse_value(item.strip()) for item in text[1:-1].split(",")]
        return text


def as_typed(value: object) -> str:
    """The inverse of `parse_value`."""
    array = tomlkit.array()
    array.append(_plain(value))  # inside an array, tables are written on one line
    return array.as_string()[1:-1]


def _plain(value: Any) -> Any:
    """With Python's numbers and lists in the place of NumPy's."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """`["network.nodes=50"]` as changes for `Settings.changed`."""
    return {key: parse_value(text) for key, text in map(_split, assignments)}


def parse_choices(assignments: Iterable[str]) -> dict[str, list[object]]:
    """`["seed=0,1"]` as a list of values for each key. A comma inside brackets stays."""
    choices: dict[str, list[object]] = {}
    for key, text in map(_split, assignments):
        values = re.split(r",(?![^\[]*\])", text)
        choices.setdefault(key, []).extend(parse_value(value.strip()) for value in values)
    return choices


def _split(assignment: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise LabFitError(f"{assignment!r} has no value. Write it as KEY=VALUE.")
    return key.strip(), text.strip()


def _problem(error: ErrorDetails) -> tuple[str, str]:
    if error["type"] == "value_error":
        text = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        text = "this setting is missing; add it"
    else:
        rule = error["msg"].replace("Input should", "must")
        rule = rule.replace("greater than or equal to", "at least")
        text = f"{rule.replace('less than or equal to', 'at most')}, not {error['input']!r}"
    # A setting that takes several types is also located by the type that was tried.
    keys = [str(key) for key in error["loc"] if not re.search(r"\[|^constrained-", str(key))]
    return ".".join(keys), f"{text}."
