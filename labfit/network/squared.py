"""f = sin² on a rig whose modulator gives sin: sin² a = (1 + sin(2a − π/2)) / 2."""

import math
from dataclasses import dataclass, replace

import numpy as np

from labfit.model.blocks import Curve
from labfit.model.loop import LoopModel, Medium, Range, Reach
from labfit.model.signals import Array, Signals


def _plays_offsets(twin: LoopModel) -> bool:
    """Whether b can supply the −π/2, and make up for the rig's state being 2x − 1."""
    return twin.is_paper and not twin.detector.high_pass and twin.reach == Reach()


def squared(twin: LoopModel) -> LoopModel:
    """The loop that a rig with this twin is when it plays twice the angle."""
    halved = replace(twin, nonlinearity="sin2", noise=twin.noise / 2)
    if _plays_offsets(twin):
        return replace(halved, x0=0.5)

    def half(values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(value / 2 for value in values)

    def half_range(ends: Range | None) -> Range | None:
        return ends and (ends[0] / 2, ends[1] / 2)

    level, curve = twin.detector.dc_gain, twin.curve
    return replace(
        halved,
        pedestals=half(tuple(p - level for p in twin.pedestals or [0] * len(twin.delays))),
        curve=Curve(curve.limit / 2, half(curve.knots), half(curve.bends)),
        offset=(twin.offset - level * sum(f.gain for f in twin.fibres) * twin.driver.dc_gain) / 2,
        phase=twin.phase / 2 + math.pi / 4,
        reach=replace(twin.reach, J=half_range(twin.reach.J), b=half_range(twin.reach.b)),
    )


@dataclass(frozen=True)
class SquaredSine:
    rig: Medium

    @property
    def model(self) -> LoopModel:
        return squared(self.rig.model)

    def measure(self, signals: Signals, training: bool) -> Array:
        twin = self.rig.model
        if not _plays_offsets(twin):
            x = self.rig.measure(replace(signals, J=2 * signals.J, b=2 * signals.b), training)
            return (x + twin.detector.dc_gain) / 2
        J, b, M = signals.on_cells()
        offsets = 2 * b + M.sum(0) - np.pi / 2
        # Cycles without b take their offset through J.
        quiet = 0 if signals.periodic else signals.clock.cycles - len(signals.b)
        J = 2 * J[:, : max(signals.J.shape[1], quiet)]
        J[:, :quiet] += offsets[:quiet]
        layers = offsets[quiet : quiet + len(signals.b)]
        played = replace(signals, J=np.ascontiguousarray(J.T), b=layers)
        return (1 + self.rig.measure(played, training)) / 2
