"""What is always in view: the rig, its outputs, the work in hand, STOP, errors and the log."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtGui import QAction, QColor, QTextCharFormat, QTextCursor
from PyQt6.QtWidgets import QFrame, QPlainTextEdit, QProgressBar

from labfit.app.forms.commands import Commands
from labfit.app.forms.number import Number
from labfit.app.state.messages import reworded
from labfit.app.state.preferences import LONGEST_IDLE
from labfit.app.state.results import DIGITAL, Origin
from labfit.app.state.session import Session
from labfit.app.state.wait import NOTICED
from labfit.app.widgets import Elided, button, column, holder, label, row, set_state, tip
from labfit.events import Event, Notice

OUTPUTS = {
    "on": ("●  OUTPUTS ON", "The laser, the bias or a generator is on."),
    "unsure": ("▲  OUTPUTS MAY BE ON", "An instrument did not confirm. Press STOP to try again."),
    "unknown": ("○  Not connected", "LabFit has not asked this rig yet. STOP turns it off."),
    "off": ("○  Outputs off", "The laser, the bias and the generators are off."),
}
KINDS = {True: "REAL", False: "SIMULATED"}
LOG_LINES = 2000


class Bar(QFrame):
    def __init__(self, commands: Commands, origin: Callable[[], Origin | None]) -> None:
        """`origin` says where the results in view came from."""
        super().__init__()
        self.session = session = commands.session
        self._origin = origin
        self.setObjectName("bar")
        self.kind, self.outputs = label(style="badge"), label(style="badge")
        self.rig, self.chosen = Elided("figure"), Elided("problem")
        self.activity, self.progress = Elided("muted"), QProgressBar()
        self.progress.setTextVisible(False)
        self.left = label(style="muted")
        work = holder(column(row(self.activity, self.left, grow=self.activity), self.progress))
        work.setFixedWidth(290)
        connect = commands.add(
            "Connect", "Turn the laser and the bias on, and keep them on between jobs.",
            session.connect_rig, lambda: not (session.busy or session.rig.is_model),
        )  # fmt: skip
        disconnect = commands.add(
            "Disconnect", "Turn the rig off, and let go of it.",
            session.disconnect_rig, lambda: session.held_is_idle,
        )  # fmt: skip
        warm = commands.add(
            "Warm up", "Connect, and wait until the phase and the power have stopped drifting.",
            session.warm_up, lambda: not (session.busy or session.rig.is_model),
        )  # fmt: skip
        self._connect, self._disconnect = button(connect), button(disconnect)
        self.idle = Number(
            "The idle time", "min", 0.1, LONGEST_IDLE, session.preferences.idle_minutes
        )
        self.idle.setToolTip(tip("A connected rig is turned off once it has been idle this long."))
        self.idle.setFixedWidth(84)
        self.idle.valueChanged.connect(lambda value: session.preferences.set("idle_minutes", value))
        names = column(self.rig, self.chosen)
        names.setSpacing(0)
        idle = label("Off if idle for", "muted"), self.idle
        hold = row(self._connect, self._disconnect, warm, *idle)
        stop = commands.actions["STOP"]
        layout = row(self.kind, names, work, hold, self.outputs, stop, grow=names)
        layout.setContentsMargins(10, 6, 10, 6)
        layout.setSpacing(10)
        self.setLayout(layout)
        self.clock = QTimer(self)
        self.clock.timeout.connect(self._show_work)
        self.clock.start(200)
        session.changed.connect(self.refresh)

    def refresh(self) -> None:
        session, rig = self.session, self.session.active_rig
        real, name = session.is_real(rig), session.name_of(rig)
        # The badge is of what stands under it. If that is not the rig in use, both are named.
        origin = self._origin()
        other = origin if origin and origin[:2] != (rig, not real) else None
        shown_real = not other.simulated if other else real
        self.kind.setText(KINDS[shown_real])
        set_state(self.kind, KINDS[shown_real].lower())
        digital = f" ({DIGITAL})" * (other or session.origin_of(rig)).digital
        self.rig.setText((f"Results from {Path(other.rig).name}" if other else name) + digital)
        self.rig.setToolTip(tip(other.rig if other else rig))
        notes = [f"In use ({KINDS[real]}): {name}."] if other else []
        if (held := session.worker.held) and held != rig and held.is_file:
            notes.append(f"{session.name_of(held)} ({KINDS[session.is_real(held)]}) is connected.")
        self.chosen.setText(" ".join(notes))
        self.chosen.setVisible(bool(notes))
        self._connect.setVisible(not session.worker.connected)
        self._disconnect.setVisible(session.worker.connected)
        # Outputs that are on are shown, whichever rig they belong to.
        alarms = [state for state in ("unsure", "on") if state in session.outputs.values()]
        state = alarms[0] if alarms else session.outputs_of(rig)
        self.outputs.setText(OUTPUTS[state][0])
        self.outputs.setToolTip(tip(OUTPUTS[state][1]))
        set_state(self.outputs, state)
        self._show_work()

    def _show_work(self) -> None:
        session, wait = self.session, self.session.wait()
        if session.paused or not wait or not (session.busy or wait.elapsed() > NOTICED):
            texts, share = ("Paused" if session.paused else "Idle", ""), 0.0
        elif session.live:
            texts, share = (f"{wait.stage}…", ""), 0.0
        else:
            texts, known = wait.texts(), wait.share()
            # Work of unknown length fills the bar ever more slowly.
            share = wait.elapsed() / (wait.elapsed() + 10) if known is None else known
        self.activity.setText(texts[0])
        self.left.setText(texts[1])
        self.progress.setValue(round(100 * share))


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
        lines = text.strip().splitlines()
        more = [f"And {len(lines) - 2} more, which are in the log."]
        self.text.setText("\n".join(lines if len(lines) <= 3 else lines[:2] + more))
        self.setVisible(bool(text))


class Log(QPlainTextEdit):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setAcceptDrops(False)
        self.setMaximumBlockCount(LOG_LINES)
        self.setMinimumHeight(40)
        self.setPlaceholderText("Log")
        if document := self.document():
            document.setDocumentMargin(2)  # so that three lines fit at first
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
