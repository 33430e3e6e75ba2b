"""What is always in view: the rig, its outputs, the work in hand, STOP, errors and the log."""

from datetime import datetime

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction, QColor, QTextCharFormat, QTextCursor
from PyQt6.QtWidgets import QFrame, QPlainTextEdit, QProgressBar

from labfit.app.state.messages import reworded
from labfit.app.state.session import Session
from labfit.app.widgets import Elided, column, holder, label, row, set_state, tip
from labfit.events import Event, Notice, Progress
from labfit.rig.names import RigName

OUTPUTS = {
    "on": ("●  OUTPUTS ON", "The laser, the bias or a generator is on."),
    "unsure": ("▲  OUTPUTS MAY BE ON", "An instrument did not confirm. Press STOP to try again."),
    "unknown": ("○  Not connected", "LabFit has not asked this rig yet. STOP turns it off."),
    "off": ("○  Outputs off", "The laser, the bias and the generators are off."),
}
LOG_LINES = 2000


class Bar(QFrame):
    def __init__(self, session: Session, stop: QAction) -> None:
        super().__init__()
        self.session = session
        self.setObjectName("bar")
        self.kind, self.outputs = label(style="badge"), label(style="badge")
        self.rig, self.activity, self.progress = Elided("figure"), Elided("muted"), QProgressBar()
        self.progress.setTextVisible(False)
        work = holder(column(self.activity, self.progress))
        work.setFixedWidth(380)
        layout = row(self.kind, self.rig, work, self.outputs, stop, grow=self.rig)
        layout.setContentsMargins(10, 6, 10, 6)
        layout.setSpacing(14)
        self.setLayout(layout)
        self._job: object = None
        session.changed.connect(self.refresh)
        session.happened.connect(self._take)

    def refresh(self) -> None:
        session, rig = self.session, self.session.active_rig
        real, settings = session.is_real(rig), RigName(rig).is_file and session.settings_of(rig)
        self.kind.setText("REAL" if real else "SIMULATED")
        set_state(self.kind, "real" if real else "simulated")
        self.rig.setText(settings.name if settings else rig)
        self.rig.setToolTip(tip(rig))
        # Outputs that are on are shown, whichever rig they belong to.
        alarms = [state for state in ("unsure", "on") if state in session.outputs.values()]
        state = alarms[0] if alarms else session.outputs_of(rig)
        self.outputs.setText(OUTPUTS[state][0])
        self.outputs.setToolTip(tip(OUTPUTS[state][1]))
        set_state(self.outputs, state)
        job = session.jobs[-1] if session.jobs else None
        if session.paused:
            self.activity.setText("Paused")
        elif job is not self._job or not job or self.activity.text() == "Paused":
            self.activity.setText(f"{job.title}…" if job else "Idle")
            self.progress.reset()
        self._job = job

    def _take(self, event: Event) -> None:
        if isinstance(event, Progress) and not self.session.paused:
            self.activity.setText(f"{event.stage}: {event.done:,} of {event.total:,}")
            self.progress.setValue(100 * event.done // max(event.total, 1))


class Banner(QFrame):
    """The last error, until it is dismissed or new work starts."""

    def __init__(self, session: Session, dismiss: QAction) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(100)
        self.text.setMaximumHeight(70)
        self.setLayout(layout := row(self.text, dismiss, grow=self.text))
        layout.setContentsMargins(10, 4, 6, 4)
        self.hide()
        session.complained.connect(self._show)

    def _show(self, text: str) -> None:
        self.text.setText(" ".join(text.split()))
        self.setVisible(bool(text))


class Log(QPlainTextEdit):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setAcceptDrops(False)
        self.setMaximumBlockCount(LOG_LINES)
        self.setMinimumHeight(40)
        self.setPlaceholderText("Log")
        session.happened.connect(self._take)

    def _take(self, event: Event) -> None:
        if isinstance(event, Notice):
            style = QTextCharFormat()
            if event.warning:
                style.setForeground(QColor("#d55e00"))
            self.moveCursor(QTextCursor.MoveOperation.End)
            self.setCurrentCharFormat(style)
            text = "▲ " * event.warning + reworded(event.text)
            self.appendPlainText(f"{datetime.now():%H:%M:%S}  {text}")
