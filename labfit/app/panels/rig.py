"""Choose a simulated bench, or describe and check a real one."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QPlainTextEdit, QStackedWidget, QTabWidget

from labfit.app.forms.choosers import rig_chooser
from labfit.app.forms.loads import Loads
from labfit.app.forms.number import Number
from labfit.app.forms.rig_form import RigForm, blank_rig
from labfit.app.panels.panel import Panel
from labfit.app.plots.diagram import Diagram
from labfit.app.state.session import Session
from labfit.app.widgets import Elided, Table, card, column, holder, label, row, split, tip
from labfit.errors import LabFitError, SettingError
from labfit.events import Control, Event
from labfit.rig import search
from labfit.rig.connect import clear_trip
from labfit.rig.settings import RigSettings
from labfit_calibration.check import Finding, check

RIG_FILES = "Rig files (*.toml)"
ABOUT = {
    "sim:bench": "A typical bench. Its response time, Vπ, delays and gains differ from their "
    "nominal values, and it has noise and slow drift. Calibration has to find all of that out.",
    "sim:ideal": "A perfect bench: nominal values, no noise and no drift.",
    "sim:harsh": "A difficult bench: larger errors, more noise, fast drift, a high-pass in the "
    "loop and an 8-bit oscilloscope.",
    "sim:lab": "A bench as labs have them: higher-order filters, a slow driver that saturates, an "
    "echo and a long latency. Each unit is built differently, and calibration must find out how.",
    "sim:odd": "As sim:lab, with effects that the twin cannot describe: crosstalk, slewing and a "
    "modulator that heats up. Training in the loop has to make up for them.",
    "sim:fixed": "A classic delay reservoir: one fibre of 20.9 µs, a fixed gain, and J alone.",
    "sim:host": "A modulator and a detector with no fibre. The computer closes the loop, so the "
    "recurrence is digital.",
    "model": "The equations alone. There is no bench, so nothing is calibrated or measured.",
}
TWIN = (
    "A calibration's model of its rig, with its noise. Train on it at a desk, then evaluate the "
    "network on that rig in the Predict panel."
)
NEXT = (
    "A simulated bench takes its delays and response time from the recipe in use, except for "
    "sim:fixed, which has its own.\n\n"
    "For your own bench, press New rig. Choose its kind of loop, give each instrument's address, "
    "say which output drives which modulator, and enter each modulator's limits. Then save the "
    "rig, and run the check."
)


def _addresses(rig: RigSettings) -> set[str]:
    return {connection.address for connection in rig.connections.values()}


class RigPanel(Panel):
    title, purpose = "Rig", "Choose a simulated bench, or describe and check your own."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.file: Path | None = None  # that the form was loaded from
        self._loaded: RigSettings | None = None
        self.findings: list[Finding] = []
        self.form = RigForm()
        self.form.edited.connect(self._edited)
        self.name, self.about = label(style="figure"), label(wrap=True)
        self.unit = Number("Unit", high=999_999, whole=True)
        self.unit.setToolTip(tip("Like a serial number: each unit has its own hidden errors."))
        self.unit.valueChanged.connect(lambda unit: session.guarded(self._choose_unit, int(unit)))
        texts = self.name, self.about, row(label("Unit"), self.unit, None)
        self.pages = QStackedWidget()
        self.pages.addWidget(card(column(*texts, label(NEXT, "muted", wrap=True), None)))
        self.pages.addWidget(self.form)
        self.results = QPlainTextEdit()
        self.results.setReadOnly(True)
        self.results.setPlaceholderText("Press Check to test each part of the rig.")
        self.found = Table(("Address", "What it is"), "Press Search to look for instruments.")
        self.found.itemActivated.connect(lambda: session.guarded(self._use_address))
        self.lists = QTabWidget()
        self.lists.addTab(self.results, "Check")
        self.diagram, self.status = Diagram(session), Elided("muted")
        add, editing = self.commands.add, self._editing
        use = add(
            "Use address", "Put the instrument that was found into the form's open tab.",
            self._use_address, lambda: editing() and self.found.chosen(),
        )  # fmt: skip
        self.loads = Loads(self.commands)
        self.lists.addTab(holder(column(self.found, row(use, None))), "Instruments found")
        self.lists.addTab(self.loads, "Loads")
        buttons = [
            add("New rig", "Describe your bench.", self._new, self.idle),
            add("Open rig…", "Open a rig file.", self._open, self.idle),
            add("Save rig", "Save the rig to its file, and use it.", self._save, editing),
            add("Save as…", "Save the rig to another file.", partial(self._save, True), editing),
            add(
                "Search", "List the VISA instruments on the network and USB, and the serial ports.",
                self._search, self.idle,
            ),
            add(
                "Clear trip", "Have the laser's controller and the bias source forget a trip.",
                self._clear_trip, lambda: self.idle() and session.rig.is_file,
            ),
            add(
                "Check", "Test each instrument and channel, within its limits.",
                self.check, self.can_drive, style="primary",
            ),
        ]  # fmt: skip
        self.found.itemSelectionChanged.connect(self.commands.refresh)
        right = split("rig/right", {self.diagram: 48, self.lists: 52}, down=True)
        body = split("rig", {self.pages: 56, right: 44})
        top = row(label("Rig"), rig_chooser(session), *buttons, self.status, grow=self.status)
        self.setLayout(column(top, body, grow=body))
        session.rig_changed.connect(self._show_rig)
        session.changed.connect(lambda: self.pages.setEnabled(self.idle()))
        self._show_rig()

    def new(self) -> None:
        self.file = None
        self.form.load(blank_rig())
        self.pages.setCurrentWidget(self.form)
        self._edited()
        self.session.rig_unsaved = False  # nothing is typed yet
        self.commands.refresh()

    def save(self, path: Path) -> None:
        self.session.require_idle()
        settings, old = self.form.read(), self.session.settings_of(self.session.rig)
        if old and _addresses(old) != _addresses(settings):  # no longer the emulators' file
            settings = settings.changed({"simulated": False})
        self.session.save_rig(settings, path)

    def check(self) -> None:
        session, rig, nominal = self.session, self.session.rig, self.session.recipe.nominal()
        if self.pages.currentIndex() and not self.file:
            raise LabFitError("The new rig is not saved yet. Save it, then run the check.")

        def work(control: Control) -> list[Finding]:
            if session.worker.connected and session.worker.held == rig:
                return check(session.worker.bench(rig, nominal), control)
            with control.listening(session.worker.watcher(rig)):
                return check(rig, control)

        def done(findings: list[Finding]) -> None:
            wrong = sum(not finding.ok for finding in findings)
            verdict = (
                f"The check found {wrong} to fix." if wrong else "The check found nothing to fix."
            )
            self.status.setText(verdict)
            session.log(verdict, warning=bool(wrong))

        self._list([])
        session.start("Checking the rig", work, done=done, rig=rig)

    def take(self, event: Event) -> None:
        if isinstance(event, Finding):
            self._list([*self.findings, event])

    def _clear_trip(self) -> None:
        def work(_: Control) -> None:
            session.worker.release()
            clear_trip(rig)

        def clear() -> None:
            said = "The trip is cleared. Nothing is on until you connect or start."
            session.start("Clearing a trip", work, rig=rig, done=lambda _: session.log(said))

        session, rig = self.session, self.session.rig
        question = "Has the cause of the trip been put right, and is everyone clear of the beam?"
        session.asked.emit(question, {"Clear the trip": clear})

    def _editing(self) -> bool:
        return self.pages.currentWidget() is self.form and self.idle()

    def _list(self, findings: list[Finding]) -> None:
        self.findings = findings
        wrong_first = sorted(findings, key=lambda finding: finding.ok)
        rows = (f"{'✓' if f.ok else '▲ FIX'}  {f.subject}: {f.text}" for f in wrong_first)
        self.results.setPlainText("\n".join(rows))
        self.lists.setCurrentWidget(self.results)

    def _show_rig(self) -> None:
        rig = self.session.rig
        self.file = Path(rig) if rig.is_file else None
        self.pages.setCurrentIndex(int(rig.is_file))
        self.status.setText("")
        self.diagram.show_draft(None)
        self._list([])
        if self.file and (settings := self.session.settings_of(rig)):
            self.form.load(settings.as_written())
            self._loaded = settings
            with suppress(SettingError):  # such as an unknown driver, which is shown in its place
                self._loaded = self.form.read()
            return
        parts = rig.split(":")
        self.name.setText(self.session.name_of(rig))
        self.about.setText(TWIN if self.session.twin else ABOUT.get(":".join(parts[:2]), ""))
        self.unit.setEnabled(not rig.is_model)
        self.unit.blockSignals(True)
        self.unit.setValue(int(parts[2]) if parts[2:] else 0)
        self.unit.blockSignals(False)

    def _choose_unit(self, unit: int) -> None:
        self.session.choose_rig(":".join([*self.session.rig.split(":")[:2], str(unit)]))

    def _edited(self) -> None:
        settings = None
        with suppress(SettingError):
            settings = self.form.read()
        self.session.rig_unsaved = not self.file or settings != self._loaded
        draft = self.form.value("loop.feedback"), settings
        self.diagram.show_draft(draft if self.session.rig_unsaved else None)
        unsaved = "Not saved yet." * self.session.rig_unsaved
        self.status.setText(unsaved if settings else "Complete the tabs marked ▲, then save.")

    def _new(self) -> None:
        self.session.discard(self.session.rig_at_stake(), self.new)

    def _open(self) -> None:
        self.commands.pick("Open a rig", RIG_FILES, self.session.switch_rig)

    def _save(self, elsewhere: bool = False) -> None:
        try:
            self.form.read()
        except SettingError:  # each is explained in its place
            raise LabFitError("The rig is not saved. Correct the tabs marked ▲ first.") from None
        if self.file and not elsewhere:
            self.save(self.file)
            return
        self.commands.pick("Save the rig", RIG_FILES, self.save, str(self.file or "my-bench.toml"))

    def _search(self) -> None:
        def done(found: list[search.Found]) -> None:
            self.found.hint = "Nothing answered. Type each address into the form."
            self.found.fill((each.address, each.description) for each in found)
            self.lists.setCurrentIndex(1)

        self.session.start("Searching", lambda _: search.search(), done=done)

    def _use_address(self) -> None:
        editors, page = self.form.editors().items(), self.form.page
        boxes = [box for key, box in editors if key.startswith(page) and key.endswith(".address")]
        boxes = [box for box in boxes if box.isVisible() and (len(boxes) == 1 or not box.text())]
        if not (boxes and self.pages.currentIndex()):
            raise LabFitError(
                "There is no empty address in view. Open a rig's Generators, Scope, Bias or Laser "
                "tab, and add the instrument there first."
            )
        boxes[0].setText(self.found.selectedItems()[0].text(0))
