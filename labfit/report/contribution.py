"""What the optics contributed: a run's result beside what the task allows without them."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from labfit.data.dataset import Dataset
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Event, Notice, Progress
from labfit.files import File, new_file
from labfit.folders import folder
from labfit.report import plots
from labfit.report.document import Document
from labfit.report.drawing import COLOURS
from labfit.training.events import Result
from labfit.training.plants.plant import open_plant
from labfit.training.recipe import Recipe
from labfit.training.scores import baselines
from labfit.training.trained import Trained
from labfit.training.trainer import Trainer, phases_of

NAMES = {"trivial": "Trivial answer", "linear": "Linear model", "open": "Without feedback"}


def contribution(
    page: Document, trained: Trained, data: File | None, wanted: bool | None, control: Control
) -> None:
    """If `wanted` is None, nothing is trained, and it shows what the run or the cache holds."""
    metric, figures = trained.run.header.metric, trained.run.result
    page.heading("What the optics contributed", room=2.4)
    if not figures:
        page.text("The run has not finished, so there is no result to compare.")
        return
    if wanted is False:
        page.text("The comparison was left out on request.")
        return
    result, notes = Result.from_json(figures, metric), []
    dataset = cache(lambda: trained.training_data(data))
    alone, network = None, trained.recipe.network
    try:
        if wanted and not result.baselines and (tested := trained.run.test_outputs()):
            linear = baselines.linear_baseline(dataset(), control)
            result = baselines.judged(result, trained.schema, dataset().test, tested[0], linear)
        if not (wanted or result.baselines):
            notes.append("This run has stored no baselines. Run labfit report with --baselines.")
        elif not network.has_loop:
            notes.append("This network has no loop: all of it runs on the host.")
        elif (alone := _without_feedback(trained, dataset, wanted, control)) is None:
            seconds = round(_training_time(trained))
            notes.append(
                "To compare it with the same network without feedback too, run labfit report "
                "with --baselines." + f" That trains for about {seconds:,} s." * bool(seconds)
            )
    except Stopped:
        raise
    except LabFitError as cause:
        notes.append(f"A comparison is missing, because it has to be trained. {cause}")
        control.emit(Notice(f"{trained.run.path}: {notes[-1]}", warning=True))
    _show(page, result, alone, network.recurrent)
    for note in notes:
        page.text(note)


def _show(page: Document, result: Result, alone: float | None, recurrent: bool) -> None:
    every = ({"open": alone} | result.baselines).items()
    scores = {name: score for name, score in every if score is not None}
    if not scores:
        return
    methods = result.baseline_methods | {"open": "the same network without feedback"}
    rivals = [(score, methods[name]) for name, score in scores.items()]
    bars = {"This run": result.score} | {NAMES[name]: score for name, score in scores.items()}
    _bars(page, bars, result.metric)
    verdict = baselines.verdict(result.metric, result.score, result.standard_error, rivals)
    page.text(verdict, weight="bold")
    text = (
        f"{result.uncertainty()} {result.comparison()} The linear model is tuned on "
        "examples that were held out of its fit."
    )
    if alone is not None:
        text += (
            " “Without feedback” is the same recipe and seed, trained on the model with every "
            f"weight M at zero{'' if recurrent else ' and read out from the first clock cycle'}."
        )
    page.text(text.strip())


def _bars(page: Document, scores: dict[str, float], metric: str) -> None:
    axes = page.plots(0.75 + 0.25 * len(scores), left=1.9)[0, 0]
    colours = [COLOURS[0] if name.startswith("This") else "#AAAAAA" for name in scores]
    drawn = axes.barh(list(scores), list(scores.values()), 0.65, color=colours)
    axes.bar_label(drawn, fmt="%.4g", padding=3)
    axes.invert_yaxis()
    better = "higher" if metric == "accuracy" else "lower"
    axes.set(xlabel=f"Test {plots.METRICS[metric]} ({better} is better)", xmargin=0.15)
    if metric == "accuracy":
        axes.set(xlim=(0, 1.1), xticks=[0, 0.2, 0.4, 0.6, 0.8, 1])


def _training_time(trained: Trained) -> float:
    """Seconds that the run's whole schedule takes on the model, at the pace of its first steps."""
    curve = trained.run.curve("training")
    steps, times = curve["step"][:20], curve["time"][:20]
    on_rig = trained.run.header.rig_file and not trained.recipe.in_loop.pretrain
    if len(steps) < 2 or on_rig:
        return 0
    return float((times[-1] - times[0]) / (steps[-1] - steps[0]) * trained.recipe.training.steps)


def _without_feedback(
    trained: Trained, dataset: Callable[[], Dataset], wanted: bool | None, control: Control
) -> float | None:
    """It trains in full, since a shorter run would flatter the optics. Its score is kept in the
    user's cache, so that runs and reports which share it train it once.
    """
    recipe = baselines.without_feedback(trained.recipe)
    key = version("labfit-loop") + trained.run.header.schema
    key += recipe.data.model_dump_json(exclude={"path"})
    key += recipe.model_dump_json(include={"seed", "network", "training"})
    name = hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError, ValueError):
        return float((folder("baselines", cache=True) / name).read_text())
    if not wanted:
        return None
    score = model_score(recipe, dataset(), control)
    with suppress(OSError, LabFitError), new_file(folder("baselines", cache=True) / name) as draft:
        draft.write_text(repr(score))
    return score


def model_score(recipe: Recipe, dataset: Dataset, control: Control) -> float:
    """Train and test on the model. The operator's listeners hear of nothing but the progress."""

    def relay(event: Event) -> None:
        if isinstance(event, Progress):
            control.check()
            control.emit(Progress("Training without feedback", event.done, event.total))

    with open_plant(recipe, "model", Control([relay])) as plant:
        trainer = Trainer(dataset, plant)
        trainer.run(phases_of(recipe, on_rig=False))
        return trainer.test().score
