"""What every reader gives: unscaled rows, and which of them belong to each split."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from labfit.data.dataset import Schema, Values
from labfit.data.settings import DataSettings
from labfit.errors import LabFitError

Array = NDArray[Any]
Rows = NDArray[np.intp]
Parts = tuple[Rows, Rows, Rows]  # training, validation, test
MAX_CLASSES = 1000
MAX_VALUES = 200_000_000


@dataclass(frozen=True)
class RawData:
    """A row is an example or, in a series, a step with the value to predict at that step."""

    schema: Schema
    inputs: Array  # (rows, inputs)
    targets: Array  # (rows, outputs)
    split: Callable[[], Parts]  # not called for a file that is only tested on
    # Standardise each column; subtract the mean signal and divide by one number; standardise all
    # with one number; only subtract one mean; or leave them.
    scaling: Literal["columns", "signal", "together", "centre", "none"]
    notes: tuple[str, ...] = ()
    beside: dict[str, Array] = field(default_factory=dict)  # a `Split`'s other fields, by row


def points(samples: int) -> tuple[float, ...]:
    return tuple(np.linspace(0, 1, samples).tolist())


def checksum(arrays: Iterable[Array]) -> str:
    """Of values, not bytes, so that it survives saving the file again in another form."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update((array.astype("<f4", order="C") + 0).data)  # adding turns -0 into 0
    return digest.hexdigest()


def count(size: float, total: int) -> int:
    """A setting that is a count or a share, as a count."""
    return int(size) if size >= 1 else max(1, round(size * total))


def _held_out(key: str, size: float, total: int) -> int:
    held = count(size, total)
    if held >= total:
        raise LabFitError(
            f"Holding out {held} of {total} examples for {key} leaves none to train on. "
            f"Give more data, or lower data.{key}."
        )
    return held


def hold_out(key: str, size: float, rows: Rows, labels: Array, seed: int) -> tuple[Rows, Rows]:
    """Split `rows` at random into those kept and those held out, each label in proportion."""
    held = _held_out(key, size, len(rows))
    rng = np.random.default_rng(seed)
    rows = rng.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    rank = np.arange(len(rows)) - np.repeat(starts, sizes)
    # Spread each label evenly over (0, 1), but with one example that is the last to be taken.
    place = np.where(rank == 0, 1, (rank - 0.5) / np.repeat(sizes, sizes))
    lots = rng.random(len(rows))  # settle ties at the last place taken
    last = np.partition(place, held - 1)[held - 1]
    rows = rows[np.argpartition(np.where(place == last, lots, 2 * np.sign(place - last)), held)]
    return np.sort(rows[held:]), np.sort(rows[:held])


def hold_out_groups(
    key: str, size: float, rows: Rows, labels: Array, seed: int, groups: Rows | None
) -> tuple[Rows, Rows]:
    """As `hold_out`, but of whole groups, each of which counts under its first row's label."""
    if groups is None:
        return hold_out(key, size, rows, labels, seed)
    firsts = rows[np.unique(groups[rows], return_index=True)[1]]
    if len(firsts) < 2:
        raise LabFitError(
            "The examples make too few groups to train, validate and test on, because equal rows "
            "and the rows of one subject stay together. Give more data, or change data.group."
        )
    share = _held_out(key, size, len(rows)) / len(rows)
    held = hold_out(key, min(count(share, len(firsts)), len(firsts) - 1), firsts, labels, seed)[1]
    is_held = np.isin(groups[rows], groups[held])
    return rows[~is_held], rows[is_held]


def split_at_random(
    settings: DataSettings,
    labels: Array,
    test: float | Rows,
    validation: float,
    groups: Rows | None = None,
) -> Parts:
    """`test` is the default size of the test split, or the rows that the data set names."""
    rest, seed = np.arange(len(labels)), settings.seed
    if not isinstance(test, np.ndarray):
        rest, test = hold_out_groups("test", settings.test or test, rest, labels, seed, groups)
    else:
        rest = np.delete(rest, test)
        rest = rest if groups is None else rest[~np.isin(groups[rest], groups[test])]
    size = settings.validation or validation
    return *hold_out_groups("validation", size, rest, labels, seed, groups), test


def split_in_order(settings: DataSettings, rows: int, test: float, validation: float) -> Parts:
    """For a series: the past trains, and the future tests."""
    end = rows - _held_out("test", settings.test or test, rows)
    middle = end - _held_out("validation", settings.validation or validation, end)
    return np.arange(middle), np.arange(middle, end), np.arange(end, rows)


def one_hot(labels: Array, classes: int) -> Values:
    if len(labels) * classes > MAX_VALUES:
        raise LabFitError(
            f"{len(labels):,} rows of {classes} classes are over the limit of {MAX_VALUES:,} "
            "values. Use fewer rows or classes."
        )
    return np.eye(classes, dtype=np.float32)[labels]


def classes_of(labels: Sequence[str], known: Schema | None) -> tuple[tuple[str, ...], Rows]:
    """The classes' names, those of a trained network if there is one, and each label's number."""
    found = set(labels)
    names = known.output_names if known else in_order(found)
    if not 2 <= len(names) <= MAX_CLASSES:
        cause = f"over {MAX_CLASSES} classes" if names[1:] else f"only the class {names[0]!r}"
        raise LabFitError(
            f"The data has {cause}. Name the column of labels in data.target or, for a folder "
            "of signals, give it a folder for each class."
        )
    if strangers := found - set(names):
        raise LabFitError(
            f"The network was not trained on the class {min(strangers)!r}. "
            f"Use only its classes: {', '.join(names)}."
        )
    number = {name: i for i, name in enumerate(names)}
    return names, np.array([number[label] for label in labels], dtype=np.intp)


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Whole numbers by value, and words alphabetically."""
    whole = re.compile(r"-?\d{1,18}").fullmatch
    return tuple(sorted(set(labels), key=lambda text: (int(text) if whole(text) else 0, text)))
