"""What every panel has: the session, and its commands."""

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from labfit.app.forms.commands import Commands
from labfit.app.state.results import Origin
from labfit.app.state.session import Session
from labfit.events import Event

DATA_FILES = "Data (*.csv *.tsv *.txt *.dat *.xlsx *.npz *.npy);;All files (*)"
NO_BENCH = "The model has no instruments. Choose a bench in the Rig panel."


class Panel(QWidget):
    title: str
    purpose: str
    wanted = pyqtSignal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.commands = session, Commands(self, session, dismisses=True)
        session.happened.connect(self.take)

    def reveal(self) -> None:
        self.wanted.emit()

    def idle(self) -> bool:
        return not self.session.busy

    def can_drive(self) -> bool:
        return self.idle() and not self.session.rig.is_model

    def bench_hint(self, hint: str) -> str:
        return NO_BENCH if self.session.rig.is_model else hint

    def origin(self) -> Origin | None:
        """Of the results in view, if they need not be the chosen rig's."""
        return None

    def simulated(self) -> bool:
        """Whether the plots show simulated data."""
        return (self.origin() or self.session.origin_of(self.session.rig)).simulated

    def take(self, event: Event) -> None:
        """Each event, on the window's thread."""
