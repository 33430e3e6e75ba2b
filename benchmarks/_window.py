"""The real app, watched from inside its own process: `python -m benchmarks._window TASK ...`."""

import json
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PyQt6.QtCore import QMetaObject, Qt, QTimer
from PyQt6.QtWidgets import QFileDialog

from labfit.app.main import application, launch
from labfit.app.panels.panel import Panel
from labfit.app.window import Window
from labfit.events import Event
from labfit.rig.events import Shot
from labfit.training.events import Finished
from labfit.training.recipe import Recipe

Script = Iterator[Callable[[], object]]  # it yields what it waits for
figures: dict[str, object] = {}


def memory() -> int:
    return psutil.Process().memory_info().rss


def start(window: Window) -> Script:
    window.show_panel(window.train)
    window.train.commands.actions["Start"].trigger()
    yield lambda: window.train.shots


def timed(window: Window) -> Script:
    """A whole run, with no probe but this script's slow timer."""

    def take(event: Event) -> None:
        if isinstance(event, Finished):
            figures["seconds"] = event.result.seconds

    window.session.happened.connect(take)
    yield from start(window)
    yield lambda: not window.session.busy


def night(window: Window, shots: str, size: str) -> Script:
    """Train until the run has this many shots and bytes, then stop and continue ten times."""
    ticks, train, probe = [], window.train, QTimer()
    points, frames = set(), set()
    probe.setTimerType(Qt.TimerType.PreciseTimer)
    probe.timeout.connect(lambda: ticks.append(time.perf_counter()))
    window.session.happened.connect(
        lambda e: isinstance(e, Shot) and points.add(e.trace.codes.size)
    )
    yield from start(window)
    probe.start(5)
    spent = time.thread_time()
    marks = {}
    for mark in int(shots) // 10, int(shots):
        marks[mark] = []  # the median of the shots just before, as each one allocates and frees
        yield lambda mark=mark: train.shots >= mark - 10
        while train.shots < mark:
            marks[mark].append(memory())
            yield lambda: True
        marks[mark].append(memory())
    probe.stop()
    figures["window_cpu_share"] = (time.thread_time() - spent) / (ticks[-1] - ticks[0])
    # How long an event posted at each millisecond would wait for the next turn of the loop.
    moments = np.arange(ticks[0], ticks[-1], 1e-3)
    delays = 1e3 * (np.array(ticks)[np.searchsorted(ticks, moments)] - moments)
    early, late = (float(np.median(values)) for values in marks.values())
    while len(frames) < 11 or train.begun.run.path.stat().st_size < float(size):
        assert window.session.busy, "The run ended before its file was large enough."
        if len(frames) < 11:
            frames.add(train.trace.drawn)
        yield lambda: True
    figures.update(
        stall_p99_ms=float(np.percentile(delays, 99)),
        stall_max_ms=float(delays.max()),
        memory_growth=late / early,
        memory_mb=late / 1e6,
        trace_points=max(points),
        trace_redraws_per_second=10 / (max(frames) - min(frames)),
        run=str(train.begun.run.path),
    )
    stops: list[float] = []
    for trial in range(10):
        presser = threading.Thread(target=press_stop, args=(window, stops))
        presser.start()
        yield lambda presser=presser: not (presser.is_alive() or window.session.busy)
        if trial < 9:
            train.commands.actions["Continue"].trigger()
            yield lambda: train.job and train.shots > 3
    figures.update(stop_ms=1e3 * max(stops), stop_median_ms=1e3 * float(np.median(stops)))


def press_stop(window: Window, stops: list[float]) -> None:
    """From outside the event loop, as a mouse does, until the instruments say that they are off."""
    bench = window.session.worker.opened
    time.sleep(random.uniform(0, 0.3))
    assert bench.left_on()
    began = time.perf_counter()
    stop = window.commands.actions["STOP"]
    QMetaObject.invokeMethod(stop, "trigger", Qt.ConnectionType.QueuedConnection)
    while bench.left_on():
        time.sleep(0.001)
    stops.append(time.perf_counter() - began)


