"""What a score is worth: its uncertainty, and what the task allows without the optics."""

from dataclasses import replace

import numpy as np

from labfit.data.dataset import Dataset, Schema, Split
from labfit.events import Control, Progress
from labfit.model.signals import Array
from labfit.training.events import Metric, Result
from labfit.training.learner import metric_of, outputs_of, score_of, unscaled
from labfit.training.recipe import Recipe
from labfit.training.scores.linear import fit_linear

Baseline = tuple[float, str]  # its score, and what it is in words
UNEVEN = 1.5  # the ratio of the largest class to the smallest
CLEAR_LEAD = 2  # standard errors
STRETCHES = 20  # of a series, whose errors are taken as independent


def judged(
    result: Result, schema: Schema, test: Split, outputs: Array, linear: Baseline | None
) -> Result:
    """The result with its uncertainty and baselines. `outputs` are the network's on `test`."""
    rivals = {"trivial": trivial_baseline(schema, test)} | ({"linear": linear} if linear else {})
    targets = test.with_trend(unscaled(schema, test.targets))
    counted = ~np.isnan(targets[..., 0])
    outputs, targets = outputs[counted], targets[counted]
    error = standard_error(result.metric, outputs, targets, _clusters(schema, test)[counted])
    if schema.symbols:
        rate = float(np.mean(outputs.argmax(1) != targets.argmax(1)))
        interval = confidence_interval(rate, len(targets), error)
        result = replace(result, symbol_error_rate=rate, symbol_error_interval=interval)
    return replace(
        result,
        examples=len(targets),
        standard_error=error,
        balanced_accuracy=_balanced(outputs, targets) if result.metric == "accuracy" else None,
        baselines={"trivial": rivals["trivial"][0], "linear": linear[0] if linear else None},
        baseline_methods={name: method for name, (_, method) in rivals.items()},
        verdict=verdict(result.metric, result.score, error, list(rivals.values())),
    )


def verdict(metric: Metric, score: float, error: float | None, rivals: list[Baseline]) -> str:
    sign = 1 if metric == "accuracy" else -1
    leads = {method: sign * (score - other) for other, method in rivals}
    if unbeaten := [method for method, lead in leads.items() if not lead > 0]:
        return f"The network is no better than {', or than '.join(unbeaten)}."
    least = np.inf if error is None else CLEAR_LEAD * error
    if close := [method for method, lead in leads.items() if lead < least]:
        return (
            f"The network's lead over {', and over '.join(close)} is within two standard "
            "errors, so it may be chance."
        )
    return f"The network is better than {', and than '.join(leads)}."


def trivial_baseline(schema: Schema, test: Split) -> Baseline:
    """The best constant answer on these examples or, if that is better, a series' last value."""
    metric, targets = metric_of(schema), test.with_trend(unscaled(schema, test.targets))
    mean = np.nanmean(targets, axis=(0, 1))
    answers = {"always answering the mean": np.broadcast_to(mean, targets.shape)}
    if metric == "accuracy":
        names = schema.output_names or range(schema.outputs)
        return float(mean.max()), f"always answering “{names[int(mean.argmax())]}”"
    if test.last is not None:
        answers["repeating the last value"] = test.last
    elif schema.task == "forecast" and set(schema.output_names or "?") <= set(schema.input_names):
        inputs = test.inputs[:, -targets.shape[1] :] * schema.input_scale + schema.input_shift
        own = [schema.input_names.index(name) for name in schema.output_names]
        answers["repeating the last value"] = inputs[..., own]
    return min(
        (score_of(metric, outputs, targets, schema.output_scale), method)
        for method, outputs in answers.items()
    )


def linear_baseline(dataset: Dataset, control: Control) -> Baseline:
    schema, test = dataset.schema, dataset.test
    control.emit(Progress("Fitting a linear model", 0, 1))
    model = fit_linear(dataset, control)
    outputs = test.with_trend(outputs_of(schema, model.activations(test)))
    targets = test.with_trend(unscaled(schema, test.targets))
    control.emit(Progress("Fitting a linear model", 1, 1))
    return score_of(metric_of(schema), outputs, targets, schema.output_scale), model.name


def standard_error(metric: Metric, outputs: Array, targets: Array, clusters: Array) -> float | None:
    """By how much the score would scatter over test splits of this size. Rows of one cluster
    count as one draw. The arrays have a row for each scored step.
    """
    if metric == "accuracy":
        losses = (outputs.argmax(1) == targets.argmax(1)).astype(float)
    else:
        losses = (outputs - targets).astype(float) ** 2
        if metric == "nmse" and np.ptp(targets, axis=0).all():
            # The variance that divides it is drawn from the same examples.
            spread = (targets - targets.mean(0)) ** 2
            losses = (losses - losses.mean(0) * spread / spread.mean(0)) / spread.mean(0)
        losses = losses.mean(1)
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], losses - losses.mean())
    if len(sums) < 2:
        return None
    error = float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(losses))
    # No mistake among n examples does not show that there will be none.
    return max(error, 1 / len(losses)) if metric == "accuracy" else error


def confidence_interval(rate: float, count: int, error: float | None) -> list[float]:
    """Clopper and Pearson's 95% interval of an error rate. Mistakes that come in bursts count for
    fewer draws, as the standard error shows (Korn and Graubard).
    """
    from scipy.special import betaincinv

    draws = min(count, rate * (1 - rate) / error**2) if error and 0 < rate < 1 else count
    wrong, right = rate * draws, (1 - rate) * draws
    low = betaincinv(wrong, right + 1, 0.025) if wrong else 0
    return [float(low), float(betaincinv(wrong + 1, right, 0.975) if right else 1)]


def _clusters(schema: Schema, test: Split) -> Array:
    """A number for each scored step. Neighbours in a series err together, as do a group's rows."""
    count, scored, _ = test.targets.shape
    if schema.task == "forecast" or scored > 1:
        steps = np.count_nonzero(~np.isnan(test.targets[..., 0]))
        places = np.arange(count * scored, dtype=float).reshape(count, scored)
        return np.asarray(places * STRETCHES // steps)
    if test.groups is not None:
        return test.groups[:, None].astype(float)
    return np.array([[hash(row.tobytes())] for row in test.inputs])


def _balanced(outputs: Array, targets: Array) -> float | None:
    """The mean of each class's accuracy, if the classes are uneven."""
    labels = targets.argmax(1)
    sizes, right = np.bincount(labels), np.bincount(labels, outputs.argmax(1) == labels)
    sizes, right = sizes[sizes > 0], right[sizes > 0]
    return float(np.mean(right / sizes)) if sizes.max() >= UNEVEN * sizes.min() else None


def without_feedback(recipe: Recipe) -> Recipe:
    """Every M_d is 0. J reaches a later cycle only through M_d, so that cycle would know nothing
    of the input: a feed-forward network is read out from its first cycle instead.
    """
    return recipe.changed({"rig": "model", "network.max_weight": 0, "network.cycles": 1})
