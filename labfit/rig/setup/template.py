"""The rig file that an operator starts from. Its comments are the settings' own descriptions."""

import json
from pathlib import Path

from labfit.files import check_new, new_file
from labfit.rig.script.starter import write_starter
from labfit.rig.settings import (
    BiasSettings,
    Channel,
    Connection,
    Feedback,
    LaserSettings,
    Nominal,
    RigSettings,
    ScopeSettings,
    ScriptSettings,
)
from labfit.settings import Settings

INTRODUCTION = """\
# A LabFit rig. Correct every value for your bench, then run `labfit rig check` on this file.
# Each channel's min and max are left for you to fill in, from the modulator's data sheet.
# LabFit refuses the rig until they are there."""
LOOPS = {
    "modulated": Nominal(),
    "fixed": Nominal(feedback="fixed", delays=(20e-6,)),
    "host": Nominal(feedback="host", delays=()),
}


def template(feedback: Feedback = "modulated", script: str | None = None) -> str:
    """With the name of a `script`, it has that in place of the generators and the oscilloscope."""
    names = ("J", "b", "M1", "M2", "M3") if feedback == "modulated" else ("J",)
    loop = LOOPS[feedback].model_dump(mode="json", exclude={"node_time"})
    tables = [
        INTRODUCTION,
        _table("", RigSettings, name="My bench", v_pi="2.5 V", detector_volts="1 V"),
        _table("loop", Nominal, **loop),
    ]
    if script:
        tables.append(_table("script", ScriptSettings, file=script, memory=65536, timeout="30 s"))
    else:
        tables += _instruments(generators=(len(names) + 1) // 2)
    tables.append("# Without a channel b, J carries J + b.")
    for index, name in enumerate(names):
        wiring = {"generator": f"awg{index // 2 + 1}", "output": index % 2 + 1, "load": "50 ohm"}
        values = {} if script else wiring | {"load_confirmed": False, "gain": 1.0}
        values |= {"rest": "0 V", "min": "-? V", "max": "? V"}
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


def write_template(
    path: Path, feedback: Feedback = "modulated", script: bool = False
) -> list[Path]:
    """Write the rig file and, if asked, a script beside it. Returns the files."""
    path = check_new(path, *[".toml"] * script)
    starter = check_new(path.with_suffix(".py")) if script else None
    with new_file(path) as draft:
        draft.write_text(template(feedback, starter.name if starter else None), encoding="utf-8")
    if starter:
        write_starter(starter)
    return [path, starter] if starter else [path]


def _instruments(generators: int) -> list[str]:
    return [
        "# The first generator leads: it triggers the others and the oscilloscope.",
        *(
            _table(f"generators.awg{n}", Connection, n == 1, address=f"TCPIP::192.0.2.{n}::INSTR")
            for n in range(1, generators + 1)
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
    ]


def _table(title: str, model: type[Settings], explain: bool = True, /, **values: object) -> str:
    lines = [f"[{title}]"] if title else []
    for key, value in values.items():
        line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        meaning = " ".join(str(model.model_fields[key].description).split())
        lines.append(f"{line:<28}  # {meaning}" if explain else line)
    return "\n".join(lines)
