"""A generator and an oscilloscope, with the bias and the laser at hand, to align the optics."""

import threading
import time
from functools import partial
from pathlib import Path

from labfit.app.forms.knob import Knob
from labfit.app.forms.number import Number
from labfit.app.forms.signal_form import SignalForm
from labfit.app.panels.panel import Panel
from labfit.app.plots.scope import Scope
from labfit.app.state.session import Session
from labfit.app.state.worker import Ended, Shown
from labfit.app.widgets import card, column, holder, label, row, tip
from labfit.data.traces.read import SUFFIXES, read_channels, read_timed
from labfit.data.write import write_csv
from labfit.events import Control, Event
from labfit.files import check_new
from labfit.measurements import playing
from labfit.measurements.playing import Repeater, Signal
from labfit.model.signals import Array
from labfit.rig.bench import Bench
from labfit.settings import si
from labfit.shots.ports import Ports
from labfit.training.recipe import Recipe

TITLE = "Playing by hand"
UNITS = {"bias": "V", "laser": "A"}
TRACE_FILES = f"Traces ({' '.join(f'*{suffix}' for suffix in SUFFIXES)});;All files (*)"
SHOT_SECONDS = 0.035  # the window draws no faster than this
HINT = "Press Play to see the detector's signal"
LOOPED = "Feedback or an AC-coupled driver opens the curve into a loop. Measure allows for both."
STALE = "The settings have changed since the last trace. Press Play"


