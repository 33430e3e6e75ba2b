"""Filters to start a fit from, and ways to give one a pole more or fewer."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from labfit.model.blocks import Factor, Filter


@cache
def _standard(order: int) -> tuple[Factor, ...]:
    """Between Bessel's filter and Butterworth's, with its corner near 1 rad/s."""
    angles = np.pi * (2 * np.arange(order // 2) + 1) / (2 * order)
    pairs = tuple(Factor(0.85, float(0.2 + 0.8 * math.sin(angle))) for angle in angles)
    return pairs + (Factor(1.0),) * (order % 2)


def low_pass(order: int, corner: float) -> Filter:
    """An ordinary low-pass with its corner at so many hertz."""
    poles = _standard(order)
    scale = Filter(poles).corner / corner
    return Filter(tuple(replace(factor, time=factor.time * scale) for factor in poles))


def lag(block: Filter) -> float:
    """The seconds by which its poles and zeros delay a slow signal."""
    poles, zeros = (sum(f.polynomial()[-2] for f in each) for each in (block.poles, block.zeros))
    return poles - zeros


def with_pole(block: Filter, time: float) -> Filter:
    """Two lone poles become a pair, which a fit is free to make resonant."""
    pairs = tuple(factor for factor in block.poles if factor.order == 2)
    lone = [factor.time for factor in block.poles if factor.order == 1]
    if not lone:
        return replace(block, poles=(*pairs, Factor(time)))
    mean = math.sqrt(lone[0] * time)
    return replace(block, poles=(*pairs, Factor(mean, (lone[0] + time) / (2 * mean))))


def without_pole(block: Filter) -> Filter:
    """Without the fastest of its poles."""
    lone = [factor for factor in block.poles if factor.order == 1]
    fastest = min(block.poles, key=lambda factor: factor.time**2 / factor.decay)
    rest = tuple(factor for factor in block.poles if factor is not fastest and factor.order == 2)
    block = replace(block, poles=(*rest, *(factor for factor in lone if factor is not fastest)))
    return block if fastest.order == 1 else with_pole(block, min(fastest.decay, 2 * fastest.time))
