"""Exporting a plot as a figure, and saving a picture of the window."""

import re
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from labfit.app.forms.commands import Commands
from labfit.app.forms.number import Number, commit_numbers
from labfit.app.widgets import label
from labfit.errors import LabFitError
from labfit.files import check_new, new_file
from labfit.report.figures import DPI, DPI_RANGE, SUFFIXES, WIDTH_RANGE, WIDTHS, Figure

FORMATS = ("PDF", "SVG", "PNG", "CSV")


class FigureDialog(QDialog):
    """Not modal, so that STOP stays in reach. It holds the figure as it was when it opened."""

    def __init__(self, commands: Commands, figure: Figure) -> None:
        if not any(chart.image or chart.lines for chart in figure.charts):
            raise LabFitError("This plot has no data yet, so there is nothing to export.")
        super().__init__(commands.owner)
        self._commands, self._figure = commands, figure
        session, get = commands.session, commands.session.preferences.get
        self.setWindowTitle("Export a figure")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.format = QComboBox()
        self.format.addItems(FORMATS)
        self.format.setCurrentText(get("figure/format", FORMATS[0]))
        self.millimetres = Number(
            "The width", "mm", *WIDTH_RANGE, get("figure/mm", WIDTHS["single"])
        )
        self.dpi = Number("The resolution", "dpi", *DPI_RANGE, get("figure/dpi", float(DPI)), True)
        choices = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(choices.Save | choices.Cancel)
        buttons.accepted.connect(partial(session.guarded, self.save))
        buttons.rejected.connect(self.close)
        self.setLayout(form := QFormLayout())
        form.addRow("Format", self.format)
        form.addRow("Width", self.millimetres)
        columns = "One column is about {single:g} mm, and two {double:g} mm.".format(**WIDTHS)
        form.addRow("", label(columns, "muted"))
        form.addRow("Resolution", self.dpi)
        form.addRow(buttons)
        for number in self.millimetres, self.dpi:
            number.refused.connect(lambda text: session.complain(LabFitError(text)))
        self.format.currentIndexChanged.connect(self._enable)
        self._enable()

    def save(self) -> None:
        def write(path: Path) -> None:
            work = partial(figure.write, check_new(path, *SUFFIXES), width, dpi)
            session.errand(work, lambda _: session.log(f"Saved {path.name}."), title="Exporting")

        commit_numbers(self)
        session, figure, kind = self._commands.session, self._figure, self.format.currentText()
        width, dpi = self.millimetres.value(), self.dpi.value()
        for key, value in {"format": kind, "mm": width, "dpi": dpi}.items():
            session.preferences.set(f"figure/{key}", value)
        name = "-".join(re.findall(r"\w+", figure.charts[0].title.lower())[:4]) or "figure"
        kinds = f"{kind} (*.{kind.lower()})"
        self._commands.pick("Export a figure", kinds, write, f"{name}.{kind.lower()}")
        self.close()

    def _enable(self) -> None:
        self.millimetres.setEnabled(self.format.currentText() != "CSV")
        self.dpi.setEnabled(self.format.currentText() == "PNG")


def save_picture(commands: Commands, widget: QWidget) -> None:
    def save(path: Path) -> None:
        with new_file(path) as draft:
            if not picture.save(str(draft)):
                raise LabFitError(f"Cannot write {path}. Name a PNG file in your own folders.")
        commands.session.log(f"Saved {path.name}.")

    picture = widget.grab()  # now, since a live plot moves on while the dialog is open
    commands.pick("Save a picture", "PNG (*.png)", save, "picture.png")
