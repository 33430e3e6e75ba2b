"""Sweeps: a run for each point of a grid of settings and rigs."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from labfit.data.load import load
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice, Progress
from labfit.files import File
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.sweeps.cluster import on_cluster
from labfit.sweeps.grid import Loader, grid
from labfit.sweeps.results import Point, Swept, check_summary
from labfit.training.recipe import Recipe
from labfit.training.runs import resume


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
    check_summary(folder)
    dataset_of = cache(load)
    points = grid(str(recipe), base, dict(changes or {}), vary or {}, rigs, folder, dataset_of)
    waiting = [p for p in points if not p.is_finished()]
    if skipped := len(points) - len(waiting):
        control.emit(Notice(f"{skipped} of {len(points)} points are finished already."))
    folder.mkdir(parents=True, exist_ok=True)

    def outcomes() -> Generator[tuple[Point, str], None, None]:
        if remote := [p for p in waiting if p.is_remote]:
            datasets = {p.recipe.data: dataset_of(p.recipe.data) for p in remote}
            yield from on_cluster(remote, datasets, scheduler, workers, control)
        yield from _on_rigs([p for p in waiting if not p.is_remote], dataset_of, control)

    failures = {point.label: "The sweep was stopped first." for point in waiting}
    control.emit(Progress("Sweep", skipped, len(points)))
    try:
        with closing(outcomes()) as ended:  # so that an error here turns an open rig off at once
            for done, (point, failure) in enumerate(ended, skipped + 1):
                del failures[point.label]
                if failure:
                    failures[point.label] = failure
                    control.emit(Notice(f"{point.label} failed: {failure}", warning=True))
                control.emit(Progress("Sweep", done, len(points)))
    except Stopped:
        Swept(points, failures).summarise(folder)
        control.emit(Notice("The finished points are kept. Start the sweep again to go on."))
        raise
    swept = Swept(points, failures)
    swept.summarise(folder)
    if identical := swept.identical():
        text = f"These points trained exactly alike, so what differs has no effect: {identical}."
        control.emit(Notice(text, warning=True))
    return swept


def _on_rigs(
    points: list[Point], dataset_of: Loader, control: Control
) -> Iterator[tuple[Point, str]]:
    """A rig stays open between its points, to keep the laser warm, until it is at fault.

    No other rig file then gets its instruments, since someone may have turned them off.
    """
    halted: set[str] = set()
    for rig in dict.fromkeys(point.rig for point in points):
        left = [point for point in points if point.rig == rig]
        try:
            with connect(rig, left[0].recipe.nominal(), control) as bench:
                if halted & (identities := set(bench.identities.values())):
                    raise RigError("Not tried, after another rig file of this bench had failed.")
                halted |= identities
                while left:
                    point, failure = left[0], ""
                    try:
                        if point.path.exists():
                            resume(point.path, bench, control=control)
                        else:
                            point.train(bench, point.path, dataset_of(point.recipe.data), control)
                    except (Stopped, RigError):
                        raise
                    except LabFitError as error:
                        failure = str(error)
                    yield left.pop(0), failure
                with suppress(RigError):  # its own points are done, and leaving turns it off
                    bench.verify()
                    halted -= identities
        except LabFitError as error:
            # With no point left to fail, it is about turning the outputs off.
            if isinstance(error, Stopped) or not left:
                raise
            yield left[0], str(error)
            yield from ((point, "Not tried, after the rig had failed.") for point in left[1:])
