"""The hidden circuit of a `lab`, `odd`, `fixed` or `host` unit, and its analogue filters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from labfit.settings import Hertz, Seconds, Settings

FIBRE = 20.9e-6
FAST_DETECTOR = 12  # times the loop's corner, when the slow filter comes after the weights
THERMAL_TIME = 20e-6


class Structure(Settings):
    """What a unit draws. A bench's name may set any of these. A part that is 0 is absent."""

    filter: Literal["first-order", "two-poles", "bessel", "butterworth"]
    order: int = Field(ge=2, le=8)  # of a Bessel or Butterworth filter
    pole_ratio: float = Field(ge=1.1, le=20)  # of two real poles
    after_weights: bool
    driver: float = Field(ge=1, le=100)  # its corner over the loop's
    saturation: float = Field(ge=0)  # radians
    ac_coupling: Hertz = Field(ge=0, le=200e3)
    drive: float = Field(gt=0, le=4)  # what J and b may swing, in the true Vπ
    b: bool
    bias: bool
    echo: float = Field(ge=-0.5, le=0.5)
    echo_delay: Seconds = Field(gt=0, le=10e-6)
    latency: Seconds = Field(ge=0, le=1e-3)
    scope_noise: float = Field(ge=0)
    leak: float = Field(ge=0, le=1)
    slew: float = Field(ge=0)  # radians a microsecond
    thermal: float = Field(ge=0, le=1)  # radians, reached at a drive of π rms
    fibre: Seconds = Field(ge=1e-6, le=1e-3)  # as stated, for `fixed`
    gain: float = Field(ge=-5, le=5)  # of that fibre


def draw(kind: str, rng: np.random.Generator, changes: Mapping[str, str]) -> Structure:
    """Every kind makes the same draws, so that a change to one part leaves the others alone."""
    odd, fixed = kind == "odd", kind == "fixed"
    parts = {
        "filter": ("first-order", "two-poles", "bessel", "butterworth")[rng.integers(4)],
        "order": int(rng.integers(2, 6)),
        "pole_ratio": rng.uniform(1.5, 5),
        "after_weights": rng.random() < 1 / 4 and not fixed,
        "driver": rng.uniform(5, 20),
        "saturation": rng.uniform(8, 15),
        "ac_coupling": rng.uniform(10e3, 50e3) * (rng.random() < 1 / 3 and not fixed),
        "drive": rng.uniform(0.9, 4),
        "b": rng.random() < 1 / 2 and kind in ("lab", "odd"),
        "bias": rng.random() < 1 / 2,
        "echo": rng.uniform(-0.08, 0.08),
        "echo_delay": rng.uniform(100e-9, 400e-9),
        "latency": rng.uniform(0.1e-6, 20e-6),
        "scope_noise": 0.003,
        "leak": 0.03 * odd,
        "slew": rng.uniform(30, 60) * odd,
        "thermal": rng.uniform(0.05, 0.1) * odd,
        "fibre": FIBRE,
        "gain": rng.uniform(1.3, 1.6),
    }
    if fixed:
        parts["filter"] = "first-order"
    return Structure.model_validate(parts).changed(changes)


@dataclass(frozen=True)
class Analogue:
    """The filter `gain * s**zeros / Π(s - pole)`, with distinct poles, in radians a second."""

    poles: tuple[complex, ...]
    gain: float
    zeros: int = 0

    def __call__(self, frequency: ArrayLike) -> NDArray[np.complex128]:
        s = 2j * np.pi * np.asarray(frequency, float)
        return np.asarray(self.gain * s**self.zeros / np.prod([s - p for p in self.poles], axis=0))

    def __mul__(self, other: "Analogue") -> "Analogue":
        return Analogue(self.poles + other.poles, self.gain * other.gain, self.zeros + other.zeros)


WIRE = Analogue((), 1.0)


def low_pass(*poles: complex) -> Analogue:
    return Analogue(poles, abs(math.prod(poles)))


def high_pass(corner: float) -> Analogue:
    return Analogue((-2 * math.pi * corner,), 1.0, 1) if corner else WIRE


def output_filter(rng: np.random.Generator, sample_rate: float) -> Analogue:
    """A generator's second-order reconstruction filter, from a Bessel's damping to a little
    less than a Butterworth's."""
    natural, damping = 2 * math.pi * sample_rate * rng.uniform(0.25, 0.5), rng.uniform(0.65, 0.85)
    pole = natural * complex(-damping, math.sqrt(1 - damping**2))
    return low_pass(pole, pole.conjugate())


def slow_filter(structure: Structure, response_time: float) -> Analogue:
    """Every shape is 3 dB down where a first-order filter of this response time is."""
    from scipy import signal  # slow to import, and the plain presets do without it

    if structure.filter == "bessel":
        poles = signal.besselap(structure.order, norm="mag")[1]
    elif structure.filter == "butterworth":
        poles = signal.buttap(structure.order)[1]
    elif structure.filter == "two-poles":
        q = structure.pole_ratio**-2  # (1 + w²)(1 + q w²) = 2 at the corner w
        corner = math.sqrt((math.sqrt((1 + q) ** 2 + 4 * q) - 1 - q) / (2 * q))
        poles = np.array([-1, -structure.pole_ratio]) / corner
    else:
        poles = [-1]
    return low_pass(*(complex(pole) / response_time for pole in poles))
