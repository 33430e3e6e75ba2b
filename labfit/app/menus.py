"""The menus: one for each panel's commands, and File and View for the window's own."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QActionGroup
from PyQt6.QtWidgets import QMenu, QMenuBar

from labfit.app import theme
from labfit.app.plots.plot import Plot
from labfit.app.saving import save_picture
from labfit.errors import LabFitError

if TYPE_CHECKING:
    from labfit.app.window import Window

ALL_FILES = "Runs, recipes, rigs and data (*.h5 *.toml *.csv *.tsv *.txt *.xlsx *.npz);;All (*)"


class Menus(QMenuBar):
    def __init__(self, window: "Window") -> None:
        super().__init__()
        self._window, self._plots = window, window.findChildren(Plot)
        self.recent = QMenu("Open recent", self)
        self._file(self._menu("&File"))
        self._view(self._menu("&View"))
        for panel in window.panels:
            self._menu(panel.title).addActions(panel.commands.actions.values())
        for plot in self._plots:
            plot.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
            plot.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
            plot.addActions(window.commands.actions[name] for name in ("Save plot", "Show all"))

    def _menu(self, title: str) -> QMenu:
        self.addMenu(made := QMenu(title, self))
        made.setToolTipsVisible(True)
        return made

    def _file(self, menu: QMenu) -> None:
        window, add = self._window, self._window.commands.add
        ask = partial(window.commands.pick, "Open", ALL_FILES, window.open)
        menu.addAction(add("Open…", "Open a run, recipe, rig, trace or data.", ask, key="Ctrl+O"))
        menu.addMenu(self.recent)
        menu.aboutToShow.connect(self._list_recent)
        menu.addAction(add("Save plot…", "Save the plot last pointed at.", self._save_plot))
        whole = partial(save_picture, window.commands, window, False)
        menu.addAction(add("Save window…", "Save the window as a picture.", whole))
        menu.addSeparator()
        menu.addAction(window.commands.actions["STOP"])
        menu.addAction(add("Quit", "Turn outputs off and close.", window.close, key="Ctrl+Q"))

    def _view(self, menu: QMenu) -> None:
        window, add = self._window, self._window.commands.add
        for number, panel in enumerate(window.panels, 1):
            show = partial(window.show_panel, panel)
            menu.addAction(add(panel.title, panel.purpose, show, key=f"Ctrl+{number}"))
        menu.addSeparator()
        themes = QActionGroup(self)
        for name in theme.CHOICES:
            choose = partial(window.set_theme, name)
            action = add(f"{name} theme", f"Use the {name.lower()} colours.", choose)
            action.setCheckable(True)
            action.setChecked(name == window.session.memory.get("theme", "System"))
            themes.addAction(action)
        menu.addActions(themes.actions())
        menu.addSeparator()
        menu.addAction(add("Show all", "Undo the zoom of every plot.", self._unzoom, key="Ctrl+0"))
        menu.addAction(window.commands.actions["Dismiss"])

    def _list_recent(self) -> None:
        session = self._window.session
        self.recent.clear()
        for name in session.memory.recent():
            opener = partial(session.guarded, self._window.open, Path(name))
            self.recent.addAction(name.replace("&", "&&"), opener)
        self.recent.setEnabled(not self.recent.isEmpty())

    def _unzoom(self) -> None:
        for plot in self._plots:
            plot.zoom_to(None)

    def _save_plot(self) -> None:
        if Plot.touched not in self._plots or not (Plot.touched and Plot.touched.isVisible()):
            raise LabFitError("No plot is chosen. Right-click the plot that you want to save.")
        save_picture(self._window.commands, Plot.touched, self._window.panel.simulated())
