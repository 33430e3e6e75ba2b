"""What the app remembers between starts."""

import os
from pathlib import Path
from typing import Any

import platformdirs
from PyQt6.QtCore import QSettings

from labfit.folders import folder
from labfit.rig.names import RigName

RECENT = 10
IDLE_MINUTES, LONGEST_IDLE = 30.0, 24 * 60


class Preferences:
    def __init__(self) -> None:
        self._store = QSettings(str(folder("app") / "app.ini"), QSettings.Format.IniFormat)

    def get(self, key: str, default: Any) -> Any:
        """Of the default's type."""
        try:
            return self._store.value(key, default, type(default))
        except TypeError:  # the file was edited by hand
            return default

    def set(self, key: str, value: object) -> None:
        self._store.setValue(key, value)
        self._store.sync()

    def recent(self, kind: str = "files") -> list[str]:
        return [name for name in self.get(f"recent/{kind}", []) if name and Path(name).exists()]

    def remember(self, path: Path, kind: str = "files") -> None:
        for each in {kind, "files"}:
            names = dict.fromkeys([str(path.resolve()), *self.recent(each)])
            self.set(f"recent/{each}", list(names)[:RECENT])

    @property
    def runs_folder(self) -> Path:
        """Where an operator will look: among their documents, unless LABFIT_HOME says otherwise."""
        home = os.environ.get("LABFIT_HOME") or platformdirs.user_documents_path()
        return Path(self.get("runs", str(Path(home) / "LabFit runs")))

    @property
    def idle_minutes(self) -> float:
        """For which a connected rig stays on with nothing to do."""
        minutes = float(self.get("idle_minutes", IDLE_MINUTES))
        return minutes if 0 < minutes <= LONGEST_IDLE else IDLE_MINUTES

    def shot_rate(self, rig: RigName) -> float:
        """Shots a second in this rig's last run, or else a guess."""
        return float(self.get(_key("shot_rates", rig), 2.0 if rig.is_file else 10.0))

    def set_shot_rate(self, rig: str, rate: float) -> None:
        self.set(_key("shot_rates", rig), rate)

    def usual_seconds(self, work: str) -> float:
        """That it took last time, or 0."""
        return float(self.get(_key("seconds", work), 0.0))

    def set_usual_seconds(self, work: str, seconds: float) -> None:
        self.set(_key("seconds", work), seconds)


def _key(group: str, name: str) -> str:
    return f"{group}/{name.encode(errors='replace').hex()}"  # a slash would start a group
