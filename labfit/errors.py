"""Errors that a user can act on. Their text is a sentence with the cause and the remedy."""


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
