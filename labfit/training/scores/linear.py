"""The linear baseline: ridge or logistic regression, tuned on held-out examples.

The tests hold both to scikit-learn's. Importing that takes as long as a short run, and its
logistic regression takes a minute on a large image set, so the usual sizes are solved here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labfit.data.dataset import Dataset, Split
from labfit.data.folds import folds_of
from labfit.events import Control
from labfit.model.signals import Array
from labfit.network.losses import cross_entropy, squared_error

Rows = tuple[Array, Array]  # inputs and targets, a row for each scored step
Pair = tuple[Split, Split]  # to fit on, and held out

WINDOWS = (1, 2, 3, 4, 6, 8, 11, 14, 17, 21, 26, 32, 40, 50, 64, 100)  # steps of a series
RIDGES = np.logspace(3, -10, 27)  # penalties for each example
PENALTIES = (1000, 100, 30, 10, 3, 1, 0.1, 0.01)  # of logistic regression, for all examples
MAX_FEATURES = 1000  # whose covariance is still quick to diagonalise
TUNING_ROWS = 12_000  # choose the logistic penalty as well as more would
CURVATURE = 0.005  # typical of the cross-entropy near its minimum; only the speed depends on it
BLOCK_VALUES = 200_000  # stay in the cache between the forward and the backward product


@dataclass(frozen=True)
class LinearModel:
    name: str
    window: int  # how many steps it sees, the present one included
    weights: Array  # (window × inputs + 1, outputs): the newest step first, and the biases last

    def activations(self, split: Split) -> Array:
        """(outputs, scored steps, examples), as a network gives them."""
        rows = np.vstack([_apply(self.weights, x) for x, _ in _blocks(split, self.window)])
        return rows.reshape(*split.targets.shape).T


def fit_linear(dataset: Dataset, control: Control) -> LinearModel:
    """The window and the penalty are chosen as the network's settings are: by cross-validation on
    a user's data, and else on the validation split. That split then joins the final fit.
    """
    whole = _each_step_once(dataset.train), dataset.validation
    folds = folds_of(dataset) if dataset.schema.version > 1 else [dataset]
    trials = [whole if f is dataset else (_each_step_once(f.train), f.validation) for f in folds]
    train = whole[0]
    _, steps, inputs = train.inputs.shape
    classes = dataset.schema.task == "classification"
    is_series = dataset.schema.task == "forecast" or train.targets.shape[1] > 1
    # A signal that is played a sample a step is seen whole.
    window, weights = max(min(steps, MAX_FEATURES // 2 // inputs), 1) if is_series else steps, None
    if window * inputs <= MAX_FEATURES and (is_series or not classes):
        windows = sorted({min(each, window) for each in WINDOWS}) if is_series else [window]
        window, weights = _ridge(whole, trials, windows, control)
    if classes or weights is None:
        rows = [[_rows(split, window) for split in pair] for pair in (whole, *trials)]
        weights = _iterate(rows[0], rows[1:], classes, control)
    seen = f" on the last {window} steps" if window > 1 else " on the last step"
    name = f"{'logistic' if classes else 'ridge'} regression" + seen * is_series
    return LinearModel(name, window, weights)


def _each_step_once(train: Split) -> Split:
    """A series has a window from every step. Far fewer of them still score every step."""
    if (scored := train.targets.shape[1]) == 1:
        return train
    kept = np.union1d(np.arange(0, len(train), scored), [len(train) - 1])
    return Split(train.inputs[kept], train.targets[kept])


def _blocks(split: Split, window: int, values: int = BLOCK_VALUES) -> Iterator[Rows]:
    """A row for each scored step, of its inputs and those before it, a few examples at a time."""
    (_, steps, width), (_, scored, outputs) = split.inputs.shape, split.targets.shape
    count = max(values // (scored * window * width), 16)
    for at in range(0, len(split), count):
        inputs = split.inputs[at : at + count]
        if (missing := window + scored - 1 - steps) > 0:
            inputs = np.pad(inputs, ((0, 0), (missing, 0), (0, 0)), mode="edge")
        seen = sliding_window_view(inputs, window, axis=1)[:, -scored:, :, ::-1].swapaxes(2, 3)
        yield seen.reshape(-1, window * width), split.targets[at : at + count].reshape(-1, outputs)


def _counted(x: Array, y: Array) -> Rows:
    padding = np.isnan(y[:, 0])
    return (x[~padding], y[~padding]) if padding.any() else (x, y)


def _rows(split: Split, window: int) -> Rows:
    return _counted(*next(_blocks(split, window, 2**62)))


def _apply(weights: Array, x: Array) -> Array:
    return np.asarray(x @ weights[:-1] + weights[-1])


def _moments(split: Split, window: int) -> Array:
    """The sums of products of 1, the inputs and the targets."""
    blocks = (_counted(x, y) for x, y in _blocks(split, window))
    joined = (np.column_stack([np.ones(len(x)), x, y]) for x, y in blocks)
    return np.asarray(sum(block.T @ block for block in joined))


def _ridge(
    whole: Pair, trials: list[Pair], windows: list[int], control: Control
) -> tuple[int, Array]:
    """Every window and penalty, from one pass over each trial's data."""
    width, outputs = whole[0].inputs.shape[2], whole[0].targets.shape[2]

    def solutions(moments: Array, features: int, ridges: Iterable[float]) -> Iterator[Array]:
        mean = moments[0] / moments[0, 0]
        centred, x = moments / moments[0, 0] - np.outer(mean, mean), slice(1, features + 1)
        powers, axes = np.linalg.eigh(centred[x, x])
        overlaps = axes.T @ centred[x, -outputs:]
        for ridge in ridges:
            slopes = axes @ (overlaps / (np.abs(powers[:, None]) + ridge))
            yield np.vstack([mean[-outputs:] - mean[x] @ slopes, slopes])

    errors: defaultdict[tuple[int, float], float] = defaultdict(float)
    for trial in trials:
        fitted, held = (_moments(split, windows[-1]) for split in trial)
        for window in windows:
            control.check()
            used = slice(window * width + 1)
            for ridge, w in zip(RIDGES, solutions(fitted, window * width, RIDGES), strict=True):
                excess = held[used, used] @ w - 2 * held[used, -outputs:]
                errors[window, ridge] += float(np.vdot(w, excess))
    window, ridge = min(errors, key=errors.__getitem__)
    count = fitted[0, 0]  # more examples need no more penalty
    if trials[0] is not whole:
        fitted, held = (_moments(split, windows[-1]) for split in whole)
    both = fitted + held
    (weights,) = solutions(both, window * width, [ridge * count / both[0, 0]])
    return window, np.roll(weights, -1, axis=0)


