"""A rig's model from volts to the oscilloscope, fitted to several takes at once.

The feedback is taken from the measured x, not from the model's. So errors cannot grow round the
loop, and the misfit is smooth even where the loop is chaotic.
"""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from labfit.model.blocks import Filter
from labfit.model.discrete import filtered
from labfit.model.kernels.simd import padded
from labfit.model.parameters import named
from labfit.model.records import simulate, with_history
from labfit.model.signals import Array
from labfit.shots.alignment import cell_means
from labfit.shots.locating import Response
from labfit.shots.sampling import delayed
from labfit.shots.transfer import Arm, Transfer
from labfit_calibration.experiment import Take
from labfit_calibration.fitting.least_squares import Fit, Problem, fit

OWN = ("latencies", "phases", "powers")
ALWAYS = re.compile(
    r"transfer\.(v_pi|gain|offset|arms\.\d+\.(slope|null|curve|skew))$"
    r"|\.(poles|zeros|echoes|delays|fibres|pedestals|bends)\.|^(latencies|phases|powers)\."
)
IF_PRESENT = re.compile(r"(high_pass|limit|b_v_pi)$")
NOTHING = "$^"
HELD_OUT = 0.25  # of each take


@dataclass(frozen=True)
class Estimate:
    """A rig, and the latency, phase and power of each take."""

    transfer: Transfer
    latencies: tuple[float, ...] = ()
    phases: tuple[float, ...] = ()
    powers: tuple[float, ...] = ()

    def joined(self, seen: Response, power: float = 1.0) -> Self:
        more = (float(seen.latency),), (float(seen.phase),), (power,)
        own = (getattr(self, name) + new for name, new in zip(OWN, more, strict=True))
        return type(self)(self.transfer, *own)

    def free(self) -> list[str]:
        """The numbers that a fit may move. The first take's power is the unit of power."""
        names = [
            name
            for name, value in named(self)
            if ALWAYS.search(name) or (value and IF_PRESENT.search(name))
        ]
        # A curve's value and slope at 0 are the phase and Vπ.
        middle = len(self.transfer.loop.curve.knots) // 2
        fixed = {"powers.0", *(f"transfer.loop.curve.bends.{middle + k}" for k in (0, 1))}
        return [n for n in names if n not in fixed] + ["transfer.b_skew"] * bool(
            self.transfer.b_v_pi
        )


class Takes:
    """Takes of one length. Their first `unknown` samples only bring the model up to date."""

    def __init__(
        self, takes: Sequence[Take], cell: float, rests: Sequence[float], unknown: int = 0
    ) -> None:
        self.takes, self.cell, self.rests, self.unknown = takes, cell, rests, unknown
        self.swings = {k: np.array([take.swings[k] for take in takes]) for k in takes[0].swings}
        self._kept: dict[str, dict[Hashable, Any]] = {}

    def fit(self, start: Estimate, steps: int = 30, fixed: str = NOTHING) -> Fit[Estimate]:
        """`fixed` is a pattern for numbers that stay as they are."""
        held_out = int(HELD_OUT * (self.swings["J"].shape[1] - self.unknown))
        free = [name for name in start.free() if not re.search(fixed, name)]
        return fit(Problem(self.misfit, self.cell, OWN, held_out), start, free, steps)

    def polish(self, start: Estimate) -> Fit[Estimate]:
        """The last fit, on all samples. It moves the model in time, and leaves the records alone.

        Resampling a record smooths its noise by more at some latencies, which a fit would favour.
        """
        volts = self._volts(start.latencies, 1)

        def misfit(estimate: Estimate) -> Array:
            x, late = self.model(estimate), np.subtract(estimate.latencies, start.latencies)
            slope = np.gradient(x, self.cell, axis=0)
            x += late * (late / 2 * np.gradient(slope, self.cell, axis=0) - slope)
            return (volts - estimate.transfer.offset - estimate.transfer.gain * x)[self.unknown :]

        return fit(Problem(misfit, self.cell, OWN), start, start.free())

    def misfit(self, estimate: Estimate) -> Array:
        """In volts: in units of x, a larger gain would seem to fit better."""
        transfer, model = estimate.transfer, self.model(estimate)[self.unknown :]
        model *= -transfer.gain
        model += self._volts(estimate.latencies, 1)[self.unknown :]
        model -= transfer.offset
        return model

    def measured(self, estimate: Estimate, parts: int = 1) -> Array:
        """x: (samples, takes)."""
        volts = self._volts(estimate.latencies, parts)
        return (volts - estimate.transfer.offset) / estimate.transfer.gain

    def model(self, estimate: Estimate) -> Array:
        transfer, loop, cell = estimate.transfer, estimate.transfer.loop, self.cell
        longest = max(loop.all_delays, default=0)
        drive = self._once(
            "J", lambda v: padded(self.swings["J"].T * (math.pi / v), float), transfer.v_pi
        )
        b, parts = None, loop.substeps
        if transfer.b_v_pi:
            b = self._once(
                "b", self._b, transfer.b_v_pi, transfer.b_skew, loop.filter_at("bias"), parts
            )
        weights = self._once("M", self._weights, transfer.arms, loop.filter_at("weights"), parts)
        fed = self._once(
            "fed",
            lambda *_: with_history(loop, cell, self.measured(estimate, loop.substeps)),
            *(estimate.latencies, transfer.gain, transfer.offset, loop.substeps),
            longest and round(20 * math.log(longest)),
        )
        phases, powers = np.array(estimate.phases), np.array(estimate.powers)
        return simulate(
            loop, cell, drive, weights, fed, phases, powers, records=len(self.takes), b=b
        )

    def _once(self, what: str, make: Callable[..., Array], *key: Hashable) -> Array:
        """A slope changes one number, so most inputs are as they were, or were just before."""
        kept = self._kept.setdefault(what, {})
        value: Array = kept.pop(key) if key in kept else make(*key)
        kept[key] = value
        if len(kept) > 8:
            del kept[next(iter(kept))]
        return value

    def _volts(self, latencies: tuple[float, ...], parts: int) -> Array:
        def resample(*_: object) -> Array:
            cell, cells = self.cell / parts, self.swings["J"].shape[1] * parts
            pairs = zip(self.takes, latencies, strict=True)
            return np.hstack(
                [cell_means(t.trace, np.array([at]), cell, cells).T for t, at in pairs]
            )

        return self._once("volts", resample, latencies, parts)

    def _b(self, v_pi: float, skew: float, block: Filter, parts: int) -> Array:
        return self._arriving(self.swings["b"] * (math.pi / v_pi), skew, block, parts)

    def _weights(self, arms: tuple[Arm, ...], block: Filter, parts: int) -> Array:
        def weight(d: int, arm: Arm, *_: object) -> Array:
            M = arm.weight(self.rests[d] + self.swings[f"M{d + 1}"])
            return self._arriving(M, arm.skew, block, parts)

        return np.array(
            [self._once(f"M{d}", weight, d, arm, block, parts) for d, arm in enumerate(arms)]
        )

    def _arriving(self, values: Array, skew: float, block: Filter, parts: int) -> Array:
        """From (takes, samples) to (cells, takes), in whole tiles."""
        late = padded(delayed(values.repeat(parts, 1), skew * parts / self.cell).T, float)
        return filtered(block, self.cell / parts, late, settled=True)
