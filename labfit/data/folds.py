"""Cross-validation, for a user's data that are too few to spare a large validation split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from labfit.data.dataset import Dataset, Split
from labfit.data.source import Array

FOLDS = 5
ENOUGH = 1000  # held-out examples, to tell two settings apart


def folds_of(dataset: Dataset) -> Iterator[Dataset]:
    """The data set itself, if its validation split is large enough. Otherwise its training split,
    with another part of that as the validation split each time, until enough have been held out.
    """
    train, held = dataset.train, 0
    if size_of(dataset.validation) < ENOUGH:
        fold = _stretches(train) if dataset.schema.is_series else _dealt(dataset)
        for number in range(FOLDS):
            kept = _only(train, fold != number, 1)
            out = _only(train, fold == number, train.targets.shape[1])
            if len(kept) and len(out):
                yield replace(dataset, train=kept, validation=out)
                if (held := held + size_of(out)) >= ENOUGH:
                    return
    if not held:
        yield dataset


def size_of(split: Split) -> int:
    return int(np.count_nonzero(~np.isnan(split.targets[..., 0])))


def _stretches(train: Split) -> Array:
    """A series' windows overlap, so a fold is a stretch of steps in all of them, newest first."""
    count, window, _ = train.targets.shape
    step = np.arange(count)[:, None] + np.arange(window)
    scored = np.unique(step[~np.isnan(train.targets[..., 0])])
    return np.asarray(FOLDS - 1 - np.searchsorted(scored, step) * FOLDS // max(len(scored), 1))


def _dealt(dataset: Dataset) -> Array:
    """Whole groups are dealt out in turn, class by class."""
    train = dataset.train
    groups = np.arange(len(train)) if train.groups is None else train.groups
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    lots = np.random.default_rng(0).random(len(firsts))
    turn = (train.targets[firsts, 0].argmax(1) + lots).argsort().argsort()
    return np.asarray(turn[group, None] % FOLDS)


def _only(split: Split, wanted: Array, every: int) -> Split:
    targets = np.where(wanted[::every, :, None], split.targets[::every], np.nan)
    (scored,) = np.nonzero(~np.isnan(targets).all(axis=(1, 2)))
    return Split(split.inputs[::every][scored], targets[scored])
