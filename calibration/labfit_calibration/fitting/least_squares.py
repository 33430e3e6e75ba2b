"""Levenberg-Marquardt over the named numbers of any model.

The slopes are differences of the model's own compiled pass, so a new block needs no derivatives.
Summing the normal equations record by record is many times faster than factorising the Jacobian.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from labfit.model.parameters import changed, part
from labfit.model.signals import Array

T = TypeVar("T")

POSITIVE = re.compile(r"poles\.|high_pass$|limit$|(^|\.)v_pi$")  # these move by factors
TIMES = re.compile(r"(time|delays?|skew|latencies)(\.\d+)?$")
NUDGE, CENTRAL_NUDGE = 1e-6, 1e-4
LARGEST_FACTOR = 0.8  # of one step, as a logarithm


@dataclass(frozen=True)
class Problem(Generic[T]):
    misfit: Callable[[T], Array]  # (samples, records); raises ValueError for an impossible model
    sample: float  # seconds
    own: Sequence[str] = ()  # tuples with a number for each record, which only that record feels
    held_out: int = 0  # the last samples of every record, which judge a fit and take no part in it


@dataclass(frozen=True)
class Fit(Generic[T]):
    model: T
    misfit: Array
    judged: float  # rms of the held-out misfit, or of all if none is held out
    deviations: dict[str, float]


def slope(problem: Problem[T], model: T, misfit: Array, names: Sequence[str]) -> Array:
    """The misfit's derivative by numbers that move together, or by their logarithm.

    A fit that holds samples out only tries a structure, and takes a one-sided difference at half
    the cost. The final fit, which gives the values and their uncertainties, takes a central one.
    """
    values, by_factor = [part(model, name) for name in names], POSITIVE.search(names[0])
    unit = 1 if by_factor else problem.sample if TIMES.search(names[0]) else max(abs(values[0]), 1)

    def moved(by: float) -> Array:
        new = [value * math.exp(by) if by_factor else value + by * unit for value in values]
        return problem.misfit(changed(model, dict(zip(names, new, strict=True))))

    if problem.held_out:
        return (moved(NUDGE) - misfit) / (NUDGE * unit)
    return (moved(CENTRAL_NUDGE) - moved(-CENTRAL_NUDGE)) / (2 * CENTRAL_NUDGE * unit)


@np.errstate(all="ignore")  # a wild trial is rejected by its cost
def fit(
    problem: Problem[T], start: T, free: Sequence[str], steps: int = 30, tolerance: float = 1e-3
) -> Fit[T]:
    """Move the `free` numbers until a step gains under `tolerance` of the squared misfit."""
    model, misfit, damping = start, problem.misfit(start), 1e-5
    used = len(misfit) - problem.held_out
    cost = _cost(misfit[:used])
    normal: Array = np.eye(len(free))
    for _ in range(steps):
        normal, pull = _normal_equations(problem, model, misfit, free)
        before = cost
        while damping < 1e3 and cost == before:
            trial = _stepped(model, free, _inverse(normal, damping) @ pull)
            try:
                new = problem.misfit(trial)
            except (ValueError, OverflowError, ZeroDivisionError):
                new = misfit
            if _cost(new[:used]) < cost:
                model, misfit, cost, damping = (
                    trial,
                    new,
                    _cost(new[:used]),
                    max(damping / 10, 1e-9),
                )
            elif pull @ _inverse(normal, damping) @ pull < 0.1 * tolerance * cost:
                break
            else:
                damping *= 10
        if before - cost <= tolerance * cost:
            break
    # Misfits that are alike in neighbouring samples are worth less than their number.
    variance = max(white_noise(misfit[:used].T, 8) ** 2, cost / misfit[:used].size)
    spreads = np.sqrt(np.abs(np.diag(_inverse(normal, 1e-12))) * variance)
    deviations = {
        name: float(spread * (part(model, name) if POSITIVE.search(name) else 1))
        for name, spread in zip(free, spreads, strict=True)
    }
    judged = misfit[used:] if problem.held_out else misfit
    return Fit(model, misfit, math.sqrt(_cost(judged) / judged.size), deviations)


def white_noise(x: Array, block: int) -> float:
    """The rms of noise, independent in every cell, with the same power as x at low frequency."""
    means = x.ravel()[: x.size // block * block].reshape(-1, block).mean(axis=1)
    return float(means.std()) * math.sqrt(block)


def _cost(misfit: Array) -> float:
    return float(np.einsum("ij,ij", misfit, misfit))


def _normal_equations(
    problem: Problem[T], model: T, misfit: Array, free: Sequence[str]
) -> tuple[Array, Array]:
    groups: dict[str, list[str]] = {}
    for name in free:
        whole = name.rpartition(".")[0]
        groups.setdefault(whole if whole in problem.own else name, []).append(name)
    used, records = len(misfit) - problem.held_out, misfit.shape[1]
    rows = np.empty((records, len(groups) + 1, used))
    for k, names in enumerate(groups.values()):
        rows[:, k] = slope(problem, model, misfit, names)[:used].T
    rows[:, -1] = -misfit[:used].T
    place = {name: k for k, name in enumerate(free)}
    sums = np.zeros((len(free) + 2, len(free) + 2))  # the last but one takes what is not free
    for record, block in enumerate(rows):
        names = [f"{key}.{record}" if key in problem.own else key for key in groups]
        places = [*(place.get(name, -2) for name in names), -1]
        sums[np.ix_(places, places)] += block @ block.T
    return sums[:-2, :-2], sums[:-2, -1]


def _stepped(model: T, free: Sequence[str], step: Array) -> T:
    changes = {}
    for name, by in zip(free, step.tolist(), strict=True):
        value, factor = part(model, name), math.exp(min(max(by, -LARGEST_FACTOR), LARGEST_FACTOR))
        changes[name] = value * factor if POSITIVE.search(name) else value + by
    return changed(model, changes)


def _inverse(normal: Array, damping: float) -> Array:
    scale = np.sqrt(np.diag(normal)) + 1e-50
    scales = np.outer(scale, scale)
    inverse: Array = np.linalg.inv(normal / scales + damping * np.eye(len(scale))) / scales
    return inverse
