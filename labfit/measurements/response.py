"""The small-signal response from J to the detector, from multisines. It assumes no filter."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.signal import CZT, hilbert

from labfit.errors import LabFitError
from labfit.events import Progress
from labfit.measurements.curve import go_to_quadrature, set_points_kept
from labfit.measurements.feedback import survey
from labfit.measurements.modulator import PASSBAND, Modulator, width
from labfit.measurements.probe import Capture, Probe
from labfit.measurements.record import Findings, Value
from labfit.model.signals import Array
from labfit.settings import Hertz, Settings, si
from labfit.shots.sampling import wrapped

Complex = NDArray[np.complex128]

HIGHEST = 0.4  # of the slower of the two sample rates
SAMPLES, MOST_SHOTS = 2_000_000, 14  # to average over, by default
SETTLING_TRIPS = 12  # of a fixed loop
STABLE_GAIN = 0.5  # a fixed loop is held where its gain is no more than this
UNSTEADY = (
    "The loop does not keep still, so it has no small-signal response. Lower its gain with the "
    "laser's current or an attenuator, or unplug the fibre."
)


class ResponseSettings(Settings):
    """Magnitude, phase and coherence against frequency, from J to the detector."""

    amplitude: float = Field(0.15, gt=0, le=1)
    """The test signal's rms, in radians."""
    lowest: Hertz | None = Field(None, gt=0)
    """The lowest frequency. Left out, it is about 1/300 of the loop's corner."""
    tones: int = Field(200, ge=10, le=5000)
    """How many frequencies, at most, spaced evenly on a logarithmic axis."""
    shots: int | None = Field(None, ge=1, le=10_000)
    """Shots to average. Left out, 7 to 14, by the rig's memory."""


