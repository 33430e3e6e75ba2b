"""The loop as a chain of blocks. Square brackets are filters:

    s = generator[J] + bias[b] + feedback[Σ_d weights[M_d] · (x(t − τ_d) + pedestal_d) + fibres]
    x = detector[f(curve(driver[s] + offset) + phase)]

The paper's equation is the case of one first-order `detector`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol, Self

from labfit.model.blocks import Curve, Fibre, Filter
from labfit.model.signals import Array, Nonlinearity, Signals

Range = tuple[float, float]


@dataclass(frozen=True)
class Reach:
    """What a rig's generators can play, in radians. None is a range without an end."""

    J: Range | None = None
    b: Range | None = None
    shared: bool = False  # one channel plays J + b, within the range of J
    summed: bool = False  # that channel plays the feedback too: the host closes the loop


class Rest(NamedTuple):
    """How a guard leaves the loop before a frame."""

    drive: float  # J + b
    fed: float  # by the fibres


@dataclass(frozen=True)
class LoopModel:
    """A loop as training sees it: nominal values, or a calibrated rig's twin."""

    detector: Filter
    delays: tuple[float, ...] = ()  # of the arms, which M_d weights
    fibres: tuple[Fibre, ...] = ()
    pedestals: tuple[float, ...] = ()  # for each arm, or none
    skews: tuple[float, ...] = ()  # seconds by which b and each M_d arrive after J, or none
    generator: Filter = Filter()
    bias: Filter | None = None  # None if it is like J's, as for the weights
    weights: Filter | None = None
    feedback: Filter = Filter()
    driver: Filter = Filter()
    curve: Curve = Curve()
    offset: float = 0.0
    phase: float = 0.0
    nonlinearity: Nonlinearity | Literal["identity"] = "sin"
    noise: float = 0.0  # rms added to x, independent in every cell
    substeps: int = 1  # of the grid, in a cell
    max_weights: tuple[float, ...] | None = None  # the largest |M_d| that each arm can play
    reach: Reach = Reach()
    x0: float = 0.0  # the paper's state before the first cycle. Any other loop starts from rest.

    @classmethod
    def paper(cls, response_time: float, delays: tuple[float, ...], high_pass: float = 0) -> Self:
        return cls(Filter.low_pass(response_time, high_pass), delays)

    @cached_property
    def is_paper(self) -> bool:
        """Whether it obeys the paper's equation, perhaps with a high-pass after the low-pass."""
        detector = self.detector
        plain = detector.order == 1 and detector == Filter(detector.poles, (), detector.high_pass)
        filters = self.generator or self.bias or self.weights or self.feedback or self.driver
        others = (
            self.fibres
            or any(self.pedestals + self.skews)
            or self.curve
            or self.offset
            or self.phase
        )
        simple = self.substeps == 1 and self.nonlinearity != "identity" and not self.reach.summed
        return plain and simple and not (filters or others)

    @property
    def all_delays(self) -> tuple[float, ...]:
        """The arms', and then the fibres'."""
        return (*self.delays, *(fibre.delay for fibre in self.fibres))

    def filter_at(self, place: str) -> Filter:
        block: Filter | None = getattr(self, place)
        return self.generator if block is None else block

    @cached_property
    def channel_filters(self) -> list[Filter]:
        """For b and for each M_d, with their skews."""
        blocks = [self.filter_at("bias"), *[self.filter_at("weights")] * len(self.delays)]
        late = self.skews or [0.0] * len(blocks)
        return [replace(f, delay=f.delay + skew) for f, skew in zip(blocks, late, strict=True)]

    @property
    def response_time(self) -> float:
        """The time constant that goes with the lowest corner on the way round the loop."""
        if self.is_paper:
            return self.detector.poles[0].time
        return 1 / (math.tau * min(f.corner for f in (self.detector, self.feedback, self.driver)))

    @property
    def settling(self) -> float:
        """Seconds that the filters need to forget a frame."""
        before = (
            max(f.settling for f in (self.generator, *self.channel_filters))
            + self.feedback.settling
        )
        return before + self.driver.settling + self.detector.settling

    @cached_property
    def rest(self) -> Rest:
        """Fibres cannot be switched off, so such a loop rests on a crest of the sine.

        There the slope is 0, and it forgets its past at any gain.
        """
        if not self.fibres:
            return Rest(0.0, 0.0)
        gain = sum(fibre.gain for fibre in self.fibres) * self.detector.dc_gain
        squared = self.nonlinearity == "sin2"
        crests = ((math.pi / 2, 1), (0, 0)) if squared else ((math.pi / 2, 1), (-math.pi / 2, -1))
        period, shift = math.pi if squared else math.tau, self.phase + self.offset
        rests = (Rest(math.remainder(a - shift - gain * x, period), gain * x) for a, x in crests)
        return min(rests, key=lambda rest: max(abs(rest.drive), abs(rest.drive + rest.fed)))

    @property
    def fibre_gain(self) -> float:
        return sum(abs(fibre.gain) for fibre in self.fibres)

    def at_gain(self, gain: float) -> Self:
        """With the light that gives the fibres this gain. Less of it leaves more noise."""
        power = gain / self.fibre_gain
        fibres = tuple(Fibre(fibre.delay, fibre.gain * power) for fibre in self.fibres)
        return replace(self, fibres=fibres, noise=self.noise / min(power, 1))

    def bias_for(self, share: float, arms: float = 0) -> float:
        """The least constant b that leaves this `share` of the feedback's gain to small signals.

        `arms` is the sum of the M_d, if they are constant.
        """
        gain = arms + sum(fibre.gain for fibre in self.fibres)
        if self.nonlinearity == "sin2":  # sin²(a) is (1 + sin(2a − π/2)) / 2
            scale, shift = 2, gain * self.detector.dc_gain - math.pi / 2
        else:
            scale, shift = 1, 0.0
        a = math.acos(min(max(share, -1), 1))
        shift += scale * (self.phase + self.offset)
        fed = gain * self.detector.dc_gain * math.sin(a)
        return (
            min((math.remainder(s * (a - fed) - shift, math.tau) for s in (1, -1)), key=abs) / scale
        )

    def without_arms(self) -> Self:
        return replace(self, delays=(), pedestals=(), skews=(), max_weights=None)


class Medium(Protocol):
    """A rig, as the loop layer sees it. Without one, the layer solves the equations."""

    @property
    def model(self) -> LoopModel:
        """The twin. It may change between shots."""

    def measure(self, signals: Signals, training: bool) -> Array:
        """Play the signals. Returns the mean of x over each cell: (batch, cycles, cells)."""
