"""A network's outputs, beside the truth where that is known."""

import numpy as np

from labfit.app.plots.matrix import MatrixPlot, confusion
from labfit.charts import Line
from labfit.data.dataset import Schema
from labfit.model.signals import Array


def output_names(schema: Schema) -> list[str]:
    return list(schema.output_names) or [str(k) for k in range(schema.outputs)]


def draw_outcome(
    plot: MatrixPlot,
    schema: Schema,
    data: str,
    outputs: Array,
    targets: Array,
    most: int | None = None,
) -> None:
    """`data` names the examples. The arrays are (examples, scored steps, outputs)."""
    if schema.task == "classification":
        plot.title.setText(f"Confusion ({data})")
        plot.set_axes(("Predicted", ""), ("True", ""))
        known = np.isfinite(targets[..., 0])  # a series' last window is padded
        counts = confusion(outputs[known], targets[known])
        plot.pending = lambda: plot.set_matrix(counts, output_names(schema))
        return
    true, predicted = (_along(plot, schema, data, each)[:most] for each in (targets, outputs))
    x = np.arange(1.0, len(true) + 1)
    plot.draw(lambda: [Line("true", x, true, 1, "wide"), Line("predicted", x, predicted)])


def draw_predictions(plot: MatrixPlot, schema: Schema, data: str, outputs: Array) -> None:
    """Of (rows, outputs), with no truth to compare."""
    x = np.arange(1.0, len(outputs) + 1)
    if schema.task == "classification":
        plot.title.setText("How sure each prediction is")
        plot.set_axes((f"Example of {data}", ""), ("Probability of its class", ""))
        rows = {name: outputs.argmax(1) == k for k, name in enumerate(output_names(schema))}
        sure = outputs.max(1)
        lines = [
            Line(name, x[own], sure[own], k, "dots") for k, (name, own) in enumerate(rows.items())
        ]
    else:
        values = _along(plot, schema, data, outputs)
        lines = [Line("", np.arange(1.0, len(values) + 1), values, 0, "marked")]
    plot.draw(lambda: lines)


def _along(plot: MatrixPlot, schema: Schema, data: str, values: Array) -> Array:
    """Names the plot's axes, and returns what is drawn along them."""
    forecast, operator = schema.task == "forecast", schema.task == "operator"
    plot.title.setText("Forecast" if forecast else "Predictions")
    along = "Step" if forecast else "Sample" if operator else "Example"
    name = "Output" if operator or not schema.output_names else schema.output_names[0]
    plot.set_axes((f"{along} ({data})", ""), (name, ""))
    return (values if operator else values[..., 0]).ravel()