class BenchPanel(Panel):
    title, purpose = "Bench", "Play a signal, and move the bias and the laser while you align."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # The rig's thread reads these four, and the generator's signal, between shots.
        self._wanted: dict[str, float] = {}
        self._playing, self._filling = threading.Event(), threading.Event()  # the average
        self._averages = 1
        self.shown: Shown | None = None
        self.generator, self.scope = SignalForm(), Scope()
        self.averages = Number("The number of averages", "", 1, 10_000, whole=True)
        self.averages.setToolTip(tip("Shots in a trace. Any change starts the average afresh."))
        self.averages.valueChanged.connect(lambda count: setattr(self, "_averages", int(count)))
        self.bias = Knob("Bias", "V", 1, lambda v: session.guarded(self._set, "bias", v))
        self.laser = Knob("Laser", "mA", 1e-3, lambda v: session.guarded(self._set, "laser", v))
        add, scope, once = self.commands.add, self.scope, partial(self._start, True)
        buttons = [
            add("Play", "Play again and again.", self.play, self.can_drive, style="primary"),
            add("Play once", "Play until the average is full.", once, self.can_drive),
            add("Hold", "Stop playing. The laser stays on.", self._hold, self._at_work),
            add("Turn off", "Turn the laser, bias and generators off.", session.stop, self._mine),
        ]
        traces = [
            add(
                "Set reference", "Keep this trace in view, to compare later ones with.",
                partial(self._refer, True), lambda: scope.screen_now.traces,
            ),
            add(
                "Clear reference", "Take the reference trace away.",
                partial(self._refer, False), lambda: scope.reference.traces,
            ),
            add("Save trace…", "Write the trace to a CSV file.", self._save, lambda: self.shown),
            add("Open trace…", "Show a file that an oscilloscope saved.", self._open),
        ]  # fmt: skip
        load = add("Load waveform…", "Play the first channel of a file.", self._load, self._mine)
        find = add(
            "Find quadrature", "Move the bias to the middle of a slope. It needs light.",
            self._find_quadrature, self._mine,
        )  # fmt: skip
        keep = add(
            "Keep in rig", "Save the values that you moved in the rig file.", session.keep_by_hand,
            lambda: self.idle() and session.worker.by_hand and session.rig.is_file,
        )  # fmt: skip
        signal = column(row(label("Signal", "title"), None, load), self.generator)
        knobs = column(self.bias, self.laser, row(find, keep, None))
        left = holder(column(card(signal), card(knobs), None, label(LOOPED, "muted", wrap=True)))
        left.setFixedWidth(270)
        body = row(left, scope, grow=scope)
        top = row(*buttons, label("Average"), self.averages, None, *traces)
        self.setLayout(column(top, body, grow=body))
        self._forget()
        self.generator.changed.connect(self._drop_stale)
        session.stopping.connect(self._give_up)
        session.changed.connect(self._offer)
        session.rig_chosen.connect(self._forget)

    def play(self) -> None:
        self._start(True, repeat=True)

    def open_trace(self, path: Path) -> None:
        def show(read: tuple[Array, list[tuple[str, Array]]]) -> None:
            self.shown, t = None, read[0]
            self.scope.show_file(path.name, *read)
            self.commands.refresh()
            self.session.log(f"{path.name}: {len(t):,} samples, {si(t[1] - t[0], 's')} apart.")

        self._hold()
        self.session.errand(lambda: read_timed(path), show, title=f"Reading {path.name}")

    def simulated(self) -> bool:
        return super().simulated() and bool(self.shown)  # and not a file's trace

    def showEvent(self, event: object) -> None:
        self._offer()

    def take(self, event: Event) -> None:
        if isinstance(event, Shown):
            first, self.shown, signal = not self.shown, event, event.wanted
            sweep = (
                signal if isinstance(signal, Signal) and signal.traces_curve(event.rig) else None
            )
            self.scope.show_played(event.played, sweep, event.rig.loop.feedback == "fixed")
            if first:
                self.commands.refresh()
        elif isinstance(event, Ended) and event.job.title == TITLE:
            if event.error:
                self._give_up()
            elif self._wanted and self.idle():  # a knob moved just as the job ended
                self.session.guarded(self._start, False)

    def _at_work(self) -> bool:
        return [job.title for job in self.session.jobs] == [TITLE]

    def _mine(self) -> bool:
        return self.can_drive() or self._at_work()

    def _hold(self) -> None:
        self._playing.clear()
        self._filling.clear()

    def _give_up(self) -> None:
        self._hold()
        self._wanted.clear()

    def _forget(self) -> None:
        """Or one rig's trace would stand under another's name."""
        self.shown = None
        self.scope.hold_reference(False)
        self.scope.clear(self.bench_hint(HINT))

    def _drop_stale(self) -> None:
        """A trace must not stand beside a signal or a set point that it was not taken with."""
        if not (shown := self.shown) or (self._at_work() and self._playing.is_set()):
            return
        points = (self.bias, shown.played.bias), (self.laser, shown.played.laser)
        moved = any(then is not None and abs(knob.value() - then) > 1e-9 for knob, then in points)
        if moved or shown.wanted != self.generator.wanted:
            self.shown = None
            self.scope.clear(STALE)
            self.commands.refresh()

    def _refer(self, keep: bool) -> None:
        self.scope.hold_reference(keep)
        self.commands.refresh()

    def _open(self) -> None:
        self.commands.pick("Open a trace", TRACE_FILES, self.open_trace)

    def _load(self) -> None:
        def read(path: Path) -> None:
            self.session.errand(
                lambda: read_channels(path),
                lambda read: self.generator.load(path, read[0], read[1][0][1]),
                title=f"Reading {path.name}",
            )

        self.commands.pick("Load a waveform", TRACE_FILES, read)

    def _save(self) -> None:
        def save(path: Path) -> None:
            self.session.errand(
                lambda: write_csv(check_new(path, ".csv"), played.columns(simulated)),
                lambda _: self.session.log(f"Saved {path.name}: {title}."),
                title=f"Writing {path.name}",
            )

        assert self.shown
        played, title = self.shown.played, self.scope.trace.title.text()
        simulated = not self.session.is_real(self.session.rig)
        self.commands.pick("Save the trace", "CSV (*.csv)", save, "trace.csv")

    def _offer(self, anyway: bool = False) -> None:
        if not (self.isVisible() or anyway):
            return
        session = self.session
        rig = session.settings_of(session.rig)
        now = session.worker.opened if session.worker.held == session.rig else None
        bias, laser = (rig.bias, rig.laser) if rig else (None, None)
        self.bias.setEnabled(bool(bias) and self._mine())
        self.laser.setEnabled(bool(laser) and self._mine())
        if self.idle() or not self.bias.limits.text():
            self.generator.follow(Ports.of(rig) if rig else None)
            self.bias.offer(None)
            self.laser.offer(None)
            if bias:
                self.bias.offer(now.bias if now else bias.start, (bias.min, bias.max))
            if laser:
                self.laser.offer(now.laser if now else laser.current, (0, laser.max_current))
            self._drop_stale()

    def _set(self, name: str, value: float) -> None:
        if self._at_work():
            self._wanted[name] = value
            return
        try:
            self._start(False, wanted={name: value})
        finally:
            self._offer()  # if nothing started, the knob goes back

    def _find_quadrature(self, then_repeat: bool = False) -> None:
        def work(control: Control) -> str:
            bench = session.worker.bench(rig, nominal)
            before = bench.bias
            try:
                with bench.attached(control):
                    return playing.find_quadrature(bench)
            finally:
                if bench.bias is not None and bench.bias != before:
                    session.worker.by_hand["bias"] = si(bench.bias, "V", 6)

        def done(found: str) -> None:
            session.log(found)
            self._offer()

        session, rig, nominal = self.session, self.session.rig, self.session.recipe.nominal()
        if self._at_work():
            again = partial(self._find_quadrature, self._playing.is_set())
            session.jobs[0].afterwards[:] = [again]
            self._hold()
            return
        show = [partial(self._start, True, then_repeat)]
        session.start("Finding quadrature", work, rig=rig, keep_on=True, done=done, afterwards=show)

    def _start(
        self, play: bool, repeat: bool = False, wanted: dict[str, float] | None = None
    ) -> None:
        def work(control: Control) -> None:
            bench = session.worker.bench(rig, recipe.nominal())
            self._wanted.update((wanted or {}) | self._wanted)
            with bench.attached(control):
                self._run(bench, recipe)

        session, rig, recipe = self.session, self.session.rig, self.session.recipe
        for flag, raised in (self._playing, repeat), (self._filling, play):
            (flag.set if raised else flag.clear)()
        if play:
            self._offer(anyway=True)  # the menu plays from any panel
        session.start(TITLE, work, rig=rig, keep_on=True, live=True)

    def _run(self, bench: Bench, recipe: Recipe) -> None:
        """On the rig's thread."""
        repeater, signal = Repeater(bench), None
        while self._playing.is_set() or self._filling.is_set() or self._wanted:
            bench.control.check()
            due = time.monotonic() + SHOT_SECONDS
            for name, move in ("laser", bench.set_laser), ("bias", bench.set_bias):
                if (value := self._wanted.pop(name, None)) is not None:
                    bench.retry(partial(move, value))
                    self.session.worker.by_hand[name] = si(value, UNITS[name], 6)
            if not (self._playing.is_set() or self._filling.is_set()):
                continue
            if (wanted := self.generator.wanted) is not signal:
                signal = wanted
                if isinstance(wanted, Signal):
                    volts = wanted.volts(bench.settings, repeater.capacity)
                else:
                    volts = playing.example(bench, recipe, wanted)
            played = repeater.play(volts, self._averages)
            bench.control.emit(Shown(played, wanted, bench.settings))
            if played.averaged >= self._averages:
                self._filling.clear()
                time.sleep(max(due - time.monotonic(), 0) * self._playing.is_set())
