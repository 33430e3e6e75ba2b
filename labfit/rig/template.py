"""The rig file that an operator starts from. Its comments are the settings' own descriptions."""

import json
from pathlib import Path

from labfit.files import new_file
from labfit.rig.settings import (
    BiasSettings,
    Channel,
    Connection,
    LaserSettings,
    Nominal,
    RigSettings,
    ScopeSettings,
)
from labfit.settings import Settings

INTRODUCTION = """\
# A LabFit rig. Correct every value for your bench, then run `labfit rig check` on this file.
# Each channel's min and max are left for you to fill in, from the modulator's data sheet.
# LabFit refuses the rig until they are there."""


def template() -> str:
    tables = [
        INTRODUCTION,
        _table("", RigSettings, name="My bench", v_pi="2.5 V", detector_volts="1 V"),
        _table("loop", Nominal, **Nominal().model_dump(mode="json", exclude={"node_time"})),
        "# The first generator leads: it triggers the others and the oscilloscope.",
        *(
            _table(f"generators.awg{n}", Connection, n == 1, address=f"TCPIP::192.0.2.{n}::INSTR")
            for n in (1, 2, 3)
        ),
        _table(
            "scope",
            ScopeSettings,
            address="TCPIP::192.0.2.10::INSTR",
            channel=1,
            trigger=2,
            trigger_level="500 mV",
            load="1 Mohm",
        ),
        "# Without a channel b, J carries J + b.",
    ]
    for index, name in enumerate(("J", "b", "M1", "M2", "M3")):
        values = {"generator": f"awg{index // 2 + 1}", "output": index % 2 + 1, "load": "50 ohm"}
        values |= {"gain": 1.0, "rest": "0 V", "min": "-? V", "max": "? V"}
        if name.startswith("M"):
            values["volts_per_weight"] = "1 V"
        table = _table(f"channels.{name}", Channel, name in ("J", "M1"), **values)
        tables.append(table.replace("\nmin", "\n# min").replace("\nmax", "\n# max"))
    optional = [
        _table("bias", BiasSettings, address="COM3", min="0 V", max="? V", start="? V"),
        _table("laser", LaserSettings, address="COM4", current="? mA", max_current="? mA"),
    ]
    tables.append("# Leave these two out if you set the bias or the laser by hand.")
    tables += ["# " + table.replace("\n", "\n# ") for table in optional]
    return "\n\n".join(tables) + "\n"


def write_template(path: Path) -> None:
    with new_file(path) as draft:
        draft.write_text(template(), encoding="utf-8")


def _table(title: str, model: type[Settings], explain: bool = True, /, **values: object) -> str:
    lines = [f"[{title}]"] if title else []
    for key, value in values.items():
        line = f"{key} = {json.dumps(value)}"
        meaning = " ".join(str(model.model_fields[key].description).split())
        lines.append(f"{line:<28}  # {meaning}" if explain else line)
    return "\n".join(lines)
