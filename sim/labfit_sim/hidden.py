"""The hidden parameters of a simulated bench. Only tests and benchmarks may read them."""

import math
import re
from dataclasses import dataclass

import numpy as np

from labfit.errors import LabFitError
from labfit.rig.settings import Nominal

FAULTS = ("laser-off", "dead-arm", "swapped", "clipping", "no-trigger", "wrong-delay")
PEAK = 5.0  # volts, of the in-process generator
BIAS_V_PI, BIAS_START = 4.0, 8.0
LASER_THRESHOLD, LASER_CURRENT = 0.01, 0.08


@dataclass(frozen=True)
class Preset:
    """Half-widths of uniform draws, then levels. Drift is the rms after 1,000 shots."""

    exact: bool = False  # linear weights, no latency and no jitter
    response_time: float = 0
    v_pi: float = 0
    phase: float = 0
    delay: float = 0  # nodes
    arm_gain: float = 0
    null: float = 0
    pedestal: float = 0
    skew: float = 0  # generator samples
    detector_gain: float = 0
    detector_offset: float = 0
    high_pass: float = 0
    noise: float = 0
    bits: int | None = None
    phase_drift: float = 0
    power_drift: float = 0


PRESETS = {
    "ideal": Preset(exact=True),
    "bench": Preset(
        response_time=0.2,
        v_pi=0.15,
        phase=0.5,
        delay=1,
        arm_gain=0.2,
        null=0.06,
        pedestal=0.05,
        detector_gain=0.2,
        detector_offset=0.1,
        noise=0.007,
        bits=12,
        phase_drift=0.2,
    ),
    "harsh": Preset(
        response_time=0.3,
        v_pi=0.25,
        phase=math.pi,
        delay=2,
        arm_gain=0.3,
        null=0.1,
        pedestal=0.1,
        skew=1,
        detector_gain=0.2,
        detector_offset=0.1,
        high_pass=50e3,
        noise=0.022,
        bits=8,
        phase_drift=1,
        power_drift=0.05,
    ),
}


@dataclass(frozen=True)
class Truth:
    """One unit as it was built, in SI units. Tuples have an entry for each arm."""

    preset: Preset
    seed: tuple[int, int]
    fault: str | None
    faulty_arm: int  # from 0: the one that is dead or has the wrong delay
    response_time: float
    v_pi: float
    bias_v_pi: float
    phase: float  # before any drift, with the bias source at its start
    delays: tuple[float, ...]
    volts_per_weight: float
    gains: tuple[float, ...]
    nulls: tuple[float, ...]
    pedestals: tuple[float, ...]
    latency: float  # of J, from the trigger
    skews: dict[str, float]  # how much later than J each channel arrives
    detector_gain: float  # the oscilloscope sees detector_gain * x + detector_offset volts
    detector_offset: float
    high_pass: float
    noise: float


def nominal_volts(peak: float) -> tuple[float, float]:
    """Vπ and the volts for M = 1 of a bench built for a generator of this peak voltage."""
    return peak / 4, peak / 6


def parse_name(name: str) -> tuple[str, int, str | None]:
    """The preset, unit and fault of "sim:PRESET[:UNIT[:FAULT]]"."""
    pattern = rf"sim:({'|'.join(PRESETS)})(?::([0-9]{{1,18}})(?::({'|'.join(FAULTS)}))?)?"
    if not (match := re.fullmatch(pattern, name)):
        raise LabFitError(
            f"{name!r} is not a simulated rig. Write sim:PRESET[:UNIT[:FAULT]], where PRESET is "
            f"one of {', '.join(PRESETS)}; UNIT is a whole number from 0; and FAULT is one of "
            f"{', '.join(FAULTS)}."
        )
    return match[1], int(match[2] or 0), match[3]


def truth(name: str, nominal: Nominal, peak: float = PEAK) -> Truth:
    """Draw a unit's parameters. A fault leaves the others as they are on the healthy unit."""
    kind, unit, fault = parse_name(name)
    preset, seed = PRESETS[kind], (list(PRESETS).index(kind), unit)
    arms = len(nominal.delays)
    rng = np.random.default_rng([*seed, 0])

    def draw(width: float) -> float:
        return width * rng.uniform(-1, 1)

    v_pi, volts_per_weight = nominal_volts(peak)
    response_time = nominal.response_time * (1 + draw(preset.response_time))
    v_pi *= 1 + draw(preset.v_pi)
    bias_v_pi = BIAS_V_PI * (1 + draw(preset.v_pi))
    phase = draw(preset.phase)
    latency = 0 if preset.exact else rng.uniform(0.1e-6, 1e-6)
    detector_gain, detector_offset = 1 + draw(preset.detector_gain), draw(preset.detector_offset)
    skews = {"J": 0, "b": draw(preset.skew) / nominal.sample_rate}
    delays, gains, nulls, pedestals = [], [], [], []
    for arm, delay in enumerate(nominal.delays):
        # A fibre cannot be shorter than nothing, however short it was meant to be.
        delays.append(max(delay + draw(preset.delay) * nominal.node_time, delay / 2))
        gains.append(1 + draw(preset.arm_gain))
        nulls.append(draw(preset.null))
        pedestals.append(draw(preset.pedestal))
        skews[f"M{arm + 1}"] = draw(preset.skew) / nominal.sample_rate

    if not arms and fault in ("dead-arm", "swapped", "wrong-delay"):
        raise LabFitError(f"The fault {fault} needs an arm. Use a recipe that has a delay.")
    faulty_arm = unit % max(arms, 1)
    if fault == "dead-arm":
        gains[faulty_arm] = 0
    elif fault == "wrong-delay":
        delays[faulty_arm] += 15 * nominal.node_time
    elif fault == "clipping":  # an amplifier too many: beyond any oscilloscope's range
        detector_gain *= 1000
    return Truth(
        preset=preset,
        seed=seed,
        fault=fault,
        faulty_arm=faulty_arm,
        response_time=response_time,
        v_pi=v_pi,
        bias_v_pi=bias_v_pi,
        phase=phase,
        delays=tuple(delays),
        volts_per_weight=volts_per_weight,
        gains=tuple(gains),
        nulls=tuple(nulls),
        pedestals=tuple(pedestals),
        latency=latency,
        skews=skews,
        detector_gain=detector_gain,
        detector_offset=detector_offset,
        high_pass=preset.high_pass,
        noise=preset.noise,
    )
