"""Saving settings and pictures, without losing what a file held before."""

import itertools
import shutil
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtWidgets import QWidget

from labfit.app import theme
from labfit.app.panels.panel import Commands
from labfit.app.state.session import Session
from labfit.errors import LabFitError
from labfit.files import check_new, new_file
from labfit.settings import Settings


def save_settings(session: Session, settings: Settings, path: Path) -> None:
    """A rig's calibrations belong to its file's name, so a file can be saved again under it."""
    text = settings.to_toml()
    if not path.exists():
        check_new(path, ".toml")
        with new_file(path) as draft:
            draft.write_text(text, encoding="utf-8")
        session.log(f"Saved {path.name}.")
        return
    try:
        type(settings).read(path)
    except LabFitError:  # it may be a run, or a rig under a recipe's dialog
        raise LabFitError(f"{path} holds something else. Use another name.") from None
    names = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
    backup = next(name for name in names if not name.exists())
    with new_file(backup) as draft:
        shutil.copyfile(path, draft)
    path.write_text(text, encoding="utf-8")
    session.log(f"Saved {path.name}. What it held before is in {backup.name}.")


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
