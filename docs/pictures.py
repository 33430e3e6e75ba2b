"""Regenerate the pictures of the operator's guide: `python docs/pictures.py`.

With `--all FOLDER` it writes every panel there instead, in both themes, empty and busy.
The rig is a set of emulated instruments on 127.0.0.1.
"""

import argparse
import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from labfit.app.main import application
from labfit.app.panels.panel import Panel
from labfit.app.window import Window
from labfit.data.write import write_csv
from labfit.recording.journal import write_journal
from labfit_sim.serve import Server

SIZE = 1366, 728  # a 1366 × 768 screen, less its task bar
GUIDE = {
    "measure-busy-light": "measure",
    "train-busy-light": "train",
    "rig-busy-light": "rig",
    "bench-busy-dark": "bench",
    "calibrate-lab-light": "calibrate",
    "design-table-light": "table",
    "predict-busy-light": "predict",
    "book-busy-dark": "book",
    "queue-busy-light": "queue",
}


class Tour:
    def __init__(self, folder: Path, everything: bool) -> None:
        self.folder, self.everything = folder, everything
        self.app = application()
        self.window = Window(self.app)
        self.session = self.window.session
        self.window.resize(*SIZE)
        self.window.show()

    def wait(self, until: Callable[[], object], seconds: float = 0) -> None:
        began = time.monotonic()
        while not until() or time.monotonic() < began + seconds:
            if time.monotonic() > began + 300:
                raise TimeoutError(self.window.log.toPlainText())
            self.app.processEvents()
            time.sleep(0.01)

    def press(self, panel: Panel, command: str, wait: bool = True) -> None:
        panel.commands.actions[command].trigger()
        self.wait(lambda: not (wait and self.session.busy))

    def take(self, panel: Panel, state: str) -> None:
        def settled() -> bool:
            live = self.session.busy and not self.session.paused
            return not self.session.errands and (live or not self.window.redrawer.waiting())

        self.window.show_panel(panel)
        for theme in "Light", "Dark":
            name = f"{panel.title.split()[-1]}-{state}-{theme}".lower()
            if self.everything or name in GUIDE:
                self.window.set_theme(theme)
                self.wait(settled, 1.5 if self.session.busy else 0.6)
                path = self.folder / f"{name if self.everything else GUIDE[name]}.png"
                self.window.grab().save(str(path))

    def train(self) -> None:
        window, recipe = self.window, self.session.recipe
        self.session.choose_recipe("digits", recipe.changed({"in_loop.frugal": False}))
        self.press(window.train, "Start", wait=False)
        self.wait(lambda: window.train.shots >= 40 or not self.session.busy)
        # Held from outside, so that the window shows a run under way while it draws.
        self.session.jobs[0].control.pause()
        self.wait(lambda: not window.redrawer.waiting(), 1)
        self.take(window.train, "busy")
        self.session.jobs[0].control.proceed()
        self.wait(lambda: not self.session.busy)

    def measure(self) -> None:
        self.session.choose_rig("sim:lab:8")
        self.press(self.window.calibrate, "Calibrate")
        self.window.measure.choose("response")
        self.press(self.window.measure, "Measure")
        self.take(self.window.measure, "busy")

    def design(self) -> None:
        design = self.window.design
        self.take(design, "busy")
        for tab, key in (2, "network.layers"), (3, "training.batch"):
            design.previews.setCurrentIndex(tab)
            design.form.widget(key)
            self.take(design, f"tab{tab}")
        design.form.widget("network.node_time").setText("100")
        self.take(design, "wrong")
        design.form.advanced.setChecked(False)
        self.session.choose_recipe("digits")

    def table(self, home: Path) -> None:
        """Of made-up measurements."""
        random = np.random.default_rng(0)
        power, width = random.uniform(1, 9, (2, 200)).round(2)
        columns = {
            "sample": range(1, 201),
            "power (mW)": power,
            "pulse width (ps)": width,
            "coating": random.choice(["gold", "none"], 200).tolist(),
            "damaged": np.where(power > 1.2 * width, "yes", "no").tolist(),
        }
        write_csv(home / "mirrors.csv", columns)
        self.window.design.use_data(home / "mirrors.csv", "table")
        with contextlib.chdir(home):
            self.window.design.form.widget("data.path").setText("mirrors.csv")
            self.take(self.window.design, "table")

    def predict(self) -> None:
        predict = self.window.predict
        self.window.show_panel(predict)
        self.wait(lambda: not self.session.errands)
        for rig in "model", "sim:bench":
            self.session.choose_rig(rig)
            self.press(predict, "Evaluate")
        self.take(predict, "busy")

    def queue(self) -> None:
        window, queue = self.window, self.window.queue
        for nodes in 65, 125:
            changes = {"network.nodes": nodes, "in_loop.shots": 10, "in_loop.frugal": False}
            self.session.choose_recipe("digits")
            self.session.choose_recipe("digits", self.session.recipe.changed(changes))
            self.press(queue, "Add")
        for name in "narma10", "digits":
            self.session.choose_recipe(name)
            self.press(queue, "Add")
        self.press(queue, "Run queue", wait=False)
        self.wait(lambda: queue.items[2].run and window.train.curves.score.pending)
        self.take(queue, "busy")
        window.show_panel(window.train)
        self.wait(lambda: window.train.outcome.lines)
        self.take(window.train, "forecast")
        self.press(queue, "Hold queue", wait=False)
        self.press(window.train, "Stop")

    def book(self) -> None:
        book = self.window.book
        first, *_ = sorted(self.session.preferences.runs_folder.glob("digits*.h5"))
        for kind, text in ("name", "First try"), ("tags", "baseline"), ("note", "All defaults."):
            write_journal(first, kind, text)
        self.window.show_panel(book)
        self.wait(lambda: not self.session.errands)
        book.table.rows[-1].setSelected(True)
        self.take(book, "one")
        for row in book.table.rows[1:]:
            row.setSelected(True)
        for tab, state in enumerate(("busy", "settings", "shots", "log")):
            book.tabs.setCurrentIndex(tab)
            self.take(book, state)

    def other_loops(self) -> None:
        window = self.window
        for kind in ("lab:3", "fixed", "host") if self.everything else ("lab:3",):
            self.session.choose_rig(f"sim:{kind}")
            self.wait(lambda: not self.session.busy)
            self.press(window.calibrate, "Calibrate")
            for panel in window.rig, window.design, window.calibrate:
                self.take(panel, kind.split(":")[0])
            window.show_panel(window.bench)
            self.press(window.bench, "Play once")
            self.take(window.bench, kind.split(":")[0])
        self.session.choose_rig("sim:bench")
        self.wait(lambda: not self.session.busy)

    def bench(self, home: Path) -> None:
        window = self.window
        self.press(window.rig, "New rig")
        window.rig.form.widget("channels")
        self.take(window.rig, "new")
        with Server("sim:bench", self.session.recipe.nominal()) as server:
            rig = server.rig.changed({"name": "Emulated instruments"})
            (home / "emulated.toml").write_text(rig.to_toml(), encoding="utf-8")
            window.open(home / "emulated.toml")
            window.log.clear()
            window.commands.actions["Connect"].trigger()
            self.wait(lambda: not self.session.busy)
            self.press(window.rig, "Check")
            for _ in range(2):
                self.press(window.calibrate, "Calibrate")
            window.rig.form.widget("channels")
            self.take(window.rig, "busy")
            window.calibrate.tabs.setCurrentIndex(1)
            self.take(window.calibrate, "fits")
            window.show_panel(window.bench)
            self.press(window.bench, "Play", wait=False)
            self.wait(lambda: window.bench.scope.curve.lines)
            self.press(window.bench, "Set reference", wait=False)
            window.bench.bias.box.setValue(window.bench.bias.box.value() + 1)
            self.take(window.bench, "busy")
            self.session.stop()
            self.wait(lambda: not self.session.busy)
            self.table(home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    folder = parser.parse_args().all
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(LABFIT_HOME=home, QT_QPA_PLATFORM="offscreen")
        tour = Tour(folder or Path(__file__).with_suffix(""), everything=bool(folder))
        tour.folder.mkdir(exist_ok=True)
        try:
            for panel in tour.window.panels:
                tour.take(panel, "empty")
            tour.train()
            tour.predict()
            tour.design()
            tour.queue()
            tour.book()
            tour.measure()
            tour.other_loops()
            tour.bench(Path(home))
        finally:
            tour.session.close()


if __name__ == "__main__":
    main()
