"""Confirming a channel's load on a spare oscilloscope input, which frees its whole range."""

from pathlib import Path

from PyQt6.QtWidgets import QComboBox, QWidget

from labfit.app.forms.commands import Commands
from labfit.app.forms.number import Number
from labfit.app.widgets import column, label, row
from labfit.errors import LabFitError
from labfit.events import Control
from labfit.rig.setup.loads import Load, confirm_load, instructions

ABOUT = (
    "A wrong load doubles a channel's volts, so it plays at most half of its range until its load "
    "is confirmed. Measure it here, or tick “Load confirmed” under Channels if you are sure."
)


class Loads(QWidget):
    def __init__(self, commands: Commands) -> None:
        super().__init__()
        self.session = session = commands.session
        self.channel, self.input = QComboBox(), Number("The input", "", 1, 8, 3, whole=True)
        self.state = label(wrap=True)
        measure = commands.add(
            "Measure load", "Play a small square wave on the channel, and measure its volts.",
            self._ask, lambda: self.channel.count() and not session.busy,
        )  # fmt: skip
        choices = label("Channel"), self.channel, label("on scope input"), self.input, measure
        about = label(ABOUT, "muted", wrap=True)
        self.setLayout(layout := column(self.state, row(*choices, None), about, None))
        layout.setContentsMargins(4, 8, 4, 0)
        session.rig_changed.connect(self._list)
        self._list()

    def _list(self) -> None:
        session, chosen = self.session, self.channel.currentText()
        rig = session.settings_of(session.rig) if session.rig.is_file else None
        channels = rig.channels if rig and not rig.script else {}
        waiting = [name for name, channel in channels.items() if not channel.load_confirmed]
        self.channel.clear()
        self.channel.addItems(channels)
        self.channel.setCurrentText(chosen if chosen in waiting else next(iter(waiting), ""))
        needed = waiting and rig and not rig.simulated
        self.state.setText(f"Not confirmed: {', '.join(waiting)}." if needed else "None is needed.")

    def _ask(self) -> None:
        def work(control: Control) -> Load:
            session.worker.release()
            with control.listening(session.worker.watcher(rig)):
                return confirm_load(Path(rig), name, number, control)

        def done(load: Load) -> None:
            session.choose_rig(rig)
            session.log(f"{load} Its load is confirmed.")

        def failed(error: Exception) -> None:
            session.complain(error)
            if isinstance(error, LabFitError) and not session.busy:
                session.choose_rig(rig)  # an earlier confirmation may have been taken back

        def start() -> None:
            session.start("Measuring a load", work, rig=rig, done=done, failed=failed)

        self.input.commit()
        session, rig = self.session, self.session.rig
        name, number = self.channel.currentText(), int(self.input.value())
        question = instructions(Path(rig), name, number)
        question += " The rig is disconnected first." * session.worker.connected
        session.asked.emit(question, {"It is cabled so": start})
