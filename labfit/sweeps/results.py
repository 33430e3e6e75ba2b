"""A sweep's points, and the table and plot of their results."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from labfit.data.dataset import Dataset
from labfit.data.source import checksum
from labfit.data.write import write_csv
from labfit.errors import LabFitError
from labfit.events import Control
from labfit.recording.run import Run
from labfit.rig.bench import Bench
from labfit.rig.names import RigName
from labfit.training.recipe import Recipe
from labfit.training.runs import train
from labfit.training.trained import Trained

LAST_COLUMNS = ("parameters", "training_shots", "seconds", "run", "error")
MARKS = {
    "simulated": "simulated",
    "digital_recurrence": "digital recurrence",
    "short_of_twin": "far short of its twin",
}


def check_summary(folder: Path) -> None:
    """A sweep replaces the summary of an earlier one, but no other file of that name."""
    if folder.is_file():
        raise LabFitError(f"{folder} is a file, but a sweep fills a folder. Use another name.")
    table = folder / "summary.csv"
    if not (table.is_file() and ",".join(LAST_COLUMNS).encode() in table.read_bytes()):
        for path in table, table.with_suffix(".png"):
            if path.exists():
                raise LabFitError(f"{path} is not from a sweep. Move it, or choose another folder.")


@dataclass(frozen=True)
class Point:
    name: str  # of the recipe
    recipe: Recipe  # with the changes made
    changes: dict[str, object]
    varied: dict[str, object]  # the changes that set it apart from the other points
    rig: str
    path: Path

    @property
    def label(self) -> str:
        return ", ".join([*(f"{key}={value}" for key, value in self.varied.items()), self.rig])

    @property
    def is_remote(self) -> bool:
        """Whether a worker may run it, which it may not on a rig file."""
        return not RigName(self.rig).is_file

    def is_finished(self) -> bool:
        try:
            return self.path.exists() and bool(Run(self.path).result)
        except LabFitError as error:
            raise LabFitError(f"{error} To train that point again, move the file away.") from None

    def train(self, rig: str | Bench, out: Path, dataset: Dataset, control: Control | None) -> None:
        options: dict[str, Any] = {"changes": self.changes, "name": self.name, "dataset": dataset}
        train(self.recipe, rig, out=out, control=control, **options)


@dataclass(frozen=True)
class Swept:
    points: list[Point]
    failures: dict[str, str]  # by the point's label

    @cached_property
    def _finished(self) -> list[tuple[Point, dict[str, Any], str]]:
        """Each point with its result and its weights' checksum, from one reading of its file."""
        finished = []
        for point in self.points:
            if point.label not in self.failures:
                trained = Trained(point.path)
                result = {"varied": point.varied} | (trained.run.result or {})
                result["validation"] = trained.state["best_score"]
                finished.append((point, result, checksum(trained.weights.values())))
        return finished

    @cached_property
    def results(self) -> dict[str, dict[str, Any]]:
        """By label: what `train` reports, and the validation score of the weights that it kept."""
        return {point.label: result for point, result, _ in self._finished}

    def identical(self) -> str:
        """The first two points with the same weights, if there are such."""
        seen: dict[tuple[str, str], str] = {}
        for point, _, weights in self._finished:
            if (first := seen.setdefault((point.rig, weights), point.label)) != point.label:
                return f"{first}; and {point.label}"
        return ""

    def as_json(self) -> dict[str, Any]:
        return {"runs": list(self.results.values()), "failures": self.failures}

    def _has(self, mark: str) -> bool:
        return any(result.get(mark) for result in self.results.values())

    def _score_key(self) -> str:
        keys = (key for result in self.results.values() for key in result)
        return next((key for key in keys if key.startswith("test_")), "test")

    def __str__(self) -> str:
        key, width = self._score_key(), max(len(point.label) for point in self.points) + 2
        lines = [f"{'Point':{width}}{'Validation':>12}{key.replace('_', ' ').capitalize():>15}"]
        for point in self.points:
            if result := self.results.get(point.label):
                scores = f"{result['validation']:12.4g}{result.get(key, math.nan):15.4g}"
                marks = (f"  {text}" for name, text in MARKS.items() if result.get(name))
                lines.append(f"{point.label:{width}}{scores}{''.join(marks)}")
            else:
                lines.append(f"{point.label:{width}}{'failed':>12}")
        return "\n".join(lines)

    def summarise(self, folder: Path) -> None:
        """Write summary.csv and summary.png anew. The run files hold all that they show."""
        key = self._score_key()
        rows = [
            {
                name: value if isinstance(value, int | float) else str(value)
                for name, value in p.varied.items()
            }
            | {"rig": p.rig, "error": self.failures.get(p.label, "")}
            | self.results.get(p.label, {})
            for p in self.points
        ]
        marks = (name for name in MARKS if name == "simulated" or self._has(name))
        names = [*self.points[0].varied, "rig", *marks, "validation", key, *LAST_COLUMNS]
        (folder / "summary.csv").unlink(missing_ok=True)
        write_csv(folder / "summary.csv", {n: [row.get(n, "") for row in rows] for n in names})
        self._plot(folder / "summary.png", key)

    def _plot(self, path: Path, key: str) -> None:
        from matplotlib.figure import Figure

        labels = [point.label for point in self.points]
        figure = Figure((8, min(1.6 + 0.25 * len(labels), 100)), layout="constrained")
        axes = figure.subplots()
        for name, marker, colour in ("validation", "o", "#0072B2"), (key, "x", "#D55E00"):
            scores = [self.results.get(label, {}).get(name, math.nan) for label in labels]
            axes.plot(scores, range(len(labels)), marker, color=colour, label=name.split("_")[0])
        for row, label in enumerate(labels):
            if label in self.failures:
                text, place = "no result: see summary.csv", axes.get_yaxis_transform()
                axes.text(0.01, row, text, color="#D55E00", va="center", transform=place)
        if not self.results:
            axes.set_xticks([])
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
        axes.set(xlabel=key.removeprefix("test_"), ylim=(len(labels), -1))
        axes.grid(alpha=0.3)
        marks = (
            f" ({MARKS[name]})" for name in ("simulated", "digital_recurrence") if self._has(name)
        )
        title = Path(self.points[0].name).stem + "".join(marks)
        axes.set_title(title, parse_math=False)
        figure.legend(loc="outside lower center", ncols=2)
        figure.savefig(path, dpi=120)