def aligning(window: Window) -> Script:
    """Play the Bench panel's first signal for ten seconds, and count the traces that are drawn."""
    bench, drawn = window.bench, []
    plot, set_lines = bench.scope.trace, bench.scope.trace.set_lines
    plot.set_lines = lambda lines: (set_lines(lines), drawn.append(time.perf_counter()))
    window.show_panel(bench)
    bench.play()
    yield lambda: bench.shown and len(drawn) > 10
    first, began, spent = len(drawn), time.perf_counter(), time.process_time()
    yield lambda: time.perf_counter() > began + 10
    traces = len(drawn) - first
    figures.update(
        bench_traces_per_second=traces / (time.perf_counter() - began),
        bench_cpu_ms_per_trace=1e3 * (time.process_time() - spent) / traces,
        bench_trace_points=len(plot.lines[0].x),
    )


def browse(window: Window, path: str) -> Script:
    """Open a run, and show its curves and then a shot from its middle."""

    def bytes_read() -> int:
        counters = psutil.Process().io_counters()
        return getattr(counters, "read_chars", counters.read_bytes)

    runs, began, read = window.book, time.perf_counter(), bytes_read()
    window.open(Path(path))
    yield lambda: runs.curves.plots["loss", True].lines
    figures["open_seconds"] = time.perf_counter() - began
    runs.scrubber.slider.setValue(runs.scrubber.slider.maximum() // 2)
    runs.tabs.setCurrentWidget(runs.scrubber)
    yield lambda: runs.scrubber.trace.lines
    figures.update(run_gb=Path(path).stat().st_size / 1e9, open_read_mb=(bytes_read() - read) / 1e6)


def waits(window: Window, name: str, data: str, folder: str) -> Script:
    """Seconds from the operator's last click until the result is painted, for each job once."""
    session, runs, design = window.session, window.book, window.design

    def settled() -> bool:
        waiting = session.busy or session.errands or window.redrawer.waiting()
        return not (waiting or design.settle.isActive())

    def clocked(job: str, action: Callable[[], object]) -> Script:
        began = time.perf_counter()
        action()
        yield settled
        window.repaint()
        figures[job] = round(time.perf_counter() - began, 3)

    def press(job: str, panel: Panel, command: str, file: str = "") -> Script:
        window.show_panel(panel)
        yield settled
        action = panel.commands.actions[command].trigger
        if file:
            action()
            (dialog,) = (each for each in window.findChildren(QFileDialog) if each.isVisible())
            dialog.hide()
            action = partial(dialog.fileSelected.emit, str(Path(folder, file)))
        yield from clocked(job, action)

    def open_run() -> None:
        runs.tabs.setCurrentWidget(runs.scrubber)
        window.open(window.train.begun.run.path)

    session.choose_recipe(name, Recipe.resolve(name, data=data))
    yield from press("train", window.train, "Start")
    yield from press("evaluate", window.predict, "Evaluate")
    yield from press("calibrate", window.calibrate, "Calibrate")
    yield from clocked("load the data", lambda: window.show_panel(design))
    yield from press("check-gradients", design, "Check gradients")
    yield from clocked("open the run", open_run)
    yield from press("export", runs, "Export shot", f"{name}-app.npz")
    yield from press("export CSV", runs, "Export shot", f"{name}-app.csv")
    yield from press("import-trace", window.bench, "Open trace", "trace.csv")
    yield from press("report", runs, "Report", f"{name}-app.pdf")


def main(task: str, recipe: str, *arguments: str) -> None:
    app, timer = application(), QTimer()

    def script() -> Iterator[None]:
        (window,) = (each for each in app.topLevelWidgets() if isinstance(each, Window))
        window.resize(1366, 728)
        try:
            for condition in globals()[task](window, *arguments):
                yield
                while not (window.banner.isVisible() or condition()):
                    yield
                if window.banner.isVisible():
                    return
            print(json.dumps(figures | {"platform": app.platformName()}))
        except Exception:  # the app would take it for its own, and keep it in its log
            traceback.print_exc()
        finally:
            print(window.banner.text.text(), end="", file=sys.stderr)
            timer.stop()
            window.leave()

    steps = script()
    timer.timeout.connect(lambda: next(steps, None))
    timer.start(10 if task == "waits" else 50)
    launch(Path(recipe) if recipe else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
