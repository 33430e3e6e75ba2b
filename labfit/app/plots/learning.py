"""A run's loss and score as they come in."""

from collections import defaultdict
from functools import partial

import numpy as np

from labfit.app.plots.curves import Series
from labfit.app.plots.plot import Plot, link
from labfit.app.state.jobs import Begun
from labfit.app.state.results import score_name
from labfit.charts import Line
from labfit.training.trainer import phases_of

STEP = ("Step", "")


class LearningCurves:
    """Each stage takes half of the axis, or the few steps in the loop could not be seen."""

    def __init__(self, hint: str) -> None:
        self.loss = Plot("Loss", STEP, ("Loss", ""), hint)
        self.score = Plot("Score", STEP, ("Score", ""), hint)
        link(self.loss, self.score)
        self.loss.may_be_log = True
        for plot in self.loss, self.score:  # the last step's number stands at the very edge
            plot.item.getAxis("bottom").setStyle(hideOverlappingLabels=False)
            plot.item.layout.setContentsMargins(0, 6, 14, 0)
        self._series: dict[tuple[Plot, str], Series] = defaultdict(Series)
        self._ends = np.zeros(1)  # 0, and the last step of each stage

    def begin(self, begun: Begun) -> None:
        header = begun.run.header
        phases = phases_of(begun.recipe, on_rig=bool(header.rig_file))
        self._ends = ends = np.cumsum([0, *(phase.steps for phase in phases)])
        self._series.clear()
        self.score.title.setText(name := score_name(header.metric))
        self.score.may_be_log = header.metric != "accuracy"
        ticks = [[(place, f"{step:,}") for place, step in enumerate(ends)]]
        along = ("Step (shaded: in the loop)", "") if phases[1:] else STEP
        for plot, title in (self.loss, "Loss"), (self.score, name):
            plot.set_axes(along, (title, ""))
            plot.item.getAxis("bottom").setTicks(ticks)
            plot.stages = ("Step, on the twin", "Step, in the loop") if phases[1:] else ("Step",)
            plot.mark_cycles(1, len(phases))
            plot.true_x = lambda place: round(np.interp(place, range(len(ends)), ends))
        for kind, curve in ("training", begun.training), ("validation", begun.validation):
            for index in range(0, len(curve["step"]), len(curve["step"]) // 500 + 1):
                self.add(kind, *(curve[key][index] for key in ("step", "loss", "score")))

    def add(self, kind: str, step: int, loss: float, score: float) -> None:
        place = float(np.interp(step, self._ends, range(len(self._ends))))
        for plot, value in (self.loss, loss), (self.score, score):
            self._series[plot, kind].add(place, value)
            plot.draw(partial(self._lines, plot))

    def _lines(self, plot: Plot) -> list[Line]:
        return [
            Line("train", *self._series[plot, "training"].arrays()),
            Line("validation", *self._series[plot, "validation"].arrays(), 1, "marked"),
            Line("", np.array([0.0, len(self._ends) - 1]), np.full(2, np.nan)),  # the whole run
        ]
