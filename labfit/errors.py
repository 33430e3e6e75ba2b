"""Errors that a user can act on. Their text is a sentence with the cause and the remedy."""

from enum import StrEnum


class Remedy(StrEnum):
    """Parts of a message that name a command. The app puts its own button in the place of each."""

    CALIBRATE = "run `labfit calibrate`"
    CLEAR_TRIP = "run `labfit rig clear-trip`"
    CONFIRM_LOAD = "run `labfit rig confirm-load`"
    DATA = "with --data"
    NEW_RIG = "write a file with `labfit rig new FILE`"
    OFF = "`labfit rig off`"
    RESUME = "labfit resume {}"  # it ends its line


class LabFitError(Exception):
    """Shown to the user as it is, without a traceback."""


class SettingError(LabFitError):
    """Settings that are wrong. `problems` maps each dotted key to its sentence."""

    def __init__(self, problems: dict[str, str], source: str = "") -> None:
        super().__init__(problems, source)
        self.problems, self.source = problems, source

    def __str__(self) -> str:
        lines = [f"{key}: {text}" if key else text for key, text in self.problems.items()]
        return (f"In {self.source}, " if self.source else "") + "\n".join(lines)


class Stopped(LabFitError):
    """The operator stopped the work."""

    def __init__(self, text: str = "Stopped by the operator.") -> None:
        super().__init__(text)
