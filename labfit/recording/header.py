"""What a run says about itself before its first step."""

import tomllib
from dataclasses import dataclass


@dataclass(frozen=True)
class Header:
    recipe: str  # TOML, with every change applied
    recipe_name: str
    rig: str  # its name: "model", "sim:..." or the name in the rig file
    rig_file: str  # TOML, or "" if there is none
    simulated: bool
    seed: int
    command: str  # repeats the run
    schema: str  # JSON: the data's task, sizes, names and scaling
    metric: str
    parameters: int

    @property
    def digital_recurrence(self) -> bool:
        """Whether the computer closed the loop."""
        return bool(tomllib.loads(self.rig_file).get("loop", {}).get("feedback") == "host")