def _iterate(whole: list[Rows], trials: list[list[Rows]], classes: bool, control: Control) -> Array:
    """Logistic regression; or ridge regression, if there are too many inputs to solve it."""
    x, y = whole[0]
    if x.shape[1] > len(x) + len(whole[1][0]) <= MAX_FEATURES:
        # The weights lie in the span of the examples, where the problem is smaller.
        span = np.linalg.qr(np.vstack([x, whole[1][0]]).T)[0]
        whole, *trials = ([(a @ span, b) for a, b in pair] for pair in (whole, *trials))
        weights = _iterate(whole, trials, classes, control)
        return np.vstack([span @ weights[:-1], weights[-1]])
    every = -(-len(x) // TUNING_ROWS)
    samples = [(np.ascontiguousarray(a[::every]), b[::every]) for (a, b), _ in trials]
    solver = Lbfgs.on(samples[0][0], classes, control)
    best = np.zeros((x.shape[1] + 1, y.shape[1]))
    fits, least, chosen = [best] * len(trials), np.inf, 0.0
    for penalty in PENALTIES if classes else len(x) * RIDGES[::2]:
        fits = [solver.solve([rows], w, penalty) for rows, w in zip(samples, fits, strict=True)]
        loss = sum(
            solver.loss(_apply(w, a).T, b.T)[0] for w, (_, (a, b)) in zip(fits, trials, strict=True)
        )
        if loss < least:
            least, best, chosen = loss, fits[0], penalty
        elif loss > 1.01 * least:
            break
    return solver.solve(whole, best, chosen)


@dataclass(frozen=True)
class Lbfgs:
    """L-BFGS along the inputs' principal axes, which needs a fraction of the passes."""

    powers: Array  # the inputs' mean square along each axis, with 1 for the biases
    axes: Array | None
    classes: bool
    control: Control

    @classmethod
    def on(cls, x: Array, classes: bool, control: Control) -> "Lbfgs":
        plain = cls(np.ones(x.shape[1] + 1), None, classes, control)
        if x.shape[1] > MAX_FEATURES:
            return plain
        x = np.column_stack([x, np.ones(len(x), x.dtype)])
        powers, axes = np.linalg.eigh((x.T @ x).astype(float) / len(x))
        return replace(plain, powers=np.abs(powers), axes=axes)

    def loss(self, activations: Array, targets: Array) -> tuple[float, Array]:
        return (cross_entropy if self.classes else squared_error)(activations, targets)

    def solve(self, parts: list[Rows], start: Array, penalty: float) -> Array:
        """Minimises the summed loss plus `penalty` times half the squared weights."""
        from scipy.optimize import minimize

        count, rows = sum(len(x) for x, _ in parts), max(BLOCK_VALUES // len(start), 16)
        curvature = count * (CURVATURE if self.classes else 1) * self.powers
        scales = (curvature[:, None] + penalty) ** -0.5

        def moved(step: Array) -> Array:
            step = scales * step.reshape(start.shape)
            return np.asarray(start + (step if self.axes is None else self.axes @ step))

        def cost(step: Array) -> tuple[float, Array]:
            self.control.check()
            weights = moved(step)
            gradient, single = penalty * weights, weights.astype(parts[0][0].dtype)
            gradient[-1] = 0  # the biases are free
            total = float(np.vdot(gradient, weights)) / 2
            for x, y in parts:
                for at in range(0, len(x), rows):
                    block = x[at : at + rows]
                    mean, errors = self.loss(_apply(single, block).T.copy(), y[at : at + rows].T)
                    total += len(block) * mean
                    gradient[:-1] += len(block) * (errors @ block).T
                    gradient[-1] += len(block) * errors.sum(1)
            gradient = gradient if self.axes is None else self.axes.T @ gradient
            return total, (scales * gradient).ravel()

        # With many examples, the last per mille of the loss takes most of the time for nothing.
        options = {"ftol": 1e-3 if count * start.size > 1e7 else 1e-7, "maxiter": 100}
        return moved(minimize(cost, np.zeros(start.size), (), "L-BFGS-B", True, options=options).x)
