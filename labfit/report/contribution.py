"""What the optics contributed: a run's result beside what the task allows without them."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from labfit.data.dataset import Dataset
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice
from labfit.files import File, new_file
from labfit.folders import folder
from labfit.report import plots
from labfit.report.document import Document
from labfit.training.events import Result
from labfit.training.scores import baselines
from labfit.training.trained import Trained

QUICK = 5  # seconds of training that a report may take without being asked
NAMES = {"trivial": "Trivial answer", "linear": "Linear model", "open": "Without feedback"}


def contribution(
    page: Document, trained: Trained, data: File | None, wanted: bool | None, control: Control
) -> None:
    """If `wanted` is None, the network without feedback is trained only where that is quick."""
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
        if not result.baselines and (tested := trained.run.test_outputs()):
            linear = baselines.linear_baseline(dataset(), control)
            result = baselines.judged(result, trained.schema, dataset().test, tested[0], linear)
        if not network.has_loop:
            notes.append("This network has no loop: all of it runs on the host.")
        elif (alone := _without_feedback(trained, dataset, wanted, control)) is None:
            notes.append(
                "To compare it with the same network without feedback too, run labfit report "
                f"with --baselines. That trains for about {_training_time(trained):,.0f} s."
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
    plots.bars(page, bars, result.metric)
    verdict = baselines.verdict(result.metric, result.score, result.standard_error, rivals)
    page.text(verdict, weight="bold")
    text = (
        f"{result.uncertainty()} {result.comparison()} The linear model is tuned on the "
        "validation split."
    )
    if alone is not None:
        text += (
            " “Without feedback” is the same recipe and seed, trained on the model with every "
            f"weight M at zero{'' if recurrent else ' and read out from the first clock cycle'}."
        )
    page.text(text.strip())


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
    if not wanted and _training_time(trained) > QUICK:
        return None
    score = baselines.model_score(recipe, dataset(), control)
    with suppress(OSError, LabFitError), new_file(folder("baselines", cache=True) / name) as draft:
        draft.write_text(repr(score))
    return score
