"""Saving pictures."""

from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtWidgets import QWidget

from labfit.app import theme
from labfit.app.panels.panel import Commands
from labfit.errors import LabFitError
from labfit.files import new_file


def save_picture(commands: Commands, widget: QWidget, simulated: bool) -> None:
    def save(path: Path) -> None:
        with new_file(path) as draft:
            if not picture.save(str(draft)):
                raise LabFitError(f"Cannot write {path}. Name a PNG file in your own folders.")
        commands.session.log(f"Saved {path.name}.")

    picture = widget.grab()  # now, since a live plot moves on while the dialog is open
    if simulated:
        with QPainter(picture) as painter:
            painter.setPen(QColor(theme.current.muted))
            corner = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
            painter.drawText(widget.rect().adjusted(0, 0, -8, -4), corner, "Simulated")
    commands.pick("Save a picture", "PNG (*.png)", save, "picture.png")
