"""Errors and notices as the window words them: with buttons in the place of commands."""

import re
import traceback
from datetime import datetime

from labfit.errors import LabFitError, Remedy
from labfit.folders import folder

BUTTONS = {
    Remedy.CALIBRATE: "press Calibrate",
    Remedy.CLEAR_TRIP: "press Clear trip in the Rig panel",
    Remedy.DATA: "in the Design panel, with Load data",
    Remedy.CONFIRM_LOAD: "press Measure load, under Loads in the Rig panel",
    Remedy.NEW_RIG: "press New rig in the Rig panel",
    Remedy.OFF: "STOP",
    Remedy.RESUME: "select it in the Lab book and press Resume.",
}


def reworded(text: str) -> str:
    for remedy in Remedy:
        text = re.sub(".*".join(map(re.escape, remedy.split("{}"))), BUTTONS[remedy], text)
    return text


def sentence(error: BaseException) -> str:
    """Any error as a sentence with a remedy. The details of an unforeseen one go to a file."""
    if isinstance(error, LabFitError):
        return reworded(str(error))
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Choose another place."
    text = f"LabFit met a fault of its own ({type(error).__name__}: {error}). Try again"
    try:
        with (path := folder("app") / "faults.log").open("a", encoding="utf-8") as file:
            file.writelines([f"{datetime.now()}\n", *traceback.format_exception(error)])
    except OSError:
        return f"{text}."
    return f"{text}, and if it comes back send {path} to the developers."
