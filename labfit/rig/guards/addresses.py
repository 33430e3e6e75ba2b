"""Where a rig file says that its sources are, even if it has mistakes in it."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from labfit.errors import LabFitError, SettingError
from labfit.rig.script.instruments import locate
from labfit.rig.settings import BiasSettings, Connection, LaserSettings, RigSettings, ScriptSettings
from labfit.settings import MAX_FILE_BYTES, flat

SOURCES: dict[str, type[Connection]] = {
    "laser": LaserSettings,
    "generators": Connection,
    "bias": BiasSettings,
}
OTHERS = ("scope", "loop", "channels", "script")


def sources(rig: RigSettings | Path) -> tuple[dict[str, Connection], dict[str, str]]:
    """The sources by label, and why the tables that may hold others could not be used."""
    if isinstance(rig, RigSettings):
        return _stated(rig, None), {}
    try:
        return _stated(RigSettings.read(rig), rig), {}
    except LabFitError:
        with rig.open(encoding="utf-8-sig", errors="replace") as file:
            # Without its NULs, UTF-16 has the same addresses.
            salvaged = _salvage(re.sub("[\0\ufffd]", "", file.read(MAX_FILE_BYTES)), rig)
        if not any(salvaged):
            raise
        return salvaged


def _stated(rig: RigSettings, path: Path | None) -> dict[str, Connection]:
    found = {label: one for label, one in rig.connections.items() if label != "scope"}
    return found | (locate(rig.script, path, {}) if rig.script else {})


def _salvage(text: str, path: Path) -> tuple[dict[str, Connection], dict[str, str]]:
    found: dict[str, Connection] = {}
    lost: dict[str, str] = {}
    for title, table in _tables(text):
        first, _, name = title.partition(".")
        role, key = _nearest(first, [*SOURCES, *OTHERS]), _nearest("address", table)
        label = f"generator {name}".strip() if role == "generators" else role or title
        while label in found or label in lost:
            label += " (again)"
        if role == "script" and (file := table.get(_nearest("file", table) or "")):
            found |= locate(ScriptSettings.model_construct(file=file), path, {})
        elif role == "script":
            lost[label] = "Its table has no file."
        elif role in SOURCES and key and table[key]:
            found[label] = _connection(SOURCES[role], table, table[key])
        elif role in SOURCES and (table or name or role != "generators"):
            lost[label] = "Its table has no address."
        elif key and role != "scope":
            lost[f"instrument at {table[key]}"] = "No table's title says what it is."
    return found, lost


def _connection(kind: type[Connection], table: dict[str, str], address: str) -> Connection:
    """All of the table if it is sound, since a driver may read it. Or else the address alone."""
    with suppress(SettingError):
        return kind.parse(table)
    kept: dict[str, Any] = {"address": address, "driver": table.get("driver")}
    return kind.model_construct(**kept)


def _tables(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Line by line, so that a line that is not TOML spoils no other."""
    title, tables = "", dict[str, dict[str, str]]()
    for line in text.splitlines():
        if header := re.match(r"\s*(?:\[+([^]#]*)|([\w.]+)\]\s*(#|$))", line):
            yield from tables.items()
            title = re.sub(r"[\s\"']", "", header[1] or header[2] or "")
            tables = {title: {}}
            continue
        for dotted, value in _values(line).items():
            place, _, key = f"{title}.{dotted}".strip(".").rpartition(".")
            if key == "address" and key in tables.get(place, {}):  # a title has gone missing
                yield from tables.items()
                title, place, tables = "", "", {}
            tables.setdefault(place, {})[key.lower()] = value
    yield from tables.items()


def _values(line: str) -> dict[str, str]:
    try:
        return flat(tomllib.loads(line))
    except (tomllib.TOMLDecodeError, RecursionError):
        pair = re.match(r"\s*([\w.]+)[\s=:]+([^#]*)", line)
        return {pair[1]: pair[2].strip(" \t\"'“”‘’,;")} if pair else {}


def _nearest(word: str, words: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(words), 1, 0.7)), None)
