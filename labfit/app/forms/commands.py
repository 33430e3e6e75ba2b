"""Commands, which are both buttons and menu entries."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QWidget

from labfit.app.forms.number import commit_numbers
from labfit.app.state.session import Session
from labfit.app.widgets import pick, tip


class Commands:
    """Actions by name. An error in one is shown, and each knows when it can be used."""

    def __init__(self, owner: QWidget, session: Session, dismisses: bool = False) -> None:
        """If it `dismisses`, each command first takes the last error off the screen."""
        self.owner, self.session, self._dismisses = owner, session, dismisses
        self.actions: dict[str, QAction] = {}
        self._conditions: dict[QAction, Callable[[], object]] = {}
        session.changed.connect(self.refresh)

    def add(
        self,
        name: str,
        explanation: str,
        slot: Callable[[], object],
        when: Callable[[], object] | None = None,
        key: str = "",
        style: str = "",
    ) -> QAction:
        self.actions[name.rstrip("…")] = action = QAction(name, self.owner)
        action.setIconText(name)
        action.setToolTip(tip(f"{explanation} ({key})" if key else explanation))
        action.setShortcut(key)
        action.setProperty("style", style)

        def run() -> None:
            if self._dismisses:
                self.session.clear_complaint()
            if style == "primary":  # never before a command that turns something off
                commit_numbers(self.owner)
            slot()

        action.triggered.connect(lambda: self.session.guarded(run))
        if when:
            self._conditions[action] = when
        return action

    def refresh(self) -> None:
        for action, when in self._conditions.items():
            action.setEnabled(bool(when()))

    def pick(self, title: str, kinds: str, then: Callable[[Path], None], new: str = "") -> None:
        """Ask for a file, a folder if there are no `kinds`, or a new file named like `new`."""
        preferences = self.session.preferences

        def picked(path: Path) -> None:
            preferences.set("folder", str(path.parent))
            then(path)

        start = Path(preferences.get("folder", str(Path.home()))) / new
        pick(self.owner, title, kinds, start, partial(self.session.guarded, picked), bool(new))
