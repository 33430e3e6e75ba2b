"""Drop-down lists of the recipes and rigs that an operator can choose."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox

from labfit.app.state.results import edits
from labfit.app.state.session import Session
from labfit.app.widgets import tip
from labfit.training.recipe import built_in

SIMULATED = (
    "sim:bench",
    "sim:ideal",
    "sim:harsh",
    "sim:lab",
    "sim:odd",
    "sim:fixed",
    "sim:host",
    "model",
)


class Chooser(QComboBox):
    def __init__(
        self, session: Session, choose: Callable[[str], None], names: Callable[[], list[str]]
    ) -> None:
        """The last of `names` is the one in use."""
        super().__init__()
        self._session, self._choose, self._names = session, choose, names
        self.setFixedWidth(170)
        self.activated.connect(self._chosen)
        self.refill()

    def refill(self) -> None:
        names = list(map(str, self._names()))
        self.clear()
        for index, name in enumerate(dict.fromkeys(names)):
            self.addItem(Path(name).name, name)
            self.setItemData(index, tip(name), Qt.ItemDataRole.ToolTipRole)
        self.setCurrentIndex(self.findData(names[-1]))

    def wheelEvent(self, event: object) -> None:
        """A passing wheel must not change the rig or the recipe."""

    def _chosen(self) -> None:
        if self.currentData() != self._names()[-1]:  # picking what is in use must not reset it
            self._session.guarded(self._choose, self.currentData())
        self.refill()


def recipe_chooser(session: Session) -> Chooser:
    def names() -> list[str]:
        return [*built_in(), *session.preferences.recent("recipes"), session.recipe_name]

    def mark() -> None:
        name = session.recipe_name
        edited = bool(session.recipe_problem or edits(name, session.recipe))
        chooser.setItemText(chooser.currentIndex(), Path(name).name + " (edited)" * edited)

    chooser = Chooser(session, session.switch_recipe, names)
    chooser.setToolTip(tip("A built-in recipe, or a file that you have opened."))
    session.recipe_chosen.connect(chooser.refill)
    for signal in session.recipe_chosen, session.recipe_edited, chooser.activated:
        signal.connect(mark)
    return chooser


def rig_chooser(session: Session) -> Chooser:
    def names() -> list[str]:
        return [
            *SIMULATED,
            *session.preferences.recent("rigs"),
            twin.name if (twin := session.twin) else session.rig,
        ]

    chooser = Chooser(session, session.switch_rig, names)
    chooser.setToolTip(tip("A simulated bench, the equations alone, or a rig file of yours."))
    session.rig_chosen.connect(chooser.refill)
    session.changed.connect(lambda: chooser.setEnabled(not session.busy))
    return chooser
