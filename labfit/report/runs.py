"""The PDF report of one run or several."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control, Progress
from labfit.files import File, check_new
from labfit.model.solver import respond
from labfit.recording.label import OPERATORS
from labfit.recording.run import Run
from labfit.report import plots
from labfit.report.contribution import contribution
from labfit.report.document import GREY, Document, document
from labfit.report.export import recorded_shot, solved_example
from labfit.rig.names import RigName
from labfit.rig.settings import RigSettings
from labfit.settings import flat, si
from labfit.shots.alignment import frames_x
from labfit.training.trained import Trained

SIMULATED = "SIMULATED, not measured on a rig"
LOG_LINES = 40


def write_report(
    runs: File | Sequence[File],
    out: File,
    *,
    data: File | None = None,
    baselines: bool | None = None,
    control: Control | None = None,
) -> int:
    """Write a PDF file, and return its number of pages.

    With `baselines`, the network without feedback is trained now, from each run's data; by
    default only if that takes a few seconds. `data` says where those data have moved.
    """
    out = check_new(out, ".pdf")
    control = control or Control()
    every = [Trained(run) for run in ([runs] if isinstance(runs, str | Path) else runs)]
    if not every:
        raise LabFitError("A report needs a run. Name at least one.")
    with document(out, ", ".join(trained.run.path.name for trained in every)) as page:
        if len(every) > 1:
            _comparison(page, every)
        for number, trained in enumerate(every, 1):
            control.check()
            run = trained.run
            name = f"Run {number}: " * (len(every) > 1) + run.path.name
            page.section(name, SIMULATED * run.header.simulated)
            _summary(page, trained)
            contribution(page, trained, data, baselines, control)
            _learning(page, trained)
            _signals(page, trained, data)
            _rig(page, trained)
            _records(page, run)
            control.emit(Progress("Writing the report", number, len(every)))
    return page.pages


def _outcome(run: Run) -> str:
    if result := run.result:
        return f"{plots.METRICS[run.header.metric]} {result[f'test_{run.header.metric}']:.4g}"
    return f"none: {run.status}"


def _rig_name(run: Run) -> str:
    name = "the model" if RigName(run.header.rig).is_model else run.header.rig
    return name + " (simulated)" * run.header.simulated


def _comparison(page: Document, every: list[Trained]) -> None:
    runs = [trained.run for trained in every]
    simulated = [run.header.simulated for run in runs]
    stamp = SIMULATED if all(simulated) else "Includes SIMULATED runs" * any(simulated)
    page.section("Comparison", stamp)
    page.heading(f"{len(runs)} runs", size=16)
    rows = [("Run", "File", "Rig", "Test result", "Shots")]
    rows += [
        (str(n), run.path.name, _rig_name(run), _outcome(run), f"{run.shot_counts().total():,}")
        for n, run in enumerate(runs, 1)
    ]
    page.table(rows, (1, 5, 5, 3.3, 1.4), head=True)
    for metric in dict.fromkeys(run.header.metric for run in runs):
        page.heading(f"Curves: {plots.METRICS[metric]}", room=2.9)
        alike = [(n, run) for n, run in enumerate(runs, 1) if run.header.metric == metric]
        plots.overlaid(page, alike, metric)
    settings = [flat(_recipe(trained.run)) | _data(trained) for trained in every]
    differing = []
    for key in dict.fromkeys(key for each in settings for key in each):
        users: dict[str, list[str]] = {}
        for number, each in enumerate(settings, 1):
            users.setdefault(each.get(key, "not set"), []).append(str(number))
        if len(users) > 1:
            lines = (f"{value}\xa0({', '.join(numbers)})" for value, numbers in users.items())
            differing.append((key, ";  ".join(lines)))
    page.heading(
        "Settings that differ, with their runs" if differing else "The recipes are the same"
    )
    page.table(differing, (1, 2), head=False)


def _data(trained: Trained) -> dict[str, str]:
    """One path may have held other data for each run."""
    checksum = trained.schema.checksum
    return {"checksum of the data": checksum[:8]} if checksum else {}


def _recipe(run: Run) -> dict[str, Any]:
    """Without the description, and the default rig, which need not be the one that ran."""
    settings = tomllib.loads(run.header.recipe)
    return {key: value for key, value in settings.items() if key not in ("description", "rig")}


def _summary(page: Document, trained: Trained) -> None:
    run, network, result = trained.run, trained.recipe.network, trained.run.result
    page.heading(f"{run.header.recipe_name} on {_rig_name(run)}", size=16)
    if trained.recipe.description:
        page.text(trained.recipe.description)
    counts = run.shot_counts()
    shots = [f"{counts[name]:,} {name}" for name in ("calibration", "training", "evaluation")]
    chain = " → ".join(layer.kind for layer in network.layers)
    if network.has_loop:
        cycles = "recurrent" if network.recurrent else f"{network.cycles} cycles"
        chain += f"; {network.nodes} nodes of {si(network.node_time, 's')}, {cycles}"
    ending = (
        f", after {result['seconds']:,.1f} s" if result else f" at step {trained.state['step']:,}"
    )
    parameters = result["parameters"] if result else run.header.parameters
    rows = [
        ("Test result", _outcome(run)),
        ("Status", run.status + ending),
        ("Started", f"{run.started:%Y-%m-%d %H:%M:%S %Z}"),
        ("Network", f"{chain}; {parameters:,} parameters"),
        ("Shots", ", ".join(shots) if run.header.rig_file else "none"),
        ("Seed", str(run.header.seed)),
        ("Versions", ", ".join(f"{name} {version}" for name, version in run.versions.items())),
        *((f"Note, {note.time:%Y-%m-%d}", note.text) for note in run.notes()),
    ]
    page.table(rows, (1, 4), head=False)
    page.heading("To repeat this run")
    page.text(run.header.command, code=True)


def _learning(page: Document, trained: Trained) -> None:
    run = trained.run
    if len((training := run.curve("training"))["step"]):
        page.heading("Training", room=3.8)
        plots.curves(page, training, run.curve("validation"), run.header.metric)
        page.text("Training values include any dropout, noise and label smoothing.", color=GREY)
    if test := run.test_outputs():
        plots.outcome(page, trained.schema, *test)


def _signals(page: Document, trained: Trained, data: File | None) -> None:
    if not trained.recipe.network.has_loop:
        return
    try:
        if trained.run.header.rig_file:
            shot, model = recorded_shot(trained.run, -1)
            signals, measured = shot.signals, frames_x(shot)[0]
            text = "The first example of the last kept shot. The twin predicts x from J, b and M."
        else:
            (signals, model), measured = solved_example(trained, data), None
            text = "The first test example, solved on the model. Nothing was measured."
    except LabFitError as error:
        page.heading("Signals")
        page.text(f"They cannot be shown. {error}")
        return
    signals = replace(signals, J=signals.J[..., :1])
    predicted = respond(model, signals)[0]
    if measured is not None:
        text += f" It misses by {np.sqrt(np.mean((measured - predicted) ** 2)):.2g} rms."
    delays = [si(delay, "s") for delay in signals.delays]
    if len(delays) > plots.MAX_ARMS:
        delays[plots.MAX_ARMS :] = [f"and {len(delays) - plots.MAX_ARMS} more that are not shown"]
    page.heading("Signals", room=5.1)
    page.text(f"{text} Delays: {', '.join(delays) or 'none'}.")
    plots.frame(page, signals, predicted, measured)


def _rig(page: Document, trained: Trained) -> None:
    run = trained.run
    if not run.header.rig_file:
        return
    if len((readings := run.readings())["phase"]):
        page.heading("Drift", room=4)
        page.text(
            "From each shot's probe frames: the modulator's phase, the error that its "
            "correction left, the detector's gain, and the twin's misfit."
        )
        plots.drift(page, readings)
    page.heading("Calibration", room=1.5)
    if calibration := trained.calibration():
        page.text(
            f"The last one in use, made {calibration.created[:16].replace('T', ' ')} UTC. On fresh "
            f"shots the twin missed x by {calibration.residual:.2g} rms; the noise at rest was "
            f"{calibration.floor:.2g}. Uncertainties are one standard deviation."
        )
        cells = [(row.name, " ± ".join(row.texts())) for row in calibration.table()]
        page.table(_side_by_side(cells), (3.4, 4.4, 3.2, 4.8), head=False)
    elif trained.recipe.in_loop.calibrate:
        page.text("The run ended before it had one. The log says why.")
    else:
        page.text("None was used: the rig was taken to have its nominal values.")
    page.heading("Rig", room=2)
    page.table(_by_table(RigSettings.from_toml(run.header.rig_file).as_written()), (1, 4), False)


def _side_by_side(cells: list[tuple[str, str]]) -> list[tuple[str, ...]]:
    half = (len(cells) + 1) // 2
    return [
        left + right for left, right in zip(cells[:half], [*cells[half:], ("", "")], strict=False)
    ]


def _by_table(settings: dict[str, Any]) -> list[tuple[str, str]]:
    """A row for each table of a settings file."""
    tables: dict[str, list[str]] = {}
    for key, value in flat(settings).items():
        table, _, name = key.rpartition(".")
        tables.setdefault(table or "general", []).append(f"{name} = {value}".replace(" ", "\xa0"))
    return [(table, ";  ".join(values)) for table, values in tables.items()]


def _records(page: Document, run: Run) -> None:
    page.heading("Recipe")
    page.table(_by_table(_recipe(run)), (1, 4), head=False)
    if lines := [line for line in run.log() if line.kind not in OPERATORS]:
        page.heading("Log" if len(lines) <= LOG_LINES else f"Log: the last {LOG_LINES} lines")
        rows = [(f"{line.time:%H:%M:%S} {line.kind}", line.text) for line in lines[-LOG_LINES:]]
        page.table(rows, (1, 4), head=False)
