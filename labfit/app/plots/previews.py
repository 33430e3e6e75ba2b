"""What the Design panel shows of a recipe: signals, data and the equivalent network."""

import numpy as np
from PyQt6.QtWidgets import QPlainTextEdit, QTabWidget

from labfit.app.plots.matrix import MatrixPlot
from labfit.app.plots.plot import Plot
from labfit.app.plots.signals import SignalPlots
from labfit.app.plots.table_view import TableView
from labfit.app.widgets import Elided, Table, column, holder, row
from labfit.charts import Line
from labfit.data.dataset import Dataset
from labfit.design.preview import Preview
from labfit.model.signals import Array
from labfit.training.learner import unscaled
from labfit.training.recipe import Recipe

HINT = "Working out the preview…"
ROWS, COLUMNS, NODES_DRAWN = 30, 12, 16


class Previews(QTabWidget):
    def __init__(self) -> None:
        super().__init__()
        self.signals, self.table = SignalPlots(2, HINT), TableView()
        self.summary, self.rows = Elided(), Table((), HINT)
        self.examples = MatrixPlot("Examples, as the network sees them", ("", ""), ("", ""), HINT)
        self.graph = Plot("Connections", ("Node", ""), ("Cycle", ""), HINT)
        self.matrix = MatrixPlot("Initial weights", ("From node", ""), ("To node", ""), HINT)
        self.graph.item.getAxis("left").setTicks([[(0, "this"), (1, "next")]])
        self.answers = QPlainTextEdit()
        self.answers.setReadOnly(True)
        self.answers.setStyleSheet("font-family: Consolas, 'DejaVu Sans Mono', Menlo, monospace")
        self.answers.setPlaceholderText("Check gradients and Plan delays answer here.")
        data = column(self.summary, self.examples, self.rows)
        data.setStretch(1, 1)
        data.setStretch(2, 1)
        self.data = holder(data, margins=(0, 4))
        self.addTab(holder(column(self.signals), margins=(0, 4)), "Signals")
        self.addTab(self.table, "Your file")
        self.addTab(self.data, "Examples")
        self.addTab(holder(row(self.graph, self.matrix), margins=(0, 4)), "Equivalent network")
        self.addTab(holder(column(self.answers), margins=(0, 4)), "Answers")

    def answer(self, text: str) -> None:
        self.answers.setPlainText(text)
        self.setCurrentIndex(self.count() - 1)

    def clear_all(self, hint: str) -> None:
        self.signals.clear(hint)
        self.summary.setText("")
        self.rows.hint = hint
        self.rows.clear()
        self.rows.setColumnCount(0)
        for plot in self.examples, self.graph, self.matrix:
            plot.clear(hint)

    def show_preview(self, preview: Preview, recipe: Recipe) -> None:
        self.clear_all("This network has no feedback")
        self._show_data(preview.dataset)
        if preview.signals:
            limits = recipe.network.max_bias, preview.max_weight
            self.signals.show_example(preview.signals, limits=limits)
        if preview.signals and not preview.signals.delays:
            for plot in self.graph, self.matrix:
                plot.clear("This loop has no weights M")
        elif (hidden := preview.hidden) is not None:
            self.matrix.pending = lambda: self.matrix.set_matrix(hidden)
            self.graph.draw(lambda: _connections(hidden))

    def _show_data(self, dataset: Dataset) -> None:
        schema, train, plot = dataset.schema, dataset.train, self.examples
        classes = schema.task == "classification"
        self.summary.setText(
            f"{schema.task.capitalize()}: {schema.inputs:,} inputs, {schema.outputs:,} "
            f"{'classes' if classes else 'outputs'}. Examples: {len(train):,} training, "
            f"{len(dataset.validation):,} validation, {len(dataset.test):,} test."
        )
        some = np.linspace(0, len(train) - 1, min(ROWS, len(train))).astype(int)
        inputs, targets = train.inputs[some], unscaled(schema, train.targets[some])[:, -1]
        if schema.image:
            images = inputs[:, 0].reshape(-1, *schema.image) - inputs.min()
            images = np.pad(images, ((0, 0), (1, 1), (1, 1)))
            grid = np.resize(images, (3, ROWS // 3, *images.shape[1:]))
            sheet = grid.swapaxes(1, 2).reshape(3 * images.shape[1], -1)
            plot.set_axes(("Pixel", ""), ("Pixel", ""))
            plot.pending = lambda: plot.set_matrix(sheet)
        else:
            steps = inputs.shape[1] > 1
            curves = inputs[:5, :, 0] if steps else inputs[:5, 0]
            x = np.arange(1.0, curves.shape[1] + 1)
            plot.set_axes(("Step" if steps else "Input", ""), ("Scaled value", ""))
            plot.draw(lambda: [Line("", x, y, k, "marked") for k, y in enumerate(curves)])
        values = inputs[:, -1] * np.array(schema.input_scale) + np.array(schema.input_shift)
        names = schema.input_names or [f"input {k + 1}" for k in range(schema.inputs)]
        headings = [f"Target: {schema.target}" if schema.target else "Target", *names[:COLUMNS]]
        self.rows.setColumnCount(len(headings))
        self.rows.setHeaderLabels(headings)
        known = schema.output_names or [str(k) for k in range(schema.outputs)]
        firsts = [known[each.argmax()] if classes else f"{each[0]:.5g}" for each in targets]
        # The values have been through single precision, which shows as a tiny number for 0.
        values = np.where(np.abs(values) < 1e-6 * np.array(schema.input_scale), 0, values)
        self.rows.fill(
            (first, *(f"{value:.5g}" for value in each[:COLUMNS]))
            for first, each in zip(firsts, values, strict=True)
        )


def _connections(hidden: Array) -> list[Line]:
    """Into a few evenly spread nodes of the next cycle: all of them would be a solid block."""
    shown = np.unique(np.linspace(0, len(hidden) - 1, NODES_DRAWN).round().astype(int))
    lines = []
    for colour, (name, sign) in enumerate({"M > 0": 1, "M < 0": -1}.items()):
        to, source = np.nonzero(sign * hidden[shown] > 0)
        x = np.column_stack([source, shown[to], shown[to]]).ravel().astype(float)[:1800]
        lines.append(Line(name, x, np.resize([0, 1, np.nan], len(x)), colour))
    nodes = np.r_[np.arange(len(hidden)), shown].astype(float)
    return [*lines, Line("", nodes, (np.arange(len(nodes)) >= len(hidden)) * 1.0, -1, "dots")]
