"""A rig file in plain words, with the channels and instruments that its kind of loop has."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any, ClassVar

from pydantic.fields import FieldInfo

from labfit.app.forms.editors import Choice
from labfit.app.forms.form import Form
from labfit.errors import SettingError
from labfit.rig.plugins import drivers
from labfit.rig.settings import SCRIPT_WIRING, Nominal, RigSettings

LOOPS = {
    "modulated": "Modulated: a multiplier on each fibre",
    "fixed": "Fixed: fibres of constant gain",
    "host": "Host: no fibre, the computer closes the loop",
}


def blank_rig() -> dict[str, Any]:
    """The default wiring. Addresses and limits are left for the operator, who must know them."""
    channels = {name: _wiring(k) for k, name in enumerate(("J", "b", "M1", "M2", "M3"))}
    generators: dict[str, Any] = {f"awg{n}": {} for n in (1, 2, 3)}
    return {"loop": Nominal().as_written(), "generators": generators, "channels": channels}


def _wiring(index: int) -> dict[str, Any]:
    return {"generator": f"awg{index // 2 + 1}", "output": index % 2 + 1, "load": "50 ohm"}


class RigForm(Form[RigSettings]):
    TITLES: ClassVar = {
        "v_pi": "Half-wave voltage Vπ",
        "detector_volts": "Detector's swing",
        "retries": "Retries of a shot",
        "loop.feedback": "Kind of loop",
        "loop.delays": "Fibre delays",
        "loop.high_pass": "High-pass corner",
        "loop.node_time": "Length of a node",
        "scope.channel": "Detector's input",
        "scope.trigger": "Trigger's input",
        "scope.load": "Input impedance",
        "bias.min": "Lowest voltage",
        "bias.max": "Highest voltage",
        "bias.start": "Operating voltage",
        "bias.max_current": "Current limit",
        "bias.ramp": "Time to ramp",
        "laser.current": "Operating current",
        "laser.max_current": "Current limit",
        "laser.ramp": "Time to ramp",
        "channels.volts_per_weight": "Volts for M = 1",
        "script?": "A script of mine drives the generator and the oscilloscope",
        "script.file": "Python file",
        "script.memory": "Most samples in a shot",
        "script.timeout": "Longest wait for it",
    }

    def __init__(self) -> None:
        super().__init__(RigSettings, hidden=("format", "simulated"))
        self._arms: int | None = None  # how many M channels the loop needed at the last look
        self._aside: dict[tuple[str, str], dict[str, Any]] = {}  # rows that may come back

    def load(self, values: dict[str, Any]) -> None:
        self._arms, self._aside = None, {}
        super().load(values)

    def editor(self, key: str, field: FieldInfo) -> Any:
        if key.endswith(".driver"):
            made = Choice(field, self._changed)
            made.offer(_drivers(key))
            return made
        if key == "loop.feedback":
            return Choice(field, self._changed, LOOPS)
        return super().editor(key, field)

    def unused_cells(self, key: str, row: dict[str, Any]) -> Collection[str]:
        if key != "channels":
            return ()
        absent = [] if _is_arm(row) else ["volts_per_weight"]
        return absent + [*SCRIPT_WIRING] * self._scripted()

    def arrange(self) -> None:
        kind = self.value("loop.feedback")
        arms = len(self.value("loop.delays")) * (kind == "modulated")
        if self._arms not in (None, arms):
            self._fit_channels(arms)
        self._arms = arms
        self.show_only(
            ["generators", "scope"] * self._scripted(), ["loop.delays"] * (kind == "host")
        )

    def parse(self, values: dict[str, Any]) -> RigSettings:
        if values["loop"]["feedback"] == "host":
            values["loop"]["delays"] = []
        for channel in values["channels"].values():
            for name in SCRIPT_WIRING * self._scripted():
                channel.pop(name, None)
        unknown = {
            key: f"there is no such driver; choose one of {', '.join(_drivers(key))}."
            for key, editor in self.editors().items()
            if key.endswith(".driver") and editor.get() and key.split(".")[0] in values
            if editor.get() not in _drivers(key)
        }
        if unknown:
            raise SettingError(unknown)
        return super().parse(values)

    def _scripted(self) -> bool:
        return self.value("script") is not None

    def _fit_channels(self, arms: int) -> None:
        """An M channel for each weighted delay, and the generators that the channels use."""
        grids = {key: self.entries[key].editor for key in ("channels", "generators")}
        typed = {key: grid.typed() for key, grid in grids.items()}
        self._aside |= {(key, row.get("name")): row for key in typed for row in typed[key]}
        rows = [row for row in typed["channels"] if not _is_arm(row)]
        for name in (f"M{d + 1}" for d in range(arms)):
            rows.append(self._aside.get(("channels", name), {"name": name} | _wiring(len(rows))))
        grids["channels"].show_rows(rows)
        used = [row["generator"] for row in rows if "generator" in row]
        names = [row["name"] for row in typed["generators"] if row.get("name") in used] + used
        grids["generators"].show_rows(
            [self._aside.get(("generators", n), {"name": n}) for n in dict.fromkeys(names)]
        )


def _is_arm(row: dict[str, Any]) -> bool:
    return bool(re.fullmatch(r"M\d+", row.get("name", "")))


@cache
def _drivers(key: str) -> list[str]:
    return sorted(drivers(key.split(".")[0].replace("generators", "generator")))
