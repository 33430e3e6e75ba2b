"""The PDF report of one run or several."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control, Progress
from labfit.files import File, check_new
from labfit.recording.label import OPERATORS
from labfit.recording.run import Run
from labfit.report import plots
from labfit.report.contribution import contribution
from labfit.report.document import Document, document
from labfit.report.drawing import GREY
from labfit.rig.names import RigName
from labfit.rig.settings import RigSettings
from labfit.settings import flat, si
from labfit.training.events import DIGITAL, Result
from labfit.training.trained import Trained
from labfit_calibration.calibration import Calibration
from labfit_calibration.plots import response_plots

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

    With `baselines`, the network without feedback is trained now, from each run's data.
    `data` says where those data have moved.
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
            run = trained.run
            name = f"Run {number}: " * (len(every) > 1) + run.path.name
            page.section(name, _stamp([run]))
            _summary(page, trained)
            contribution(page, trained, data, baselines, control)
            _learning(page, trained)
            _signals(page, trained, data)
            _rig(page, trained)
            _records(page, run)
            control.emit(Progress("Writing the report", number, len(every)))
            control.check()
    return page.pages


def _stamp(runs: list[Run]) -> str:
    """What every page says of these runs."""
    simulated = [run.header.simulated for run in runs]
    digital = [run.header.digital_recurrence for run in runs]
    parts = (
        SIMULATED if all(simulated) else "Includes SIMULATED runs" * any(simulated),
        "DIGITAL recurrence" if all(digital) else "Some DIGITAL recurrence" * any(digital),
    )
    return "; ".join(filter(None, parts))


def _outcome(run: Run) -> str:
    if result := run.result:
        return f"{plots.METRICS[run.header.metric]} {result[f'test_{run.header.metric}']:.4g}"
    return f"none: {run.status}"


def _rig_name(run: Run) -> str:
    name = "the model" if RigName(run.header.rig).is_model else run.header.rig
    marks = ["simulated"] * run.header.simulated
    marks += ["digital recurrence"] * run.header.digital_recurrence
    return name + f" ({', '.join(marks)})" * bool(marks)


def _comparison(page: Document, every: list[Trained]) -> None:
    runs = [trained.run for trained in every]
    page.section("Comparison", _stamp(runs))
    page.heading(f"{len(runs)} runs", size=16)
    rows = [("Run", "File", "Rig", "Test result", "Shots")]
    rows += [
        (str(n), run.path.name, _rig_name(run), _outcome(run), f"{run.shot_counts().total():,}")
        for n, run in enumerate(runs, 1)
    ]
    page.table(rows, (1, 5, 5, 3.3, 1.4), head=True)
    for metric in dict.fromkeys(run.header.metric for run in runs):
        alike = [(n, run) for n, run in enumerate(runs, 1) if run.header.metric == metric]
        page.heading(f"Curves: {plots.METRICS[metric]}", room=3.6 + 0.025 * len(alike))
        page.y += 0.025 * len(alike)  # for the legend's further rows
        page.charts(3.6, plots.overlaid(alike, metric))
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
    caveats = Result.from_json(result, run.header.metric).caveats() if result else []
    for caveat in dict.fromkeys([DIGITAL] * run.header.digital_recurrence + caveats):
        page.text(caveat, weight="bold")
    page.heading("To repeat this run")
    page.text(run.header.command, code=True)


def _learning(page: Document, trained: Trained) -> None:
    run = trained.run
    if stages := plots.curves(run):
        page.heading("Training", room=3.8)
        page.charts(3.5, *stages)
        page.text("Training values include any dropout, noise and label smoothing.", color=GREY)
    if not (test := run.test_outputs()):
        return
    first, *others = charts = plots.outcome(trained.schema, *test)
    if first.image:
        room = 0.45 + 0.065 * min(max(map(len, first.image.names)), 20)
        height = min(1.3 + 0.15 * len(first.image.names), 5.2) + room
        page.heading("On the test split", room=height)
        page.charts(height, charts, left=room, below=room)
        return
    page.heading("On the test split", room=2.5)
    if trained.schema.task in ("forecast", "operator"):
        page.charts(2.5, [first])
        charts = others
    if charts:
        page.charts(2.3, *([chart] for chart in charts), *[[]] * (len(charts) == 1))


def _signals(page: Document, trained: Trained, data: File | None) -> None:
    if not trained.recipe.network.has_loop:
        return
    try:
        signals, predicted, measured = plots.example(trained, data)
    except LabFitError as error:
        page.heading("Signals")
        page.text(f"They cannot be shown. {error}")
        return
    if measured is None:
        text = "The first test example, solved on the model. Nothing was measured."
    else:
        text = (
            "The first example of the last kept shot. The twin predicts x from J, b and M. "
            f"It misses by {np.sqrt(np.mean((measured - predicted) ** 2)):.2g} rms."
        )
    delays = [si(delay, "s") for delay in signals.delays]
    if len(delays) > plots.MAX_ARMS:
        delays[plots.MAX_ARMS :] = [f"and {len(delays) - plots.MAX_ARMS} more that are not shown"]
    charts = plots.frame(signals, predicted, measured)
    page.heading("Signals", room=1.1 + 0.64 * len(charts))
    if trained.run.header.digital_recurrence:
        text += " The computer's feedback is part of J."
    else:
        text += f" Delays: {', '.join(delays) or 'none'}."
    page.text(f"{text} Grey lines part the clock cycles.")
    page.charts(0.7 + 0.64 * len(charts), charts)


def _rig(page: Document, trained: Trained) -> None:
    run = trained.run
    if not run.header.rig_file:
        return
    if drift := plots.drift(run.readings()):
        page.heading("Drift", room=4)
        page.text(
            "From each shot's probe frames: the modulator's phase, the error that its "
            "correction left, the detector's gain, and the residual."
        )
        page.charts(3.8, drift, left=0.75)
    page.heading("Calibration", room=1.5)
    if calibration := trained.calibration():
        page.text(
            f"The last one in use, made {calibration.created[:16].replace('T', ' ')} UTC. On fresh "
            f"shots the twin missed x by {calibration.residual:.2g} rms; the noise at rest was "
            f"{calibration.floor:.2g}. Uncertainties are one standard deviation."
        )
        cells = [(row.name, " ± ".join(row.texts())) for row in calibration.table()]
        page.table(_side_by_side(cells), (3.4, 4.4, 3.2, 4.8), head=False)
        _twin(page, calibration)
    elif trained.recipe.in_loop.calibrate:
        page.text("The run ended before it had one. The log says why.")
    else:
        page.text("None was used: the rig was taken to have its nominal values.")
    page.heading("Rig", room=2)
    page.table(_by_table(RigSettings.from_toml(run.header.rig_file).as_written()), (1, 3.4), False)


def _twin(page: Document, calibration: Calibration) -> None:
    page.heading("The twin's blocks", room=3.2)
    page.text("The calibration found these, in the order in which a signal passes them.")
    page.table(calibration.findings(), (1, 4), head=False)
    charts = response_plots(calibration)
    page.y += 0.15  # for the legend's second row
    page.charts(2.5, charts[:1], charts[1:2])
    for chart in charts[2:]:
        page.charts(2.3, [chart], [])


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
    page.table(_by_table(_recipe(run)), (1, 3.4), head=False)
    if lines := [line for line in run.log() if line.kind not in OPERATORS]:
        page.heading("Log" if len(lines) <= LOG_LINES else f"Log: the last {LOG_LINES} lines")
        rows = [(f"{line.time:%H:%M:%S} {line.kind}", line.text) for line in lines[-LOG_LINES:]]
        page.table(rows, (1, 4), head=False)
