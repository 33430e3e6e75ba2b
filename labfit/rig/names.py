"""What a rig's name stands for."""

from pathlib import Path
from typing import Self

MODEL, SIMULATED = "model", "sim:"


class RigName(str):
    """The name that commands take and runs record: `model`, `sim:...` or a rig file's path."""

    is_model: bool
    is_preset: bool  # one of the simulator's benches, in this process
    is_file: bool

    def __new__(cls, name: str | Path) -> Self:
        self = super().__new__(cls, name)
        self.is_model, self.is_preset = self == MODEL, self.startswith(SIMULATED)
        self.is_file = not (self.is_model or self.is_preset)
        return self
