"""The hidden parameters of a simulated bench. Only tests and benchmarks may read them."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labfit.errors import LabFitError
from labfit.rig.settings import Nominal
from labfit_sim import structure as circuits
from labfit_sim.structure import WIRE, Analogue, Structure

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
CIRCUITS = ("lab", "odd", "fixed", "host")  # each unit of these also draws a structure
PRESETS |= dict.fromkeys(CIRCUITS, PRESETS["bench"])


@dataclass(frozen=True)
class Truth:
    """One unit as it was built, in SI units. Tuples have an entry for each arm."""

    preset: Preset
    nominal: Nominal  # what its rig file states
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
    structure: Structure | None = None
    outputs: tuple[Analogue, ...] = ()  # the generator's filter on each channel
    feedback: Analogue = WIRE  # after the weights
    driver: Analogue = WIRE
    detector: Analogue = WIRE

    def response(self, frequency: ArrayLike, closed: bool = False) -> NDArray[np.complex128]:
        """x for a small J, in radians, at the steepest point of the sine and the stated power.

        It includes the generator's hold of each sample, and leaves out the latency. The feedback
        is off, unless `closed` asks for that of fixed fibres.
        """
        f = np.asarray(frequency, float)

        def late(seconds: float) -> NDArray[np.complex128]:
            return np.asarray(np.exp(-2j * np.pi * f * seconds))

        sample, loop = 1 / self.nominal.sample_rate, self.driver(f) * self.detector(f)
        source = np.sinc(f * sample) * late(sample / 2)
        if self.structure:
            source = source * self.outputs[0](f)
            loop = loop * (1 + self.structure.echo * late(self.structure.echo_delay))
        if closed and self.nominal.feedback == "fixed":
            fibres = sum(g * late(delay) for g, delay in zip(self.gains, self.delays, strict=True))
            loop = loop / (1 - loop * self.feedback(f) * fibres)
        return np.asarray(source * loop)


def nominal_volts(peak: float) -> tuple[float, float]:
    """Vπ and the volts for M = 1 of a bench built for a generator of this peak voltage."""
    return peak / 4, peak / 6


def parse_name(name: str) -> tuple[str, int, str | None, dict[str, str]]:
    """The preset, unit, fault and chosen parts of "sim:PRESET[:UNIT[:FAULT][:PART=VALUE,...]]"."""
    part = r"\w+=[^,:=]+"
    unit = rf"([0-9]{{1,18}})(?::({'|'.join(FAULTS)}))?(?::({part}(?:,{part})*))?"
    if not (match := re.fullmatch(rf"sim:({'|'.join(PRESETS)})(?::{unit})?", name)):
        raise LabFitError(
            f"{name!r} is not a simulated rig. Write sim:PRESET[:UNIT[:FAULT]], where PRESET is "
            f"one of {', '.join(PRESETS)}; UNIT is a whole number from 0; and FAULT is one of "
            f"{', '.join(FAULTS)}."
        )
    parts = dict(re.findall(r"(\w+)=([^,]+)", match[4] or ""))
    if parts and match[1] not in CIRCUITS:
        raise LabFitError(f"sim:{match[1]} has no parts to choose. Use {', '.join(CIRCUITS)}.")
    if match[1] != "fixed" and (unused := {"fibre", "gain"} & set(parts)):
        raise LabFitError(f"Only sim:fixed has a {min(unused)} to choose. Leave it out.")
    return match[1], int(match[2] or 0), match[3], parts


def _as_built(kind: str, nominal: Nominal, structure: Structure | None) -> Nominal:
    if structure and kind == "fixed":  # a given bench, whatever the recipe asks for
        delays = (structure.fibre,)
        return Nominal(feedback="fixed", sample_rate=20e6, response_time=240e-9, delays=delays)
    built: dict[str, object] = {"high_pass": PRESETS[kind].high_pass}
    if kind == "host":
        built |= {"feedback": "host", "delays": ()}
    elif nominal.feedback != "modulated":
        built["feedback"] = "modulated"
    return nominal.model_copy(update=built)


def _with_structure(unit: Truth, structure: Structure, rng: np.random.Generator) -> Truth:
    names = ["J", "b"] if structure.b else ["J"]
    if unit.nominal.feedback == "modulated":
        names += list(unit.skews)[2:]
    else:
        unit = replace(unit, nulls=(), gains=tuple(g and structure.gain for g in unit.gains))
    corner, slow = 1 / unit.response_time, circuits.slow_filter(structure, unit.response_time)
    fast = circuits.low_pass(-circuits.FAST_DETECTOR * corner)
    amplifier = circuits.low_pass(-structure.driver * corner)
    return replace(
        unit,
        structure=structure,
        latency=structure.latency,
        skews=dict.fromkeys(names, 0.0),
        outputs=tuple(circuits.output_filter(rng, unit.nominal.sample_rate) for _ in names),
        feedback=slow if structure.after_weights else WIRE,
        driver=amplifier * circuits.high_pass(structure.ac_coupling),
        detector=fast if structure.after_weights else slow,
    )


def truth(name: str, nominal: Nominal, peak: float = PEAK) -> Truth:
    """Draw a unit's parameters. A fault leaves the others as they are on the healthy unit."""
    kind, unit, fault, parts = parse_name(name)
    preset, seed = PRESETS[kind], (list(PRESETS).index(kind), unit)
    rng, circuit_rng = np.random.default_rng([*seed, 0]), np.random.default_rng([*seed, 3])
    structure = circuits.draw(kind, circuit_rng, parts) if kind in CIRCUITS else None
    nominal = _as_built(kind, nominal, structure)
    arms = len(nominal.delays)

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

    if kind in ("fixed", "host") and fault == "swapped":
        raise LabFitError(f"sim:{kind} has no M cables to swap. Use another fault.")
    if not arms and fault in ("dead-arm", "swapped", "wrong-delay"):
        raise LabFitError(f"The fault {fault} needs an arm. Use a recipe that has a delay.")
    faulty_arm = unit % max(arms, 1)
    if fault == "dead-arm":
        gains[faulty_arm] = 0
    elif fault == "wrong-delay":
        delays[faulty_arm] += 15 * nominal.node_time
    elif fault == "clipping":  # an amplifier too many: beyond any oscilloscope's range
        detector_gain *= 1000
    drawn = Truth(
        preset=preset,
        nominal=nominal,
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
    if structure:
        return _with_structure(drawn, structure, circuit_rng)
    detector = circuits.low_pass(-1 / response_time) * circuits.high_pass(preset.high_pass)
    return replace(drawn, detector=detector)
