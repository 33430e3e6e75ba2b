"""Ways to give a model a block more or fewer. Held-out samples decide which are kept."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline

from labfit.model.blocks import Curve, Factor
from labfit.model.parameters import changed
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.fitting.search import Move, grow, prune
from labfit_calibration.recordings.chain import SIDES, Chain, Stage, apart
from labfit_calibration.recordings.curves import knots_for
from labfit_calibration.recordings.evidence import Evidence
from labfit_calibration.recordings.linear import EXACT, MAX_ORDER, with_echo

MAX_KNOTS = 60


def _with_knots(evidence: Evidence, factor: float, best: Fit[Chain]) -> Chain | None:
    chain, old = best.model, best.model.curve
    if not (old and 4 <= (count := round(factor * len(old.knots))) <= MAX_KNOTS):
        return None
    s = [evidence.output(Chain(chain.front), k) for k in range(len(evidence.recordings))]
    knots = knots_for(np.concatenate(s), count)
    if np.sign(len(knots) - len(old.knots)) != np.sign(factor - 1):
        return None
    inside = knots.clip(old.knots[0], old.knots[-1])
    spline = CubicSpline(old.knots, old.bends, bc_type="natural")
    bends = spline(inside) + spline(inside, 1) * (knots - inside)
    return replace(chain, curve=Curve(0.0, tuple(knots.tolist()), tuple(bends.tolist())))


def _with_pole(evidence: Evidence, side: str, pole: Factor, best: Fit[Chain]) -> Chain | None:
    """Under a zero that cancels it, until the fit moves them apart."""
    stage = getattr(best.model, side)
    if stage.order + pole.order > MAX_ORDER or (side == "front" and not best.model.curve):
        return None
    return changed(best.model, {side: stage.with_poles((*stage.poles, pole), evidence.band)})


def _without_poles(evidence: Evidence, side: str, count: int, best: Fit[Chain]) -> Chain | None:
    """Without the one or two poles that are missed least."""
    stage, trials = getattr(best.model, side), []
    poles = apart(stage.poles)
    choices = [
        (*(pole for k, pole in enumerate(poles) if k not in gone), *left)
        for size in (1, 2)
        for gone in itertools.combinations(range(len(poles)), size)
        for left in ((), (Factor(poles[gone[0]].time),))
        if sum(poles[k].order for k in gone) - len(left) == count and (size == 1 or not left)
    ]
    for choice in choices:
        fewer = changed(best.model, {side: stage.with_poles(choice, evidence.band)})
        trials.append(evidence.refit(fewer, 1, (f"{side}.top", "offset")))
    best = min(trials, key=lambda trial: trial.judged, default=best)
    return evidence.refit(best.model, 4).model if trials else None


def _restaged(side: str, change: Callable[[Stage], Stage], best: Fit[Chain]) -> Chain | None:
    chain = changed(best.model, {side: change(getattr(best.model, side))})
    return None if chain == best.model else chain


def additions(evidence: Evidence) -> dict[str, Move[Chain]]:
    step, middle = evidence.step, 1 / (math.tau * float(np.quantile(evidence.band, 0.3)))
    slow = min(30 * middle, step * len(evidence.recordings[0]) / 10)
    poles = {"fast": Factor(0.5 * step), "pair": Factor(middle, 0.6), "slow": Factor(slow)}
    moves: dict[str, Move[Chain]] = {
        "knots": partial(_with_knots, evidence, 1.6),
        "many knots": partial(_with_knots, evidence, 2.6),
        "delay": partial(_restaged, "back", lambda s: replace(s, delay=max(s.delay, 0.2 * step))),
        "echo": lambda best: with_echo(evidence, best.model),
        "early echo": lambda best: (
            with_echo(evidence, best.model, "front") if best.model.curve else None
        ),
        "moved echo": _echo_first,
    }
    for side, name in itertools.product(SIDES, poles):
        moves[f"{side} {name}"] = partial(_with_pole, evidence, side, poles[name])
    return moves


def _echo_first(best: Fit[Chain]) -> Chain | None:
    chain = best.model
    if not (chain.curve and chain.back.echoes) or chain.front.echoes:
        return None
    front = replace(chain.front, echoes=chain.back.echoes)
    return replace(chain, front=front, back=replace(chain.back, echoes=()))


def _straightened(best: Fit[Chain]) -> Chain | None:
    chain = best.model
    if not chain.curve or chain.front.order + chain.back.order > MAX_ORDER:
        return None
    (front, before), (back, after) = chain.front.block, chain.back.block
    slope = 1 + np.polyfit(chain.curve.knots, chain.curve.bends, 1)[0]
    whole = Stage.of(front.poles + back.poles, front.zeros + back.zeros, before * slope * after)
    return Chain(replace(whole, echoes=front.echoes + back.echoes, delay=back.delay))


def removals(evidence: Evidence) -> dict[str, Move[Chain]]:
    moves: dict[str, Move[Chain]] = {"curve": _straightened}
    moves["knots"] = partial(_with_knots, evidence, 0.7)
    for count, side in itertools.product((2, 1), SIDES):
        moves[f"{count} {side} poles"] = partial(_without_poles, evidence, side, count)
    changes: dict[str, Callable[[Stage], Stage]] = {
        "echo": lambda stage: replace(stage, echoes=stage.echoes[:-1]),
        "delay": lambda stage: replace(stage, delay=0.0),
        "zero": lambda stage: replace(stage, top=stage.top[:-1] or stage.top),
    }
    for name, side in itertools.product(changes, SIDES):
        moves[f"{side} {name}"] = partial(_restaged, side, changes[name])
    return moves


def grown(evidence: Evidence, best: Fit[Chain]) -> Fit[Chain]:
    return grow(best, additions(evidence), evidence.refit, EXACT, evidence.gain)


def refined(evidence: Evidence, best: Fit[Chain]) -> Fit[Chain]:
    """More samples reach further along the curve, and can place more knots."""
    moves = {str(factor): partial(_with_knots, evidence, factor) for factor in (1.6, 2.6)}
    return grow(best, moves, evidence.refit, EXACT, evidence.gain)


def pruned(evidence: Evidence, best: Fit[Chain]) -> Fit[Chain]:
    return prune(best, removals(evidence), evidence.refit, evidence.gain)
