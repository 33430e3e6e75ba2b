"""An operator at the window: one who clicks buttons, types into forms and answers dialogs."""

import pytest
from PyQt6 import sip
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox, QFileDialog, QMessageBox, QToolButton

from labfit.app.window import Window
from labfit.folders import folder
from labfit.rig.settings import Nominal
from labfit_drivers.koheron import Ctl200
from labfit_sim.serve import Server

SMALL = {"training.steps": 60, "training.validations": 2, "in_loop.shots": 3, "in_loop.batch": 64}


class Operator:
    def __init__(self, qtbot, app):
        self.qtbot, self.app, self.window = qtbot, app, None
        self.restart()

    def restart(self):
        if self.window:
            self.quit()
        self.window = Window(self.app)
        self.session = self.window.session
        self.window.resize(1366, 728)
        self.window.show()
        self.window.activateWindow()

    def queue_a_failure(self):
        (path := folder("data") / "empty.csv").write_text("")
        self.session.choose_recipe("table")
        self.type(self.window.design, {"data.path": path})
        self.click(self.window.queue, "Add")

    def quit(self):
        self.window.leave()
        self.wait(lambda: not self.session.busy)
        self.window.close()
        self.session.close()
        sip.delete(self.window)

    @property
    def log(self):
        return self.window.log.toPlainText()

    @property
    def error(self):
        return self.window.banner.text.text() if self.window.banner.isVisible() else ""

    def wait(self, condition):
        try:
            self.qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)
        except self.qtbot.TimeoutError:
            pytest.fail(f"The window never got there. Its log:\n{self.log}")

    def settle(self):
        window, session = self.window, self.session
        self.wait(
            lambda: (
                not (session.busy or session.errands or window.redrawer.waiting())
                and not window.design.settle.isActive()
            )
        )

    def click(self, panel, name):
        if panel is not self.window:
            self.window.show_panel(panel)
        action = panel.commands.actions[name]
        (button,) = [b for b in panel.findChildren(QToolButton) if b.defaultAction() is action]
        assert button.isVisible() and button.isEnabled(), f"{name} cannot be pressed.\n{self.log}"
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def do(self, panel, name):
        self.click(panel, name)
        self.settle()

    def type(self, panel, values):
        self.window.show_panel(panel)
        for key, value in values.items():
            box = panel.form.widget(key)
            assert box.isVisible(), f"{key} is not in view."
            if isinstance(box, QComboBox):
                box.setCurrentIndex(box.findText(str(value), Qt.MatchFlag.MatchStartsWith))
            else:
                box.clear()
                self.qtbot.keyClicks(box, str(value))

    def shrink(self, **changes):
        values = SMALL | {f"in_loop.{k}": v for k, v in changes.items()}
        on_rig = not self.session.rig.is_model
        self.type(self.window.design, {k: v for k, v in values.items() if on_rig or k[0] == "t"})

    def dialog(self, kind=QMessageBox):
        return next((each for each in self.window.findChildren(kind) if each.isVisible()), None)

    def answer(self, text):
        (button,) = [b for b in self.dialog().buttons() if text in b.text()]
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def pick(self, path):
        dialog = self.dialog(QFileDialog)
        dialog.findChild(object, "fileNameEdit").setText(str(path))
        dialog.accept()

    def train_until(self, shots):
        self.click(self.window.train, "Start")
        self.wait(
            lambda: (self.window.train.job and self.window.train.shots >= shots) or self.error
        )
        assert not self.error


@pytest.fixture
def operator(qtbot, qapp):
    made = Operator(qtbot, qapp)
    yield made
    made.quit()


@pytest.fixture
def server():
    with Server("sim:bench:3", Nominal(), timeout=2) as running:
        yield running


@pytest.fixture
def rig_file(server, tmp_path):
    path = tmp_path / "emulated.toml"
    path.write_text(server.rig.to_toml(), encoding="utf-8")
    return path


@pytest.fixture
def lightings(monkeypatch):
    """Grows by one each time that the laser's driver sends the command that lights it."""
    sent, ask = [], Ctl200._ask

    def listen(driver, command):
        sent.extend([command] * (command == "lason 1"))
        return ask(driver, command)

    monkeypatch.setattr(Ctl200, "_ask", listen)
    return sent
