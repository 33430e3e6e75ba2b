"""Sweeps: a run for each point of a grid of settings and rigs."""

import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from labfit.data.load import load
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice, Progress
from labfit.recording.run import Run
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.training.cluster import on_cluster
from labfit.training.points import Point, Swept
from labfit.training.recipe import Recipe
from labfit.training.runs import File, resume

MAX_POINTS = 10_000


def sweep(
    recipe: File,
    out: File,
    *,
    vary: Mapping[str, Sequence[object]] | None = None,
    rigs: Sequence[str] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    data: File | None = None,
    changes: Mapping[str, object] | None = None,
    control: Control | None = None,
) -> Swept:
    """Train every combination of the values in `vary` on every rig, into the folder `out`.

    Points on the model and on simulated benches run on Dask: on a local cluster of `workers`,
    or through a `scheduler`. Points on a rig file run here, one after another.
    """
    control, folder = control or Control(), Path(out).expanduser()
    base = Recipe.resolve(recipe, changes, data)
    points = _grid(str(recipe), base, dict(changes or {}), vary or {}, rigs or [base.rig], folder)
    waiting = [p for p in points if not (p.path.exists() and Run(p.path).result)]
    if skipped := len(points) - len(waiting):
        control.emit(Notice(f"{skipped} of {len(points)} points are finished already."))
    datasets = {settings: load(settings) for settings in {p.recipe.data for p in waiting}}
    folder.mkdir(parents=True, exist_ok=True)
    remote = [p for p in waiting if p.rig == "model" or p.rig.startswith("sim:")]
    outcomes = itertools.chain(
        on_cluster(remote, datasets, scheduler, workers, control) if remote else (),
        _on_rigs([p for p in waiting if p not in remote], control),
    )
    failures = {}
    control.emit(Progress("Sweep", skipped, len(points)))
    for done, (point, failure) in enumerate(outcomes, skipped + 1):
        if failure:
            failures[point.label] = failure
            control.emit(Notice(f"{point.label} failed: {failure}", warning=True))
        control.emit(Progress("Sweep", done, len(points)))
    swept = Swept(points, failures)
    swept.summarise(folder)
    return swept


def _grid(
    name: str,
    base: Recipe,
    changes: dict[str, object],
    vary: Mapping[str, Sequence[object]],
    rigs: Sequence[str],
    folder: Path,
) -> list[Point]:
    """Every point is checked before any runs."""
    axes: list[Sequence[Any]] = [*vary.values(), rigs]
    grid = list(itertools.islice(itertools.product(*axes), MAX_POINTS + 1))
    if not 0 < len(grid) <= MAX_POINTS:
        raise LabFitError(f"A sweep needs from 1 to {MAX_POINTS:,} points. Change --vary.")
    points = {}
    for *values, rig in grid:
        varied = dict(zip(vary, values, strict=True))
        recipe = Recipe.resolve(base, varied)
        # The name depends on all settings, so a file is reused only for the very same point.
        digest = hashlib.sha256((recipe.to_toml() + rig).encode()).hexdigest()[:8]
        words = re.sub(r"[^\w.]+", "-", " ".join(map(str, [*values, Path(rig).name])))
        found = next(folder.glob(f"*-{digest}.h5"), None)
        path = found or folder / f"{words.strip('-.')[:80]}-{digest}.h5"
        points[digest] = Point(name, recipe, changes | varied, varied, rig, path)
    return list(points.values())


def _on_rigs(points: list[Point], control: Control) -> Iterator[tuple[Point, str]]:
    """A rig stays open between its points, to keep the laser warm, until it is at fault."""
    for rig in dict.fromkeys(point.rig for point in points):
        left = [point for point in points if point.rig == rig]
        try:
            with connect(rig, left[0].recipe.nominal(), control) as bench:
                while left:
                    failure = ""
                    try:
                        if left[0].path.exists():
                            resume(left[0].path, bench, control=control)
                        else:
                            left[0].train(bench, left[0].path, None, control)
                    except (Stopped, RigError):
                        raise
                    except LabFitError as error:
                        failure = str(error)
                    yield left.pop(0), failure
        except Stopped:
            raise
        except LabFitError as error:
            yield from ((point, str(error)) for point in left)
