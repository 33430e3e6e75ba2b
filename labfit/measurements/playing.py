"""Playing a rig by hand, to align it. Playing needs no light, and no calibration."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import orth
from scipy.signal import periodogram

from labfit.design.preview import dataset_of, example_signals
from labfit.errors import LabFitError
from labfit.events import Event, Notice, Progress
from labfit.measurements.curve import go_to_quadrature
from labfit.measurements.drift import Monitor
from labfit.measurements.feedback import survey
from labfit.measurements.probe import Probe
from labfit.model.signals import Array
from labfit.rig.bench import LATENCY, Bench
from labfit.rig.frames import plan
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Trace
from labfit.rig.settings import RigSettings
from labfit.settings import si
from labfit.shots.alignment import cell_means
from labfit.shots.ports import Ports
from labfit.shots.sampling import block_means, correlated
from labfit.shots.transfer import Transfer
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe

NOISE_LEVELS = 256  # in a period
MOST_SAMPLES = 2_000_000
SLOW = 400  # response times in a period, for which the detector traces the modulator's curve
CURVE_POINTS = 2000
WARM_READINGS, WARM_WINDOW, LONGEST_WARM_UP = 30, 60, 1800  # the last two in seconds
WARM_DRIFT = 0.02, 0.005  # in that window: radians of phase, and a share of the power


@dataclass(frozen=True)
class Signal:
    """A burst from a function generator. Volts are those at the modulator, from the rest."""

    shape: str
    channel: str
    frequency: float
    amplitude: float
    offset: float = 0
    periods: int = 4
    duty: float = 0.1  # of pulses
    samples: tuple[float, ...] = field(default=(), repr=False)  # a file's period, within ±1

    def volts(self, rig: RigSettings, capacity: int) -> dict[str, Array]:
        rate, most = rig.loop.sample_rate, min(capacity, MOST_SAMPLES) - 2
        if (count := round(self.periods * rate / self.frequency)) > most:
            raise LabFitError(
                f"{self.periods} periods at {si(self.frequency, 'Hz')} take {count:,} samples, and "
                f"{most:,} can be played. Raise the frequency, or play fewer periods."
            )
        if self.shape == "Pulses" and self.duty * rate < self.frequency:
            raise LabFitError(
                f"A pulse of {si(self.duty / self.frequency, 's')} is shorter than a sample, "
                f"{si(1 / rate, 's')}. Raise the duty cycle, or lower the frequency."
            )
        if self.shape == "File" and not self.samples:
            raise LabFitError("No waveform is loaded. Press Load waveform.")
        turns = (np.arange(count) + 0.5) * (self.frequency / rate)
        swing = self.offset + self.amplitude * SHAPES[self.shape](turns, self)
        return {self.channel: rig.channels[self.channel].rest + np.pad(swing, 1)}

    def traces_curve(self, rig: RigSettings) -> bool:
        """Whether it passes every voltage, and slowly enough for the detector to follow."""
        slow = self.frequency * rig.loop.response_time <= 8 / SLOW
        sweeps = self.shape in ("Triangle", "Sine") and self.amplitude > 0
        return slow and sweeps and self.channel not in rig.arms


def _noise(turns: Array, _: Signal) -> Array:
    """The same in every shot, so that shots can be averaged."""
    places = (turns * NOISE_LEVELS).astype(int)
    levels = np.unique(places, return_inverse=True)[1]
    return np.asarray(np.random.default_rng(0).uniform(-1, 1, levels[-1] + 1)[levels])


def _from_file(turns: Array, signal: Signal) -> Array:
    places = (np.arange(len(signal.samples)) + 0.5) / len(signal.samples)
    return np.asarray(np.interp(turns % 1, places, signal.samples))


SHAPES: dict[str, Callable[[Array, Signal], Array]] = {
    "Triangle": lambda turns, _: np.arcsin(np.sin(2 * np.pi * turns)) * (2 / np.pi),
    "Sine": lambda turns, _: np.sin(2 * np.pi * turns),
    "Square": lambda turns, _: np.where(turns % 1 < 0.5, 1.0, -1.0),
    "Pulses": lambda turns, signal: np.where(turns % 1 < signal.duty, 1.0, 0.0),
    "Noise": _noise,
    "File": _from_file,
}


def example(bench: Bench, recipe: Recipe, number: int) -> dict[str, Array]:
    """One frame of the recipe's untrained network, through the rig file's nominal values."""
    if not recipe.network.has_loop:
        raise LabFitError("This network has no loop, so it has nothing to play. Choose another.")
    plant, dataset = Plant.described(recipe, bench, bench.control), dataset_of(recipe.data)
    if plant.digital:
        raise LabFitError("On a host loop an example takes a shot for each cycle. Play a signal.")
    signals = example_signals(plant.build(dataset.schema), dataset, number)
    layout = replace(plan(signals.clock, signals.periodic, 1, plant.model), probes=0)
    waves = Transfer.nominal(bench.settings).waveforms(Ports.of(bench), signals, layout, bench.bias)
    return {name: wave.volts for name, wave in waves.items()}


@dataclass(frozen=True)
class Played(Event):
    volts: Mapping[str, Array]  # at the modulators
    cell: float  # seconds in a sample of those
    trace: Trace  # its time counts from their first sample
    lag: float  # of the detector behind them
    averaged: int  # shots in the trace
    bias: float | None
    laser: float | None

    @property
    def samples(self) -> int:
        return len(next(iter(self.volts.values())))

    def response(self) -> Array:
        """The detector's volts while the signal lasts, without the rest before and after."""
        trace = self.trace
        first = max(round((self.lag - trace.start) / trace.step), 0)
        points = round((self.samples - 2) * self.cell / trace.step)  # whole periods
        return trace.volts()[first : first + max(points, 2)]

    def curve(self, periods: int) -> tuple[Array, Array]:
        """The detector against the drive, up and down through the last whole period."""
        (drive,) = self.volts.values()
        period = self.samples // periods
        first, width = max(self.samples - period - period // 4, 0), max(period // 500, 1)
        drive = block_means(drive[first : first + period], width)
        start = np.array([self.lag + first * self.cell])
        return drive, cell_means(self.trace, start, width * self.cell, len(drive))[0]

    def columns(self, simulated: bool) -> dict[str, list[float]]:
        """For a CSV file, at the oscilloscope's times."""
        t = self.trace.start + self.trace.step * np.arange(len(self.trace.codes))
        samples = np.floor(t / self.cell).astype(int)
        drives = {name: volts.take(samples, mode="clip") for name, volts in self.volts.items()}
        every = drives | {"simulated " * simulated + "detector": self.trace.volts()}
        return {"time (s)": t.round(15).tolist()} | {
            f"{name} (V)": volts.astype(float).round(7).tolist() for name, volts in every.items()
        }


def spectrum(volts: Array, step: float) -> tuple[Array, Array]:
    """Frequencies above 0, and at each the rms volts of a tone there, in dBV."""
    frequency, power = periodogram(volts.astype(float), 1 / step, "hann", scaling="spectrum")
    return frequency[1:], 10 * np.log10(np.maximum(power[1:], 1e-20))


class Repeater:
    """Fires shots, and averages them for as long as nothing is changed."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._cell = bench, 1 / bench.settings.loop.sample_rate
        # A script's record has no trigger, so markers on J stand before and after the signal.
        self._probe = Probe(bench) if bench.settings.script else None
        self.capacity = self._probe.most if self._probe else bench.capacity
        self._last: Played | None = None

    def play(self, volts: Mapping[str, Array], averages: int = 1) -> Played:
        """From the shot after `averages` on, older ones fade, as on an oscilloscope."""
        bench, last, count, trace = self._bench, self._last, 1, self._shoot(volts)
        if last and last.volts is volts and (last.bias, last.laser) == (bench.bias, bench.laser):
            count = min(last.averaged + 1, averages)
        if last and count > 1:
            old = last.trace
            places = (old.start + old.step * np.arange(len(old.codes)) - trace.start) / trace.step
            new = np.interp(places, np.arange(len(trace.codes)), trace.volts())
            trace = Trace(old.volts() + (new - old.volts()) / count, 1, 0, old.start, old.step)
        lag = 0 if self._probe else self._lag(next(iter(volts.values())), trace)
        self._last = Played(volts, self._cell, trace, lag, count, bench.bias, bench.laser)
        return self._last

    def _shoot(self, volts: Mapping[str, Array]) -> Trace:
        if not self._probe:
            waveforms = {name: Waveform(each.astype(np.float32)) for name, each in volts.items()}
            return self._bench.retry(lambda: self._bench.shoot(waveforms))
        others, rest = dict(volts), self._bench.settings.channels["J"].rest
        samples = len(next(iter(volts.values())))
        capture = self._probe.play(
            others.pop("J", np.full(samples, rest)) - rest, others, dark=True
        )
        seen = capture.raw(0, samples)
        early = (
            capture.start + capture.body.start * capture.cell - capture.trace.start
        ) / capture.trace.step
        return Trace(seen, 1, 0, (round(early) - early) * capture.trace.step, capture.trace.step)

    def _lag(self, drive: Array, trace: Trace) -> float:
        """At which the detector is most nearly a function of the drive, whatever function."""
        if not np.ptp(drive):
            return 0
        width = max(len(drive) // CURVE_POINTS, 1)
        cell, margin = width * self._cell, len(drive) // width // 8 + 1
        # The rest at both ends tells a lag from one that is half a period longer.
        levels = np.pad(block_means(drive, width), margin, constant_values=drive[0])
        shapes = np.polynomial.chebyshev.chebvander(np.interp(levels, _ends(drive), (-1, 1)), 15)
        shapes = orth(shapes[:, 1:] - shapes[:, 1:].mean(0), 1e-6).T
        lags = math.ceil(LATENCY / cell) + 1
        seen = cell_means(trace, np.array([-margin * cell]), cell, len(levels) + lags)[0]
        return cell * int(np.square(correlated(seen, shapes, lags)).sum(0).argmax())


def _ends(values: Array) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def find_quadrature(bench: Bench) -> str:
    """Move the bias source there, if there is one. Returns a sentence on what was found."""
    modulator = survey(probe := Probe(bench))
    if bench.bias is None:
        away = math.remainder(modulator.phase, math.pi)
        return (
            f"The modulator is {away:+.2f} rad from quadrature. LabFit cannot set this rig's "
            "bias: turn it by hand, and look again."
        )
    away = math.remainder(go_to_quadrature(probe, modulator).phase, math.pi)
    return f"The bias is now {si(bench.bias, 'V')}, which is {abs(away):.2f} rad from quadrature."


def has_settled(phases: Array, powers: Array) -> bool:
    """Whether neither has a trend that matters, or that stands out from its own scatter."""
    return all(
        abs(values[-1] - values[0]) <= max(allowed, 2 * np.diff(values).std() * len(values) ** 0.5)
        for values, allowed in zip((phases, np.log(powers)), WARM_DRIFT, strict=True)
    )


def warm_up(bench: Bench) -> None:
    """Wait until the phase and the power have stopped drifting, for half an hour at most."""
    monitor, control, readings = Monitor(bench), bench.control, []
    interval = WARM_WINDOW / WARM_READINGS
    for count in range(1, round(LONGEST_WARM_UP / interval) + 1):
        # A simulated bench drifts with each shot, and not with the clock.
        due = time.monotonic() + interval * (not bench.simulated)
        readings.append(monitor.read())
        phases, powers, _ = np.array(readings[-WARM_READINGS:]).T
        drift = (
            f"Over the last {len(phases)} readings the phase moved by {phases[-1] - phases[0]:+.3f}"
            f" rad, and the power by {powers[-1] / powers[0] - 1:+.1%}."
        )
        if count >= WARM_READINGS and has_settled(phases, powers):
            control.emit(Notice(f"The rig has warmed up. {drift}"))
            return
        if not count % WARM_READINGS:
            control.emit(Notice(f"Still warming up. {drift}"))
        control.emit(Progress("Warming up", count, (count // WARM_READINGS + 1) * WARM_READINGS))
        while time.monotonic() < due:
            control.check()
            time.sleep(0.05)
    raise LabFitError(f"The rig still drifts after {LONGEST_WARM_UP // 60} min. {drift}")
