"""Which rows must stay together in a split: equal rows, and the rows of one subject."""

from typing import TYPE_CHECKING

import numpy as np

from labfit.data.source import Array, Rows

if TYPE_CHECKING:
    import pandas as pd

FEW = 50  # different rows


def groups_of(inputs: Array, targets: Array, subjects: list[Array]) -> Rows | None:
    """Of a table's rows, as `linked` gives them."""
    hashes = _hashes(inputs).to_numpy()
    different = 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))
    has_copies = different < len(inputs) and not _repeat_by_chance(inputs, targets, different)
    return linked([*subjects, hashes] if has_copies else subjects)


def linked(keys: list[Array]) -> Rows | None:
    """A number for each row's group, in order of appearance, or None if every row is its own.

    Rows are linked by an equal value in any of `keys`, unless that is NaN.
    """
    if not keys:
        return None
    import pandas as pd
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, groups = np.arange(len(keys[0])), None
    for codes, _ in map(pd.factorize, keys):
        # In a graph of the groups so far and of these values, each row is an edge.
        own = rows if groups is None else groups
        ends = own[codes >= 0], len(rows) + codes[codes >= 0]
        graph = coo_array((np.ones(len(ends[0]), bool), ends), (2 * len(rows),) * 2)
        joined = pd.factorize(connected_components(graph, directed=False)[1][own])[0]
        # Subjects that all share some reading would merge into one, and leave nothing to split.
        if groups is None or np.bincount(joined).max() <= max(
            len(rows) / 3, np.bincount(own).max()
        ):
            groups = joined
    return None if groups is None or groups.max() + 1 == len(rows) else groups


def notes_on_groups(groups: Rows | None, subjects: tuple[str, ...], noun: str) -> list[str]:
    if groups is None:
        return []
    count = f"the {len(groups):,} {noun} make {groups.max() + 1:,} groups"
    if not subjects:
        return [f"Equal {noun} stay in one split: {count}."]
    return [
        f"All {noun} with the same {' or '.join(subjects)} stay in one split: {count}. "
        'To choose the column, set data.group; for none, set it to "".'
    ]


def _hashes(values: Array) -> "pd.Series":
    import pandas as pd

    return pd.util.hash_pandas_object(pd.DataFrame(values + 0.0, copy=False), index=False)


def _repeat_by_chance(inputs: Array, targets: Array, different: int) -> bool:
    """Inputs of a few values each must recur. Such rows are separate trials, and not copies."""
    if different >= FEW:
        return False
    copies = _hashes(np.hstack([inputs, targets])).value_counts().to_numpy()
    if different >= 20 and np.gcd.reduce(copies) > 1:
        return False
    shuffled = np.random.default_rng(0).permuted(inputs, axis=0)
    return bool(2 * _hashes(shuffled).duplicated().sum() >= len(inputs) - different)
