"""How results and their rigs are worded, and what tells one recipe from another."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self, cast

from labfit.errors import LabFitError
from labfit.measurements.record import Measurement
from labfit.recording.header import Header
from labfit.settings import flat
from labfit.training.events import Metric, Result, figure
from labfit.training.recipe import Recipe

DIGITAL = "digital recurrence"
SHORT = " ▲ far short of its twin"
UNSET = "not set"
# Typing a value for one of the latter also changes the former.
FOLLOWING = {
    "network.adapt": {"network.nodes", "network.node_time"},
    "in_loop.frugal": {"in_loop.shots"},
}
PLUMBING = ("address", "driver", "timeout", "retries", "ramp")


class Origin(NamedTuple):
    """Where a result came from."""

    rig: str
    simulated: bool
    digital: bool = False  # the computer closed the loop

    @classmethod
    def of(cls, header: Header) -> Self:
        return cls(header.rig, header.simulated, header.digital_recurrence)

    @classmethod
    def measured(cls, made: Measurement) -> Self:
        return cls(made.rig, made.simulated, made.digital_recurrence)

    @property
    def marks(self) -> str:
        """What follows any result from it."""
        marks = ["simulated"] * self.simulated + [DIGITAL] * self.digital
        return f" ({', '.join(marks)})" * bool(marks)

    def __str__(self) -> str:
        return Path(self.rig).name + self.marks


def score_name(metric: str) -> str:
    return "Accuracy" if metric == "accuracy" else metric.upper()


def score_text(metric: str, score: float) -> str:
    return figure(cast(Metric, metric), score)


def remarks(result: Result) -> str:
    """What stands beside a score, the caveats first."""
    every = *result.caveats(), result.verdict, result.comparison(), result.uncertainty()
    return " ".join(filter(None, every))


def differing(every: Sequence[dict[str, str]]) -> list[str]:
    """The keys whose values differ: the recipe's first, and how instruments are reached last."""

    def rank(key: str) -> tuple[bool, bool, bool]:
        return key.startswith("version."), key.endswith(PLUMBING), key.startswith("rig.")

    keys = dict.fromkeys(key for each in every for key in each)
    # Beside a run on the model, every line of a rig file would count as a difference.
    with_rigs = [each for each in every if "rig.name" in each]
    among = {
        key: with_rigs if key.startswith("rig.") and key != "rig.used" else every for key in keys
    }
    found = [key for key in keys if len({e.get(key) for e in among[key]}) > 1]
    return sorted((key for key in found if not FOLLOWING.get(key, set()) & {*found}), key=rank)


def stated(settings: dict[str, str], keys: Sequence[str]) -> str:
    return "; ".join(f"{key} = {settings.get(key, UNSET)}" for key in keys)


def edits(name: str, recipe: Recipe) -> str:
    """How a recipe differs from the built-in one or the file that it came from."""
    try:
        old = flat(Recipe.find(name).as_written())
    except LabFitError:
        return ""
    new = flat(recipe.as_written())
    return stated(new, differing([new, old]))
