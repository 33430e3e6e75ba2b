"""What a rig decides of a recipe, and whether it can play the rest."""

import math
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from labfit.errors import LabFitError, SettingError
from labfit.rig.connect import Rig, reach
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal, RigSettings
from labfit.settings import si
from labfit.training.recipe import Recipe


def cells_on(recipe: Recipe, loop: Nominal) -> int:
    """The generator's samples in a cycle, if a rig with this loop can play the network."""
    network = recipe.network
    if not network.has_loop:
        raise LabFitError("This network has no loop for a rig to run. Use the rig `model`.")
    if network.nonlinearity == "tanh":
        problem = "a rig's modulator gives sin or sin2; use the rig `model`."
        raise SettingError({"network.nonlinearity": problem})
    cells = network.period * loop.sample_rate
    if not math.isclose(cells, round(cells), rel_tol=1e-9) or cells < network.nodes * (1 - 1e-9):
        problem = (
            f"a cycle of {si(network.period, 's')} is {cells:g} samples at this rig's "
            f"{si(loop.sample_rate, 'S/s')}, but must be a whole number, and at least one for "
            f"each node; use a multiple of {si(1 / loop.sample_rate, 's')}."
        )
        raise SettingError({"network.node_time": problem})
    try:
        network.check_delays(loop.delays if loop.feedback == "modulated" else ())
    except ValueError as error:
        raise SettingError({"network": f"the rig's {error}."}) from None
    return round(cells)


def decided_by(loop: Nominal) -> tuple[str, ...]:
    """The network's settings that a given loop has of its own. The host can make any delays."""
    return "response_time", "cells_per_node", *("delays", "delay_count") * (loop.feedback != "host")


def overridden(keys: Collection[str], rig: str, loop: Nominal | None) -> list[str]:
    """Those of the keys whose values this rig has of its own."""
    if not loop or RigName(rig).is_model:
        return []
    is_given = RigName(rig).is_file or loop.feedback == "fixed"
    own = ["noise", *decided_by(loop) * is_given]
    return [f"network.{key}" for key in own if f"network.{key}" in keys]


def refuse_overridden(keys: Collection[str], rig: str, loop: Nominal | None) -> None:
    """For changes that are meant to make a difference on this rig."""
    if unused := overridden(keys, rig, loop):
        problem = f"the rig {rig} has its own, so this would do nothing; use the rig `model`."
        raise SettingError(dict.fromkeys(unused, problem))


def settings_of(rig: Rig, recipe: Recipe) -> RigSettings:
    """Of a rig file, or of a simulated bench built for the recipe. No instrument is opened."""
    if isinstance(rig, RigSettings):
        return rig
    if not RigName(rig).is_preset:
        return RigSettings.read(Path(rig).expanduser())
    return _simulated(str(rig), recipe.nominal())


@lru_cache(maxsize=4)
def _simulated(rig: str, nominal: Nominal) -> RigSettings:
    with reach(rig, nominal) as reached:
        return reached.settings
