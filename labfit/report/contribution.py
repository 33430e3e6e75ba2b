"""What the optics contributed: a run's result beside what the task allows without them."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

from labfit.data.dataset import Dataset
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice
from labfit.files import File, new_file
from labfit.folders import folder
from labfit.report import plots
from labfit.report.document import Document
from labfit.training import baselines
from labfit.training.trained import Trained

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


def contribution(
    page: Document, trained: Trained, data: File | None, wanted: bool, control: Control
) -> None:
    metric, result = trained.run.header.metric, trained.run.result
    page.heading("What the optics contributed", room=2.4)
    if not result:
        page.text("The run has not finished, so there is no result to compare.")
        return
    if not wanted:
        page.text("The comparison was left out on request.")
        return
    own = result[f"test_{metric}"]
    try:
        dataset = trained.training_data(data)
        scores = {"This run": own} | _baselines(trained, dataset, control)
    except Stopped:
        raise
    except LabFitError as cause:
        page.text(text := f"A comparison is missing, because it has to be trained. {cause}")
        control.emit(Notice(f"{trained.run.path}: {text}", warning=True))
        return
    notes, error, count = _methods(trained, dataset), 0.0, len(dataset.test)
    if metric == "accuracy":
        error = math.sqrt(max(own * (1 - own), 1 / count) / count)
        notes += f" On {count:,} test examples, this run's standard error is {error:.2g}."
    plots.bars(page, scores, metric)
    page.text(verdict(scores, metric, error), weight="bold")
    page.text(notes)


def _baselines(trained: Trained, dataset: Dataset, control: Control) -> dict[str, float]:
    """The network without feedback trains in full: a shorter run would flatter the optics."""
    scores, settings = {}, trained.recipe.data
    data = trained.run.header.schema + settings.model_dump_json(exclude={"path"})
    if trained.recipe.network.has_loop:
        recipe = baselines.without_feedback(trained.recipe)
        key = data + recipe.model_dump_json(include={"seed", "network", "training"})
        scores["Without feedback"] = _kept(
            key, lambda: baselines.model_score(recipe, dataset, control)
        )
    return scores | {"Linear model": _kept(data, lambda: baselines.linear_score(dataset, control))}


def _kept(key: str, train: Callable[[], float]) -> float:
    """A score from the user's cache, so that runs and reports which share it train it once."""
    name = hashlib.sha256((version("labfit-loop") + key).encode()).hexdigest()
    with suppress(OSError, ValueError):
        return float((folder("baselines", cache=True) / name).read_text())
    score = train()
    with suppress(OSError, LabFitError), new_file(folder("baselines", cache=True) / name) as draft:
        draft.write_text(repr(score))
    return score


def _methods(trained: Trained, dataset: Dataset) -> str:
    network, lags = trained.recipe.network, baselines.lags_of(dataset)
    first = "This network has no loop: all of it runs on the host."
    if network.has_loop:
        first = (
            "“Without feedback” is the same recipe and seed, trained on the model with every "
            "weight M at zero"
            + ("." if network.recurrent else " and read out from the first clock cycle.")
        )
    kind = "logistic" if trained.schema.task == "classification" else "ridge"
    steps = f" of the last {lags} steps" if lags > 1 else ""
    return (
        f"{first} The linear model is {kind} regression on the inputs{steps}, with its penalty "
        "chosen on the validation split."
    )
