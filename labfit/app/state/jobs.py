"""Training and resuming as jobs, for the panels that start runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labfit.app.state.results import Origin
from labfit.app.state.session import Session
from labfit.data.dataset import Schema
from labfit.events import Control, Event, Notice
from labfit.recording.run import Columns, Run
from labfit.rig.bench import Bench
from labfit.rig.names import RigName
from labfit.training import runs
from labfit.training.events import Result, Started
from labfit.training.recipe import Recipe, built_in


@dataclass(frozen=True)
class Begun(Event):
    """A run as its file has it when work starts. Only a resumed one has curves."""

    run: Run
    recipe: Recipe
    schema: Schema
    training: Columns
    validation: Columns
    shots: int
    origin: Origin


def train(
    session: Session,
    name: str,
    recipe: Recipe,
    rig: RigName,
    twin: Path | None = None,
    **details: Any,
) -> None:
    folder = session.preferences.runs_folder

    def work(bench: Bench | str, control: Control) -> Result:
        folder.mkdir(parents=True, exist_ok=True)
        out = runs.new_run_path(folder, name)
        if name in built_in() and recipe == Recipe.find(name):
            return runs.train(name, bench, out=out, calibration=twin, control=control)
        # The run records a command that repeats it, which needs this recipe as a file.
        copy = out.with_suffix(".toml")
        with copy.open("x", encoding="utf-8") as file:
            file.write(recipe.with_data(recipe.data.path).to_toml())
        try:
            return runs.train(copy, bench, out=out, calibration=twin, control=control)
        finally:
            if not out.exists():
                copy.unlink()

    _start(session, f"Training {Path(name).stem}", recipe, rig, work, details)


def resume(session: Session, path: Path, **details: Any) -> None:
    header = Run(path).header

    def work(bench: Bench | str, control: Control) -> Result:
        return runs.resume(path, bench, control=control)

    recipe = Recipe.from_toml(header.recipe)
    _start(session, f"Resuming {path.stem}", recipe, RigName(header.rig), work, details)


def _start(
    session: Session,
    title: str,
    recipe: Recipe,
    rig: RigName,
    work: Callable[[Bench | str, Control], Result],
    details: dict[str, Any],
) -> None:
    def job(control: Control) -> Result:
        def introduce(event: Event) -> None:
            if isinstance(event, Started) and event.path:
                run = Run(event.path)
                schema = Schema.model_validate_json(run.header.schema)
                curves = run.curve("training"), run.curve("validation")
                origin = Origin.of(run.header)._replace(digital=event.digital_recurrence)
                tuned = Recipe.from_toml(run.header.recipe)
                control.emit(Begun(run, tuned, schema, *curves, run.shot_counts().total(), origin))

        control.check()
        control.emit(Notice(f"{title} on {Path(rig).name}."))
        with control.listening(introduce):
            return work(bench_or_model(session, rig, recipe), control)

    session.start(title, job, own_values=True, rig=rig, **details)


def bench_or_model(session: Session, rig: RigName, recipe: Recipe) -> Bench | str:
    """For a job."""
    return rig if rig.is_model else session.worker.bench(rig, recipe.nominal())
