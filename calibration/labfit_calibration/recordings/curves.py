"""A first model with a curve: where in the linear response it sits, and its rough shape."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from labfit.model.blocks import Curve, Factor
from labfit.model.discrete import filtered
from labfit.model.signals import Array
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.fitting.shapes import lag, low_pass
from labfit_calibration.recordings.chain import SIDES, Chain, Stage, apart, solved
from labfit_calibration.recordings.evidence import Evidence
from labfit_calibration.recordings.linear import best_linear, simplest

FIRST_KNOTS = 8
MAX_DIVISIONS, REFINED, DIVISION_ROWS = 300, 4, 8000


def with_curve(evidence: Evidence, fits: list[Fit[Chain]]) -> Fit[Chain]:
    """The best model with a curve. Distortion hides weak poles, so a small gain counts here."""
    linear = simplest(fits, evidence.gain / 5)
    ranked = _ranked(evidence, [simplest(fits, 4 * evidence.gain), linear])
    starts = ranked[:REFINED]
    starts += [next(chain for chain in ranked if not getattr(chain, side).poles) for side in SIDES]
    # Poles of a high order may only have fitted the distortion.
    orders = {each.model.back.order: each for each in sorted(fits, key=lambda each: -each.judged)}
    lower = (
        orders[order] for order in (2, 3, 4) if order in orders and order < linear.model.back.order
    )
    starts += [_ranked(evidence, [each])[0] for each in lower]
    starts.append(_plain_start(evidence, linear.model))
    if linear.judged > 0.5:
        starts += _even_starts(evidence)
    trials = [evidence.refit(start, 5) for start in dict.fromkeys(starts)]
    trials.sort(key=lambda trial: trial.judged)
    trials = [evidence.refit(trial.model, 20) for trial in trials[:2]] + trials[2:]
    return simplest(sorted(trials, key=lambda trial: len(trial.model.free)), evidence.gain)


def static_curve(evidence: Evidence) -> Fit[Chain]:
    return evidence.refit(_rough_curve(evidence, Chain(Stage()))[1], 5)


def _ranked(evidence: Evidence, wholes: list[Fit[Chain]]) -> list[Chain]:
    chains = (
        chain for whole in dict.fromkeys(w.model for w in wholes) for chain in _divisions(whole)
    )
    rough = [_rough_curve(evidence, chain) for chain in chains]
    return [chain for _, chain in sorted(rough, key=lambda each: each[0])]


def _divisions(whole: Chain) -> Iterator[Chain]:
    """Each way to share a filter's poles and zeros between the two sides of a curve."""
    block, gain = whole.back.block
    poles, zeros, options = apart(block.poles), block.zeros, []
    for first in itertools.product((True, False), repeat=min(len(poles) + len(zeros), 14)):
        first += (first[-1:]) * (len(poles) + len(zeros) - len(first))
        sides = [
            [
                [f for f, at in zip(parts, places, strict=False) if at == side]
                for parts, places in ((poles, first), (zeros, first[len(poles) :]))
            ]
            for side in (True, False)
        ]
        if all(sum(f.order for f in p) >= sum(f.order for f in z) for p, z in sides):
            options.append(sides)
    kept = np.linspace(0, len(options) - 1, min(len(options), MAX_DIVISIONS)).round().astype(int)
    for front, back in (options[k] for k in kept):
        last = replace(
            Stage.of(back[0], back[1], gain), echoes=whole.back.echoes, delay=whole.back.delay
        )
        yield Chain(last, Stage.of(front[0], front[1]))


def _rough_curve(evidence: Evidence, chain: Chain) -> tuple[float, Chain]:
    """The curve that is best between these filters, which is linear algebra, and its misfit."""
    whole = evidence.recordings[0]
    first, step = whole.liveliest(DIVISION_ROWS), whole.step
    s = filtered(chain.front.block[0], step, first.input[:, None], True)[:, 0]
    rows = slice(evidence.unknown(first), None)
    size = float(s[rows].std()) or 1.0
    knots = knots_for(s[rows] / size, FIRST_KNOTS)
    shapes = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(
        np.clip(s / size, knots[0] - 1, knots[-1] + 1)
    )
    columns = filtered(chain.back.block[0], step, shapes, True)[rows]
    means, y = columns.mean(0), first.output[rows]
    values = solved(columns - means, y - y.mean())
    misfit = float(np.std(columns @ values - y))
    reach = float(np.ptp(values) / np.ptp(knots)) or 1.0  # so that the curve's slope is near 1
    curve = Curve(0.0, tuple(knots.tolist()), tuple((values / reach - knots).tolist()))
    front, back = _scaled(chain.front, 1 / size), _scaled(chain.back, reach)
    return misfit, Chain(back, front, curve, float(y.mean() - means @ values))


def _scaled(stage: Stage, gain: float) -> Stage:
    """With this gain at DC."""
    return replace(stage, top=tuple(gain / stage.block[1] * value for value in stage.top))


def knots_for(s: Array, count: int) -> Array:
    """Between even spacing and an equal share of the samples, with some in every interval.

    The outer two lie beyond the samples, since the spline must be straight at its ends.
    """
    shares = (1 - np.cos(np.linspace(0, np.pi, 1000))) / 2  # closest in the tails
    levels = np.quantile(s, shares) + 1e-6 * shares
    place = 0.3 * shares + (levels - levels[0]) / np.ptp(levels)
    wanted, least = np.interp(np.linspace(place[0], place[-1], count), place, shares), 4 / len(s)
    kept, gap = [0.0], 0.1 * np.ptp(levels) / count
    for share in wanted[1:-1]:
        last, level = np.interp([kept[-1], share], shares, levels)
        if kept[-1] + least < share < 1 - least and last + gap < level < levels[-1] - gap:
            kept.append(share)
    knots = np.interp([*kept, 1], shares, levels)
    knots[[0, -1]] += np.diff(knots)[[0, -1]].clip(max=np.ptp(knots) / count) * [-1, 1]
    return np.asarray(knots)


def _plain_start(evidence: Evidence, linear: Chain) -> Chain:
    """Two ordinary low-passes, for when distortion has misled the linear model."""
    corners = np.quantile(evidence.band, [0.05, 0.12, 0.25, 0.5])
    stages, chains = [Stage.of(low_pass(2, corner).poles) for corner in corners], []
    for front, back in itertools.product(stages, stages):
        delay = linear.back.delay - lag(front.block[0]) - lag(back.block[0]) / 2
        chains.append(Chain(replace(back, delay=max(delay, 0.0)), front))
    return min((_rough_curve(evidence, chain) for chain in chains), key=lambda each: each[0])[1]


def _even_starts(evidence: Evidence) -> list[Chain]:
    """An even curve, such as a modulator's at its null, leaves no linear response to divide."""
    times = [1 / (math.tau * f) for f in np.quantile(evidence.band, [0.03, 0.1, 0.3])]
    knots, starts = np.linspace(-3, 3, FIRST_KNOTS), []
    square = Curve(0.0, tuple(knots.tolist()), tuple((knots**2 - knots).tolist()))
    for front in [Stage(), *(Stage.of([Factor(time, 0.8)]) for time in times)]:
        front = _scaled(front, 1 / float(evidence.output(Chain(front)).std()))
        fits = best_linear(evidence, Chain(Stage(), front, square), 2)
        starts.append(_rough_curve(evidence, simplest(fits, evidence.gain).model)[1])
    return starts
