"""Rig files as they were last read, and which of them the operator has agreed to drive."""

from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from labfit.errors import LabFitError
from labfit.rig.names import RigName
from labfit.rig.settings import RigSettings
from labfit.settings import flat

# Settings that an open bench looks up each time, so that they can change while it is on.
LIVE = (
    "name", "v_pi", "detector_volts", "retries", "bias.start", "laser.current",
    "loop.delays", "loop.response_time", "loop.high_pass", "loop.node_time", "*.volts_per_weight",
)  # fmt: skip


@dataclass(frozen=True)
class RigFile:
    settings: RigSettings
    script: Path | None
    code: bytes  # of the script, which is read here and never run

    @classmethod
    def read(cls, path: Path) -> Self:
        settings, code = RigSettings.read(path), b""
        if script := settings.script.path(path) if settings.script else None:
            with suppress(OSError):  # driving the rig says what is wrong
                code = script.read_bytes()
        return cls(settings, script, code)

    def carries_over(self, new: "RigFile") -> bool:
        """Whether a bench that was opened with this file can go on with the new one."""
        before, after = flat(self.settings.as_written()), flat(new.settings.as_written())
        changed = (key for key in before | after if before.get(key) != after.get(key))
        live = all(any(fnmatch(key, pattern) for pattern in LIVE) for key in changed)
        return live and (self.script, self.code) == (new.script, new.code)


class RigFiles(dict[RigName, RigFile]):
    def __init__(self) -> None:
        super().__init__()
        self.allowed: list[RigFile] = []
        self.scripts: set[Path | None] = {None}  # that may be run to turn their rig off

    def allow(self, files: list[RigFile]) -> None:
        self.allowed += files
        self.scripts |= {file.script for file in files}

    def needs_a_yes(self, rig: RigName) -> bool:
        """A script can do anything, even one whose rig file calls itself simulated."""
        file = self[rig]
        return bool(file.script or not file.settings.simulated) and file not in self.allowed

    def unknown_script(self, rig: RigName) -> Path | None:
        """That turning the rig off would run, as its file is now, with no yes yet."""
        try:
            script = RigFile.read(Path(rig)).script
        except LabFitError:  # a damaged file is still turned off, by whatever it seems to name
            script = self[rig].script
            with suppress(OSError):
                script = script or (Path(rig) if b"[script" in Path(rig).read_bytes() else None)
        return None if script in self.scripts else script

    def question(self, rigs: list[RigName]) -> tuple[str, str]:
        """And the answer that agrees."""
        files = [self[rig] for rig in rigs]
        names = " and ".join(f"“{f.settings.name}”" for f in files if not f.settings.simulated)
        lines = [
            f"This runs the Python file {file.script}, which can do anything that you can do on "
            "this computer. Go on only if you wrote it, or trust who did."
            for file in files
            if file.script
        ]
        if not names:
            return "\n\n".join(lines), "Run the script"
        real = (
            f"This drives REAL hardware: {names}. The laser, the bias and the generators will "
            "turn on, within the limits in the rig file. Is the bench ready?"
        )
        return "\n\n".join([*lines, real]), "Drive the real rig"
