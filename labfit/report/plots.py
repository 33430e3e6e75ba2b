"""A run as charts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labfit.charts import TIME, Chart, Image, Line, held, spans_decades
from labfit.data.dataset import Schema
from labfit.files import File
from labfit.model.signals import Array, Signals
from labfit.model.solver import respond
from labfit.recording.run import Columns, Run
from labfit.report.export import recorded_shot, solved_example
from labfit.shots.alignment import frames_x
from labfit.training.trained import Trained

METRICS = {"accuracy": "accuracy", "nmse": "NMSE", "mse": "MSE"}
PLACES = {"pretraining": ", on the twin", "training": ", in the loop"}
LEAST_SPAN = 0.01  # of a drift plot, so that rounding errors do not look like drift
MAX_POINTS, MAX_CLASSES, MAX_ARMS, MAX_CYCLES = 4000, 40, 4, 4


def _thinned(label: str, x: Array, y: Array, colour: int = 0) -> Line:
    part = slice(None, None, len(x) // MAX_POINTS + 1)
    return Line(label, x[part].astype(float), y[part], colour)


def _learning(name: str, step: str, lines: list[Line]) -> Chart:
    name = name[0].upper() + name[1:]
    return Chart(name, (step, ""), (name, ""), lines, log_y=spans_decades(lines))


def curves(run: Run) -> list[list[Chart]]:
    """Loss and score for each stage, since a few shots in the loop follow thousands of steps."""
    training, validation = run.curve("training"), run.curve("validation")
    stages = list(dict.fromkeys(training["stage"]))

    def chart(stage: str, key: str, name: str) -> Chart:
        rows, checks = training["stage"] == stage, validation["stage"] == stage
        lines = [
            _thinned("Training", training["step"][rows], training[key][rows]),
            Line("Validation", validation["step"][checks], validation[key][checks], 1, "dots"),
        ]
        return _learning(name, "Step" + PLACES[stage] * (len(stages) > 1), lines)

    score = METRICS[run.header.metric]
    return [[chart(stage, "loss", "loss"), chart(stage, "score", score)] for stage in stages]


def overlaid(runs: Sequence[tuple[int, Run]], metric: str) -> list[Chart]:
    losses, scores = [], []
    for number, run in runs:
        training, checks = run.curve("training"), run.curve("validation")
        losses.append(_thinned(f"Run {number}", training["step"], training["loss"], number - 1))
        scores.append(Line(f"Run {number}", checks["step"], checks["score"], number - 1, "marked"))
    return [
        _learning("training loss", "Step", losses),
        _learning(f"validation {METRICS[metric]}", "Step", scores),
    ]


def outcome(schema: Schema, outputs: Array, targets: Array) -> list[Chart]:
    names = schema.output_names or [f"Output {k + 1}" for k in range(schema.outputs)]
    counted = ~np.isnan(targets[..., 0])
    outputs, targets = outputs[counted], targets[counted]
    if schema.task == "classification":
        return [_confusion(names, outputs, targets)]
    if schema.task == "operator":
        x, lines = np.arange(float(schema.outputs)), []
        for k, (target, output) in enumerate(zip(targets[:3], outputs, strict=False)):
            lines += [
                Line("Target" * (not k), x, target, k),
                Line("Output" * (not k), x, output, k, "dots"),
            ]
        return [Chart("Outputs", ("Sample point of the first examples", ""), ("Value", ""), lines)]
    charts = []
    if schema.task == "forecast":
        x = np.arange(float(len(targets)))[:200]
        lines = [
            Line("Target", x, targets[:200, 0], -1),
            Line("Forecast", x, outputs[:200, 0], 0, "dots"),
        ]
        charts.append(Chart("Forecast", ("Step of the test split", ""), (names[0], ""), lines))
    for k, name in enumerate(names[:3] if schema.task != "forecast" or names[1:] else ()):
        ends = np.array([np.nanmin(targets[:, k]), np.nanmax(targets[:, k])])
        dots = replace(_thinned("", targets[:, k], outputs[:, k]), style="dots")
        lines = [dots, Line("", ends, ends, -1)]
        charts.append(Chart(name, (f"True {name}", ""), ("Predicted", ""), lines))
    return charts


def _confusion(names: Sequence[str], outputs: Array, targets: Array) -> Chart:
    said, true = outputs.argmax(-1), targets.argmax(-1)
    shown = np.sort(np.argsort(-np.bincount(true, minlength=len(names)))[:MAX_CLASSES])
    place = np.full(len(names), len(shown))
    place[shown] = range(len(shown))
    labels = [names[k] for k in shown] + ["(others)"] * (len(shown) < len(names))
    counts = np.zeros((len(labels),) * 2)
    np.add.at(counts, (place[true], place[said]), 1)
    image = Image("Examples", counts, labels)
    return Chart("Confusion", ("Predicted class", ""), ("True class", ""), image=image)


def example(trained: Trained, data: File | None) -> tuple[Signals, Array, Array | None]:
    """The signals of one example, its predicted x, and its measured x if it has one."""
    if trained.run.header.rig_file:
        shot, model = recorded_shot(trained.run, -1)
        signals, measured = shot.signals, frames_x(shot)[0]
    else:
        (signals, model), measured = solved_example(trained, data), None
    signals = replace(signals, J=signals.J[..., :1])
    return signals, respond(model, signals)[0], measured


def frame(signals: Signals, predicted: Array, measured: Array | None) -> list[Chart]:
    """The first cycles of one example. Both x are (cycles, cells)."""
    clock, cycles = signals.clock, min(signals.clock.cycles, MAX_CYCLES)
    J, b, M = signals.on_cells()
    drives = {("J", "rad"): J[0], ("b", "rad"): b}
    drives |= {(f"M{d + 1}", ""): weights for d, weights in enumerate(M[:MAX_ARMS])}
    rows = {y: [held("", values[:cycles], clock.cell)] for y, values in drives.items()}
    t = clock.cell * (np.arange(cycles * clock.cells) + 0.5)
    rows["x", ""] = [Line("Predicted x", t, predicted[:cycles].ravel(), 1)]
    if measured is not None:
        rows["x", ""].insert(0, Line("Measured x", t, measured[:cycles].ravel(), 0, "wide"))
        rows["Residual", ""] = [Line("", t, (measured - predicted)[:cycles].ravel(), -1)]
    rules = [clock.period * cycle for cycle in range(1, cycles)]
    return [Chart(y[0], TIME, y, lines, rules=rules) for y, lines in rows.items()]


def drift(readings: Columns) -> list[Chart]:
    rows = {
        ("Phase", "rad"): np.unwrap(readings["phase"]),
        ("Error", "rad"): readings["error"],
        ("Gain", "V"): readings["gain"],
        ("Residual in x", ""): readings["residual"],
    }
    shots = np.arange(len(readings["phase"]), dtype=float)
    lines = {y: replace(_thinned("", shots, values), style="dots") for y, values in rows.items()}
    return [
        Chart(y[0], ("Shot", ""), y, [line], least_span=LEAST_SPAN)
        for y, line in lines.items()
        if len(shots)
    ]
