"""The learning curves of several runs, with a plot for each stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from PyQt6.QtWidgets import QGridLayout, QWidget

from labfit.app.plots.plot import Plot, link
from labfit.app.state.results import score_name
from labfit.app.widgets import GAP
from labfit.charts import Line
from labfit.recording.run import Columns, Run

STAGES = {False: "on the twin or the model", True: "in the loop"}
ALONE = {True: "on the twin", False: "on the model"}


@dataclass(frozen=True)
class Curves:
    metric: str
    on_rig: bool
    training: Columns
    validation: Columns

    @classmethod
    def of(cls, run: Run) -> "Curves":
        header = run.header
        return cls(
            header.metric, bool(header.rig_file), run.curve("training"), run.curve("validation")
        )

    def line(self, name: str, colour: int, key: str, in_loop: bool) -> Line:
        """Steps count from the stage's start."""
        curve = self.training if key == "loss" else self.validation
        before = self.training["step"][self.training["stage"] == "pretraining"].max(initial=0)
        rows = ((curve["stage"] == "training") & self.on_rig) == in_loop
        steps = curve["step"][rows] - float(before * in_loop)
        return Line(name, steps, curve[key][rows], colour, "solid" if key == "loss" else "marked")


class Comparison(QWidget):
    """The loop's few steps would be a sliver on one axis with the twin's thousands."""

    def __init__(self, hint: str) -> None:
        super().__init__()
        self.plots: dict[tuple[str, bool], Plot] = {}
        self.setLayout(grid := QGridLayout())
        grid.setContentsMargins(0, 4, 0, 0)
        grid.setSpacing(GAP)
        for across, (in_loop, where) in enumerate(STAGES.items()):
            for down, (key, name) in enumerate({"loss": "Loss", "score": "Score"}.items()):
                plot = Plot(f"{name} {where}", ("Step", ""), (name, ""), hint)
                plot.may_be_log = True
                grid.addWidget(plot, down, across)
                self.plots[key, in_loop] = plot
            link(self.plots["loss", in_loop], self.plots["score", in_loop])

    def clear(self, hint: str) -> None:
        for plot in self.plots.values():
            plot.clear(hint)

    def show_curves(self, names: Sequence[str], every: Sequence[Curves]) -> None:
        metric = every[0].metric
        for (key, in_loop), plot in self.plots.items():
            lines = [
                curves.line(name, colour, key, in_loop)
                for colour, (name, curves) in enumerate(zip(names, every, strict=False))
                if key == "loss" or curves.metric == metric  # others would not be comparable
            ]
            plot.hint.setText(f"No steps {STAGES[in_loop]}")
            alone = {curves.on_rig for curves in every}
            where = STAGES[in_loop] if in_loop or len(alone) > 1 else ALONE[alone.pop()]
            plot.title.setText(f"{'Loss' if key == 'loss' else 'Validation'} {where}")
            if key == "score":
                plot.set_axes(plot.axes[0], (score_name(metric), ""))
                plot.may_be_log = metric != "accuracy"
            plot.draw(lambda lines=lines: lines)  # type: ignore[misc]
