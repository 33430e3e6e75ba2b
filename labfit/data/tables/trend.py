"""A series that drifts, grows or has a season, as steps that stay within their training range.

A column that drifts is fed as its change from a running level, and one that grows as a share of
its running size. Every value at a step comes from that step and those before it.
"""

from dataclasses import dataclass

import numpy as np

from labfit.data.dataset import Trend
from labfit.data.source import Array

SMOOTHINGS = (1, 0.7, 0.5, 0.3, 0.2, 0.1)
SIZE_SMOOTHING, SEASON_SMOOTHING = 0.15, 0.2
BLOCKS = 5
FITTED = 20_000  # the latest steps, on which the smoothing and the season are chosen


@dataclass(frozen=True)
class Steps:
    inputs: Array  # (steps, inputs)
    level: Array  # the target some steps later is level + unit × the network's output
    unit: Array


def fit(values: Array, horizon: int, drifts: bool | None) -> Trend:
    """From the steps before the test. The last column is the target, which `drifts` is about."""
    columns = [column[~np.isnan(column)] for column in values.T]
    forced = [drifts if np.array_equal(c, columns[-1]) else None for c in columns]
    smoothing, floor = zip(*map(_drift, columns, forced), strict=True)
    trend = Trend(smoothing=smoothing, floor=floor)
    target = values[-FITTED:, -1]
    level, unit = _level_and_unit(target, smoothing[-1], floor[-1])
    changes = (target[horizon:] - level[:-horizon]) / unit[:-horizon]
    return trend.model_copy(update={"season": _season(changes, horizon)})


def apply(values: Array, horizon: int, trend: Trend) -> Steps:
    """Inputs that are not known yet, as in the first season, are NaN."""
    inputs = []
    for column, smoothing, floor in zip(values.T, trend.smoothing, trend.floor, strict=True):
        level, unit = _level_and_unit(column, smoothing, floor)
        is_plain = not (smoothing or floor)
        inputs.append(column if is_plain else (column - _earlier(level, 1)) / _earlier(unit, 1))
    inputs.pop()
    if trend.season:
        changes = (values[:, -1] - _earlier(level, horizon)) / _earlier(unit, horizon)
        inputs += _seasons_before(changes, trend.season, horizon)
    return Steps(np.column_stack(inputs), level, unit)


def describe(trend: Trend, target: str) -> list[str]:
    notes = []
    if trend.smoothing[-1] or trend.floor[-1]:
        what = "its change from the recent level" if trend.smoothing[-1] else "it"
        what += ", relative to its recent size" * bool(trend.floor[-1])
        notes.append(f"{target} has a trend, so the network forecasts {what}.")
    if trend.season:
        notes.append(
            f"{target} has a season of {trend.season:,} steps, so the network is also given what "
            "it did in earlier seasons."
        )
    return [" ".join([*notes, "To feed the series as it is, set data.trend = false."])] * bool(
        notes
    )


def _drift(values: Array, drifts: bool | None) -> tuple[float, float]:
    """The smoothing of the level and the least unit, or 0 for what the column does not need."""
    if len(values) < 4 * BLOCKS or len(np.unique(values[-FITTED:])) < 3:
        return float(bool(drifts)), 0
    blocks = np.array_split(values, BLOCKS)
    if drifts is None:
        means = np.array([block.mean() for block in blocks])
        is_steady = abs(np.sign(np.diff(means)).sum()) == BLOCKS - 1
        drifts = means.var() > (0.05 if is_steady else 0.25) * values.var()
    sizes = np.array([np.abs(block).mean() for block in blocks])
    steps = np.array([np.abs(np.diff(block)).mean() for block in blocks])
    floor = 0.0
    if steps.all() and np.log(steps / sizes).std() < np.log(steps).std():
        is_steady = abs(np.sign(np.diff(sizes)).sum()) == BLOCKS - 1
        has_sign = values.min() > 0 or values.max() < 0
        if sizes.max() > 1.5 * sizes.min() and (is_steady or (drifts and has_sign)):
            floor = float(sizes.min() / 10)
    if not drifts:
        return 0, floor

    def error(smoothing: float) -> float:
        level, unit = _level_and_unit(values[-FITTED:], smoothing, floor)
        return float(np.var((values[-FITTED:][1:] - level[:-1]) / unit[:-1]))

    return min(SMOOTHINGS, key=error), floor


def _level_and_unit(values: Array, smoothing: float, floor: float) -> tuple[Array, Array]:
    import pandas as pd

    series = pd.Series(values)
    level = series.ewm(alpha=smoothing).mean() if smoothing else np.zeros(len(values))
    size = series.abs().ewm(alpha=SIZE_SMOOTHING).mean() if floor else np.ones(len(values))
    return np.asarray(level), np.maximum(np.asarray(size), floor)


def _earlier(values: Array, steps: int) -> Array:
    return np.concatenate([np.full(steps, np.nan), values])[: len(values)]


def _seasons_before(changes: Array, season: int, horizon: int) -> list[Array]:
    """What happened at the forecast's point of the season: last time, and on average."""
    import pandas as pd

    table = np.pad(changes, (0, -len(changes) % season), constant_values=np.nan).reshape(-1, season)
    usual = pd.DataFrame(table).ewm(alpha=SEASON_SMOOTHING).mean().to_numpy().ravel()
    return [_earlier(values[: len(changes)], -horizon % season) for values in (changes, usual)]


def _season(changes: Array, horizon: int) -> int:
    """The period whose earlier rounds predict the series best, if they explain a fair part."""
    from scipy import fft

    if len(changes) < 20 or not np.nanstd(changes):
        return 0
    centred = np.nan_to_num(changes - np.nanmean(changes))
    echo = fft.irfft(np.abs(fft.rfft(centred, 2 * len(centred))) ** 2)[: len(centred) // 3 + 2]
    lags = np.arange(2, len(echo) - 1)
    peaks = lags[(echo[lags] > echo[lags - 1]) & (echo[lags] >= echo[lags + 1])]
    errors = {0: 0.75}
    for season in sorted(peaks[np.argsort(-echo[peaks])[:5]].tolist()):
        usual = _earlier(_seasons_before(centred, season, horizon)[1], horizon)
        error = np.mean(np.square(centred - np.nan_to_num(usual))) / centred.var()
        if error < 0.9 * min(errors.values()) and _adds_to_recent(centred, usual, season, horizon):
            errors[season] = error
    return min(errors, key=errors.__getitem__)


def _adds_to_recent(values: Array, usual: Array, season: int, horizon: int) -> bool:
    """A cycle of loose period also recurs, but the last few steps tell as much about it."""
    # Over only a few rounds it may recur by chance, so there more steps are set against it.
    steps = min(season - 1, 3) if len(values) > 6 * season else min(season // 2, 12)
    recent = [_earlier(values, horizon + k) for k in range(steps)]
    table = np.column_stack([*recent, usual, values])
    table = table[~np.isnan(table).any(axis=1)]
    without, beside = (
        np.var(table[:, -1] - x @ np.linalg.lstsq(x, table[:, -1])[0])
        for x in (table[:, :-2], table[:, :-1])
    )
    return bool(beside < 0.85 * without)
