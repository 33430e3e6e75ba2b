"""What the optics contributed: a run's result beside what the task allows without them."""

import math

from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice
from labfit.report import plots
from labfit.report.document import Document
from labfit.training import baselines
from labfit.training.trained import File, Trained

VERDICTS = {
    "This run": "This run scores better than what it is compared with.",
    "Without feedback": "The network scores at least as well without feedback.",
    "Linear model": "A linear model scores at least as well.",
}


def verdict(scores: dict[str, float], metric: str, error: float) -> str:
    """`error` is the standard error of the run's score, where that is known."""
    best = (max if metric == "accuracy" else min)(reversed(scores), key=scores.__getitem__)
    lead = min(abs(scores[best] - score) for name, score in scores.items() if name != best)
    if best == "This run" and lead < error:
        return "This run's lead is within its standard error."
    return VERDICTS[best]


class Contribution:
    """Trains each baseline once, however many runs share it."""

    def __init__(self, data: File | None, wanted: bool, control: Control) -> None:
        self.data, self.wanted, self.control = data, wanted, control
        self._scores: dict[str, float] = {}

    def write(self, page: Document, trained: Trained) -> None:
        metric, result = trained.run.header.metric, trained.run.result
        page.heading("What the optics contributed", room=2.4)
        if not result:
            page.text("The run has not finished, so there is no result to compare.")
            return
        scores = {"This run": result[f"test_{metric}"]}
        notes: list[str] = []
        error = 0.0
        try:
            if self.wanted:
                error = self._compare(trained, scores, notes)
            else:
                notes.append("The comparison was left out on request.")
        except Stopped:
            raise
        except LabFitError as cause:
            notes.append(f"A comparison is missing, because it has to be trained. {cause}")
            self.control.emit(Notice(f"{trained.run.path}: {notes[-1]}", warning=True))
        if len(scores) > 1:
            plots.bars(page, scores, metric)
            page.text(verdict(scores, metric, error), weight="bold")
        page.text(" ".join(notes))

    def _compare(self, trained: Trained, scores: dict[str, float], notes: list[str]) -> float:
        """Adds to `scores` and `notes`, and returns the run's standard error or 0."""
        dataset, network = trained.training_data(self.data), trained.recipe.network
        data = trained.run.header.schema + trained.recipe.data.to_toml()
        if network.has_loop:
            recipe = baselines.without_feedback(trained.recipe)
            if (key := data + recipe.to_toml()) not in self._scores:
                self._scores[key] = baselines.model_score(recipe, dataset, self.control)
            scores["Without feedback"] = self._scores[key]
            notes.append(
                "“Without feedback” is the same recipe and seed, trained on the model with every "
                "weight M at zero"
                + ("." if network.recurrent else " and read out from the first clock cycle.")
            )
        else:
            notes.append("This network has no loop: all of it runs on the host.")
        if data not in self._scores:
            self._scores[data] = baselines.linear_score(dataset, self.control)
        scores["Linear model"] = self._scores[data]
        kind = "logistic" if trained.schema.task == "classification" else "ridge"
        lags = baselines.lags_of(dataset)
        notes.append(
            f"The linear model is {kind} regression on the inputs"
            + (f" of the last {lags} steps" if lags > 1 else "")
            + ", with its penalty chosen on the validation split."
        )
        if trained.schema.task != "classification":
            return 0
        count, score = len(dataset.test), scores["This run"]
        error = math.sqrt(max(score * (1 - score), 1 / count) / count)
        notes.append(f"On {count:,} test examples, this run's standard error is {error:.2g}.")
        return error