def _period(probe: Probe, settings: ResponseSettings) -> int:
    if settings.lowest is None:
        return min(round(2048 * probe.pace), probe.room // 3)
    if not 100 <= (period := round(probe.rate / settings.lowest)) <= min(probe.most // 3, 2**21):
        least = 1.01 * probe.rate / min(probe.most // 3, 2**21)
        span = f"{si(least, 'Hz', 3)} to {si(probe.rate / 100, 'Hz')}"
        raise LabFitError(f"On this rig, lowest must be from {span}.")
    return period


def check(probe: Probe, settings: ResponseSettings) -> None:
    _period(probe, settings)


def response(probe: Probe, settings: ResponseSettings) -> Iterator[Findings]:
    modulator, period = survey(probe), _period(probe, settings)
    loop = probe.rig.loop
    trip = round(max(loop.delays) * probe.rate) if loop.feedback == "fixed" else 0
    unsettled = 1 + SETTLING_TRIPS * trip // period
    periods = max(probe.room // period, unsettled + 2)
    shots = settings.shots or min(math.ceil(SAMPLES / (period * periods)), MOST_SHOTS)
    # Odd harmonics only, so that distortion of even order falls between the tones.
    odd = np.geomspace(1, HIGHEST * period - 2, settings.tones) // 2 * 2 + 1
    tones, rng = np.unique(odd.astype(int)), np.random.default_rng(0)
    with set_points_kept(probe):
        if not modulator.holds_offset and abs(math.cos(modulator.phase)) < 0.7:
            modulator = _off_the_crest(probe, modulator)
        rms = settings.amplitude / modulator.slope
        offset, slope, side = _operating_point(probe, modulator, room=4 * rms)
        slope *= math.exp(-(settings.amplitude**2) / 2)  # the sine compresses even this signal
        rows: list[Complex] = []
        for number in range(shots):
            spectrum, wave = _multisine(period, tones, rms, rng)
            J = offset + np.tile(wave, periods)
            # A fibre may have latched the loop on the other side.
            J[: 3 * trip] = np.clip(offset + side * modulator.v_pi / 3, *probe.reach())
            capture = probe.play(J)
            spectra = _spectra(capture, period, tones)[unsettled:]
            rows += _aligned(spectra / spectrum, tones / period, rows)
            usable = tones / period < HIGHEST / (capture.trace.step * probe.rate)
            probe.bench.control.emit(Progress("Playing test tones", number + 1, shots))
            yield _findings(
                probe, modulator, tones[usable] / period, np.array(rows)[:, usable], slope
            )


def _off_the_crest(probe: Probe, modulator: Modulator) -> Modulator:
    if probe.bench.bias is not None:
        return go_to_quadrature(probe, modulator)
    if abs(math.cos(modulator.phase)) < 0.25:
        raise LabFitError(
            "The modulator sits at a crest of its curve, where it passes no small signal, and an "
            "AC-coupled J cannot move it. Set the bias nearer to quadrature by hand."
        )
    return modulator


def _operating_point(probe: Probe, modulator: Modulator, room: float) -> tuple[float, float, float]:
    """The offset on J for the steepest stable point in reach, with its cosine and sine."""
    low, high = probe.reach()
    if min(-low, high) < room:
        raise LabFitError("That amplitude is more than channel J can play. Lower it.")
    gain = modulator.amplitude * sum(fibre.gain for fibre in modulator.fibres)
    if not modulator.holds_offset:
        if abs(gain * math.cos(modulator.phase)) > 0.9:
            raise LabFitError(UNSTEADY)
        return 0, math.cos(modulator.phase), 0
    angles = np.linspace(-2 * np.pi, 2 * np.pi, 2001)
    turn = modulator.volts_for(angles - modulator.phase)
    offsets = turn - modulator.passes_dc * gain * np.sin(angles) / modulator.slope
    slopes = np.cos(angles) / (1 + modulator.squeeze * (modulator.slope * turn) ** 2) ** 1.5
    # A loop of gain above 1 has a single state only where its feedback is negative.
    stable = (abs(gain) < STABLE_GAIN) | (np.abs(gain * slopes + STABLE_GAIN / 2) < STABLE_GAIN / 2)
    reached = (low + room <= offsets) & (offsets <= high - room)
    best = np.argmax(reached * (1 + stable * np.abs(slopes)) - 0.02 * np.abs(offsets / turn.max()))
    return float(offsets[best]), float(slopes[best]), math.sin(angles[best])


def _multisine(
    period: int, tones: NDArray[np.int_], rms: float, rng: np.random.Generator
) -> tuple[Complex, Array]:
    """Each tone's amplitude, and one period. Its peak is below 4 rms."""
    bins = np.zeros(period // 2 + 1, complex)
    while True:
        bins[tones] = rms * math.sqrt(2 / len(tones)) * np.exp(2j * np.pi * rng.random(len(tones)))
        if np.abs(wave := np.fft.irfft(bins, period) * period / 2).max() < 3.999 * rms:
            return bins[tones], wave


def _spectra(capture: Capture, period: int, tones: NDArray[np.int_]) -> Complex:
    """Each tone in each period, from the oscilloscope's own points."""
    records = np.array(
        [capture.raw(first, period) for first in range(0, len(capture.J[capture.body]), period)]
    )
    points, cycles = records.shape[1], capture.trace.step / (capture.cell * period)
    transform = CZT(points, tones[-1] + 1, np.exp(-2j * np.pi * cycles))
    spectra = [transform(record - record.mean())[tones] for record in records]
    return np.asarray(np.array(spectra) * 2 / points)


def _aligned(new: Complex, cycles: Array, old: list[Complex]) -> list[Complex]:
    """Take out each period's own small delay: the jitter of triggers and sample clocks."""
    reference = np.mean(old, axis=0) if old else new[0]
    weights = np.abs(reference) ** 2 * cycles
    lags = np.angle(new * reference.conj()) @ weights / (weights @ cycles)
    return list(new * np.exp(-1j * np.outer(lags, cycles)))


def _findings(
    probe: Probe, modulator: Modulator, cycles: Array, rows: Complex, slope: float
) -> Findings:
    """`cycles` are the tones' frequencies in cycles a sample."""
    gain, frequency = rows.mean(0), cycles * probe.rate
    coherence = np.abs(gain) ** 2 / np.mean(np.abs(rows) ** 2, axis=0)
    remarks = []
    if modulator.fibres:
        gain = _opened(gain, modulator, cycles, width(probe))
        remarks.append("The fibre's feedback cannot be switched off, so it was calculated out.")
        # So near a crest, a little drift changes the slope a lot. The large sweep gives the scale.
        band = cycles * width(probe) < max(PASSBAND / 2, cycles[0] * width(probe) * 2)
        ratio = np.median(np.abs(gain[band]) / modulator.gains(cycles[band] * width(probe)))
        if np.median(coherence[band]) < 0.9 or not 0.5 < ratio / abs(slope) < 2:
            raise LabFitError(UNSTEADY)
        slope = math.copysign(ratio, slope)
    magnitude = np.abs(gain / slope)
    clear = coherence * len(rows) > 30 * (1 - coherence)  # the phase is known to 0.13 rad
    peak = int(np.argmax(magnitude * clear))
    values = {
        "gain": Value(float(magnitude[peak]), "V/V"),
        "bandwidth": Value(_corner(frequency[peak:], magnitude[peak:]), "Hz"),
        "low_corner": Value(_corner(frequency[peak::-1], magnitude[peak::-1]), "Hz"),
        "frequency": Value(frequency, "Hz"),
        "magnitude": Value(magnitude, "V/V"),
        "phase": Value(_phase(gain / slope, cycles, clear), "rad"),
        "coherence": Value(coherence),
    }
    return Findings(values, tuple(remarks))


def _opened(gain: Complex, modulator: Modulator, cycles: Array, cell: int) -> Complex:
    """The response without the fibres, whose delay and gain are trimmed to leave no ripple."""

    def without(trim: tuple[float, float]) -> Complex:
        late = (f.gain * np.exp(-2j * np.pi * cycles * cell * (f.lag + trim[0])) for f in fibres)
        return np.asarray(gain / (1 + trim[1] * gain * sum(late) / modulator.slope))

    def ripple(each: Complex) -> float:
        return float(np.abs(np.diff(np.abs(each), 2)).sum() / np.abs(each).sum())

    fibres, trims = modulator.fibres, product(np.linspace(-2, 2, 41), np.linspace(0.85, 1.15, 13))
    return min(map(without, trims), key=ripple)


def _corner(frequency: Array, magnitude: Array) -> float:
    """Where the magnitude first falls 3 dB below its first value."""
    level = magnitude[0] / math.sqrt(2)
    if not (below := np.flatnonzero(magnitude < level)).size:
        return math.nan
    pair = [below[0], below[0] - 1]
    return float(np.interp(level, magnitude[pair], frequency[pair]))


def _phase(gain: Complex, cycles: Array, clear: NDArray[np.bool_]) -> Array:
    """Unwrapped, less the pure delay: whatever a minimum-phase filter would not explain."""
    phase = np.full(len(gain), np.nan)
    if clear.sum() < 10:
        return phase
    gain, cycles = gain[clear], cycles[clear]
    level, place = np.log(np.abs(gain)), np.log(cycles)
    # Beyond the last clear tone, the magnitude is taken to keep its slope.
    grid = np.log(np.maximum(np.abs(np.fft.fftfreq(2**16, 1 / 16)), 1e-9))
    fall = min(np.polyfit(place[-8:], level[-8:], 1)[0], 0)
    levels = np.interp(grid, place, level) + fall * np.maximum(grid - place[-1], 0)
    least = np.interp(place, grid[1 : 2**15], -hilbert(levels).imag[1 : 2**15])
    angle, weights = np.unwrap(np.angle(gain)), np.abs(gain) ** 2
    delay, constant = np.polyfit(cycles, angle - least, 1, w=weights)
    phase[clear] = angle - delay * cycles - (constant - wrapped(constant))
    return phase
