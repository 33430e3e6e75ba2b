"""The report's plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labfit.data.dataset import Schema
from labfit.model.signals import Array, Signals
from labfit.recording.run import Columns, Run
from labfit.report.document import COLOURS, GREY, Document, plain

METRICS = {"accuracy": "accuracy", "nmse": "NMSE", "mse": "MSE"}
PLACES = {"pretraining": ", on the twin", "training": ", in the loop"}
LEAST_SPAN = 0.01  # of a drift plot, so that rounding errors do not look like drift
MAX_POINTS, MAX_CLASSES, MAX_ARMS, MAX_CYCLES = 4000, 40, 4, 4


def _thinned(values: Array) -> slice:
    return slice(None, None, len(values) // MAX_POINTS + 1)


def _log_if_wide(axes: Any) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < 20 * low < high:
        axes.set_yscale("log")


def _legend(axes: Any, columns: int = 5) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=columns, borderaxespad=0)


def curves(page: Document, training: Columns, validation: Columns, metric: str) -> None:
    """A column for each stage, since a few shots in the loop follow thousands of steps."""
    stages = list(dict.fromkeys(training["stage"]))
    axes = np.reshape(page.plots(3.5, 2, len(stages)), (2, -1))
    for stage, (upper, lower) in zip(stages, axes.T, strict=True):
        for plot, key, label in (upper, "loss", "Loss"), (lower, "score", METRICS[metric]):
            for name, curve, style in ("Training", training, "-"), ("Validation", validation, "o"):
                steps, values = (curve[k][curve["stage"] == stage] for k in ("step", key))
                part, style = _thinned(steps), "." if len(steps) == 1 and style == "-" else style
                plot.plot(steps[part], values[part], style, markersize=3, label=name)
            plot.set_ylabel(label[0].upper() + label[1:])
            _log_if_wide(plot)
        lower.set_xlabel("Step" + PLACES[stage] * (len(stages) > 1))
        lower.locator_params(axis="x", integer=True, nbins=6)
    _legend(axes[0, -1])


def overlaid(page: Document, runs: Sequence[tuple[int, Run]], metric: str) -> None:
    loss, score = page.plots(2.9, 1, 2)
    for number, run in runs:
        style = {
            "color": COLOURS[(number - 1) % 7],
            "linestyle": ("-", "--", ":")[(number - 1) // 7 % 3],
        }
        training, validation = run.curve("training"), run.curve("validation")
        part = _thinned(training["step"])
        loss.plot(training["step"][part], training["loss"][part], **style)
        score.plot(validation["step"], validation["score"], marker=".", label=str(number), **style)
    loss.set(xlabel="Step", ylabel="Training loss")
    score.set(xlabel="Step", ylabel=f"Validation {METRICS[metric]}")
    _log_if_wide(loss)
    _log_if_wide(score)
    score.legend(title="Run", ncols=1 + len(runs) // 10)


def bars(page: Document, scores: dict[str, float], metric: str) -> None:
    (axes,) = page.plots(0.75 + 0.25 * len(scores), left=1.9)
    colours = [COLOURS[0] if name.startswith("This") else "#AAAAAA" for name in scores]
    drawn = axes.barh(list(scores), list(scores.values()), 0.65, color=colours)
    axes.bar_label(drawn, fmt="%.4g", padding=3)
    axes.invert_yaxis()
    better = "higher" if metric == "accuracy" else "lower"
    axes.set(xlabel=f"Test {METRICS[metric]} ({better} is better)", xmargin=0.15)
    if metric == "accuracy":
        axes.set(xlim=(0, 1.1), xticks=np.linspace(0, 1, 6))


def outcome(page: Document, schema: Schema, outputs: Array, targets: Array) -> None:
    names = schema.output_names or [f"Output {k + 1}" for k in range(schema.outputs)]
    if schema.task == "classification":
        _confusion(page, names, outputs.argmax(-1).ravel(), targets.argmax(-1).ravel())
        return
    page.heading("On the test split", room=2.8)
    counted = ~np.isnan(targets[..., 0])
    outputs, targets = outputs[counted], targets[counted]
    if schema.task == "operator":
        (axes,) = page.plots(2.8)
        for example, colour in enumerate(COLOURS[: min(len(outputs), 3)]):
            axes.plot(targets[example], color=colour, label=None if example else "Target")
            axes.plot(
                outputs[example], ".", color=colour, ms=2.5, label=None if example else "Output"
            )
        axes.set(xlabel="Sample point, for the first examples", ylabel="Value")
        _legend(axes)
        return
    if schema.task == "forecast":
        (axes,) = page.plots(2.4)
        axes.plot(targets[:200, 0], color=GREY, label="Target")
        axes.plot(outputs[:200, 0], ".", markersize=3, label="Forecast")
        axes.set(xlabel="Step of the test split", ylabel=plain(names[0], 25))
        _legend(axes)
    if schema.task != "forecast" or schema.outputs > 1:
        for k, axes in enumerate(page.plots(2.3, 1, min(max(schema.outputs, 2), 3))):
            if k >= schema.outputs:
                axes.remove()
                continue
            axes.plot(targets[_thinned(targets), k], outputs[_thinned(targets), k], ".", ms=2)
            axes.axline((targets[0, k],) * 2, slope=1, color=GREY, linewidth=0.6)
            axes.set(xlabel="Target", ylabel=None if k else "Output", title=plain(names[k], 25))


def _confusion(page: Document, names: Sequence[str], said: Any, true: Any) -> None:
    shown = np.sort(np.argsort(-np.bincount(true, minlength=len(names)))[:MAX_CLASSES])
    place = np.full(len(names), len(shown))
    place[shown] = range(len(shown))
    counts = np.zeros((len(shown) + 1,) * 2, int)
    np.add.at(counts, (place[true], place[said]), 1)
    labels = [plain(names[k], 20) for k in shown] + ["(others)"] * (len(shown) < len(names))
    counts, longest = counts[: len(labels), : len(labels)], max(map(len, labels))
    room = 0.45 + 0.065 * longest
    height = min(1.3 + 0.15 * len(labels), 5.2) + room
    page.heading("On the test split", room=height)
    (axes,) = page.plots(height, left=room, below=room)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    size = 8 if len(labels) <= 15 else 6
    axes.set_xticks(range(len(labels)), labels, rotation=90 if longest > 2 else 0, size=size)
    axes.set_yticks(range(len(labels)), labels, size=size)
    axes.set(xlabel="Predicted class", ylabel="True class")
    for row, column in np.argwhere(counts) if len(labels) <= 20 else ():
        colour = "white" if shares[row, column] > 0.55 else "black"
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size - 1.5)


def frame(page: Document, signals: Signals, predicted: Array, measured: Array | None) -> None:
    """The first cycles of one example. Both x are (cycles, cells)."""
    clock, cycles = signals.clock, min(signals.clock.cycles, MAX_CYCLES)
    J, b, M = signals.on_cells()
    rows = [("J (rad)", J[0]), ("b (rad)", b)]
    rows += [(f"M{d + 1}", weights) for d, weights in enumerate(M[:MAX_ARMS])]
    count = len(rows) + (1 if measured is None else 2)
    axes = page.plots(0.7 + 0.56 * count, count)
    edges = 1e6 * clock.cell * np.arange(cycles * clock.cells + 1)
    for plot, (label, values) in zip(axes, rows, strict=False):
        plot.stairs(values[:cycles].ravel(), edges, baseline=None, linewidth=0.7)
        plot.set_ylabel(label)
    t, x = (edges[1:] + edges[:-1]) / 2, axes[len(rows)]
    if measured is not None:
        x.plot(t, measured[:cycles].ravel(), label="Measured x")
        axes[-1].plot(t, (measured - predicted)[:cycles].ravel(), color=GREY, linewidth=0.5)
        axes[-1].set_ylabel("Misfit")
    x.plot(t, predicted[:cycles].ravel(), color=COLOURS[1], linewidth=0.6, label="Predicted x")
    x.set_ylabel("x")
    axes[0].legend(*x.get_legend_handles_labels(), loc=(0.6, 1.02), ncols=2)
    axes[-1].set(xlabel="Time (µs), with the clock cycles marked", xlim=edges[[0, -1]])
    for plot in axes:
        plot.yaxis.set_label_coords(-0.075, 0.5)
        for edge in edges[clock.cells : -1 : clock.cells]:
            plot.axvline(edge, color="#CCCCCC", linewidth=0.6, zorder=0)


def drift(page: Document, readings: Columns) -> None:
    rows = {
        "Phase (rad)": np.unwrap(readings["phase"]),
        "Error (rad)": readings["error"],
        "Gain (V)": readings["gain"],
        "Misfit in x": readings["residual"],
    }
    shots = np.arange(len(readings["phase"]))
    axes, part = page.plots(3.6, len(rows), left=0.75), _thinned(readings["phase"])
    for plot, (label, values) in zip(axes, rows.items(), strict=True):
        plot.plot(shots[part], values[part], ".", markersize=2.5)
        plot.set_ylabel(label)
        low, high = plot.get_ylim()
        margin = max(LEAST_SPAN - (high - low), 0) / 2
        plot.set_ylim(low - margin, high + margin)
        plot.yaxis.set_label_coords(-0.1, 0.5)
    axes[-1].set_xlabel("Shot")
    axes[-1].locator_params(axis="x", integer=True)
