"""Taking charge of the loop's feedback: switching it off, and setting it to a known gain."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Progress
from labfit.measurements.modulator import (
    FittedFibre,
    Modulator,
    Sweep,
    first_guess,
    sweep,
    width,
    with_fibre,
)
from labfit.measurements.probe import NoSignal, Probe
from labfit.model.signals import Array

NUDGE = 0.25  # of weight, by which an arm is moved to see what it does
DEAD = 0.04  # an arm whose nudge gives less loop gain does nothing
STRONG = 1.4  # if J acts this many times as strongly as stated, its limits cannot be trusted


def survey(probe: Probe) -> Modulator:
    """Fit the modulator, and leave the probe holding each arm where it passes nothing."""
    loop, modulator = probe.rig.loop, None
    for done in range(2):  # a gentle shot, and then a whole one
        probe.bench.control.emit(Progress("Finding the operating point", done, 3))
        shot = sweep(probe, cells=6000) if done else _first_sweep(probe)
        if modulator is None or loop.feedback == "fixed":
            modulator = first_guess(probe, shot)
            for delay in loop.delays if loop.feedback == "fixed" else ():
                modulator = with_fibre(probe, shot, modulator, delay, np.arange(-2.4, 2.5, 0.4))
        modulator = modulator.fitted(shot)
        # A slight droop can stand in for a phase, so it must earn its place.
        if 0 < modulator.droop < 0.005:
            steady = replace(modulator, droop=0).fitted(shot)
            modulator = steady if steady.misfit < 1.05 * modulator.misfit else modulator
        probe.v_pi = modulator.v_pi
        probe.share = 1 if probe.rig.v_pi < STRONG * modulator.v_pi else 0.5
    assert modulator
    if probe.rig.arms:
        probe.bench.control.emit(Progress("Finding the operating point", 2, 3))
        modulator = _null_arms(probe, modulator)
    probe.bench.control.emit(Progress("Finding the operating point", 3, 3))
    return modulator


def _first_sweep(probe: Probe) -> Sweep:
    """A filter that is slower than the rig file says may pass too little of the markers."""
    for _ in range(2):
        try:
            return sweep(probe, cells=6000)
        except NoSignal:
            if not probe.set_pace(2.5 * probe.pace):
                raise
    return sweep(probe, cells=6000)


def _null_arms(probe: Probe, modulator: Modulator) -> Modulator:
    """An arm leaks at its rest voltage. Newton's method moves them all until no echo is left."""
    rig, cell = probe.rig, width(probe) / probe.rate
    lags = slice(math.ceil(min(rig.loop.delays) / cell / 2), int(1.5 * max(rig.loop.delays) / cell))
    cells = max(6000, 4 * lags.stop)
    volts = np.array([rig.channels[arm].rest for arm in rig.arms])
    low, high = np.array([_arm_range(probe, arm) for arm in rig.arms]).T
    nudges = NUDGE * np.array([rig.channels[arm].volts_per_weight for arm in rig.arms])
    nudges = np.where(high - volts >= volts - low, 1, -1) * np.minimum(nudges, (high - low) / 2)

    shot = sweep(probe, cells=cells)
    echoes = modulator.echoes(shot, lags)
    effects = np.zeros((len(echoes), len(volts)))
    for d, arm in enumerate(rig.arms):
        nudged = sweep(probe, arms={arm: volts[d] + nudges[d]}, cells=cells)
        effect = modulator.echoes(nudged, lags) - echoes
        effects[:, d] = effect / nudges[d] * (np.abs(effect).max(initial=0) > DEAD)
    for _ in range(3):
        volts = np.clip(volts - np.linalg.lstsq(effects, echoes)[0], low, high)
        probe.nulls = dict(zip(rig.arms, volts.tolist(), strict=True))
        shot = sweep(probe, cells=cells)
        modulator = modulator.fitted(shot)
        if np.abs(echoes := modulator.echoes(shot, lags)).max(initial=0) < 0.002:
            break
    volts = np.clip(volts - np.linalg.lstsq(effects, echoes)[0], low, high)
    probe.nulls = dict(zip(rig.arms, volts.tolist(), strict=True))
    return modulator


def _arm_range(probe: Probe, arm: str) -> tuple[float, float]:
    """No further than to where a line would give a weight of 4."""
    channel, (low, high) = probe.rig.channels[arm], probe.bench.voltage_range(arm)
    far = 4 * channel.volts_per_weight
    return max(low, channel.rest - far), min(high, channel.rest + far)


@dataclass(frozen=True)
class ArmGains:
    """An arm's loop gain at quadrature against its volts, where it rises with them or falls."""

    name: str
    delay: float
    gains: Array  # rising
    volts: Array

    def volts_for(self, gain: float) -> float:
        if not self.gains[0] - 1e-9 <= gain <= self.gains[-1] + 1e-9:
            raise LabFitError(
                f"{self.name} gives loop gains from {self.gains[0]:.2f} to {self.gains[-1]:.2f} "
                f"only, and not {gain:g}. Ask for less."
            )
        return float(np.interp(gain, self.gains, self.volts))


def check_arm(probe: Probe, number: int, gain: float | None) -> None:
    loop = probe.rig.loop
    if number > max(len(loop.delays), 1) or not (loop.delays or loop.feedback == "host"):
        raise LabFitError(f"This rig has {len(loop.delays)} delays, so it has no arm {number}.")
    if loop.feedback == "fixed" and gain is not None:
        raise LabFitError("A fixed loop's gain is set by its laser. Leave gain out.")


def measure_arm(probe: Probe, modulator: Modulator, number: int, end: float) -> ArmGains:
    """Measure arm `number`, from 1, for loop gains from 0 to `end`, or as far as it goes."""
    name, delay = probe.rig.arms[number - 1], probe.rig.loop.delays[number - 1]
    null, (low, high) = probe.nulls[name], _arm_range(probe, name)
    step = 0.7 * probe.rig.channels[name].volts_per_weight
    step = min(step, high - null) if high - null >= null - low else max(-step, low - null)

    def gain_at(volts: float, guess: Callable[..., Modulator]) -> tuple[Modulator, float]:
        # Slower levels, since the loop's filter may lie between the weights and the modulator.
        shot = sweep(probe, arms={name: volts}, slower=3)
        found = guess(shot).fitted(shot, only_fibres=True)
        exact = found
        if found.misfit > 1.3 * modulator.misfit:
            exact = found.with_filtered_fibre(shot).with_filtered_fibre(shot)
        return found, exact.fibres[0].gain * exact.amplitude

    trials = np.array([-1, -0.5, 0.5, 1])
    first, gain = gain_at(null + step, lambda s: with_fibre(probe, s, modulator, delay, trials))
    if abs(gain) < DEAD or first.misfit > max(0.2 * first.amplitude, 3 * modulator.misfit):
        raise LabFitError(
            f"{name} feeds nothing back after its stated delay. Check its cable, its light, and "
            "loop.delays in the rig file."
        )
    points = {null: 0.0, null + step: gain}
    for target in 0.6 * end, 1.25 * end:
        volts = min(max(null + step * target / gain, low), high)
        if min(abs(volts - known) for known in points) > 0.2 * abs(step):
            fibre = first.fibres[0]
            fibre = fibre._replace(gain=fibre.gain * (volts - null) / step)
            points[volts] = gain_at(volts, lambda _, f=fibre: _swapped(first, f))[1]
    curve = np.polynomial.Polynomial.fit(
        list(points), list(points.values()), min(len(points) - 1, 3)
    )
    grid = np.linspace(min(points), max(points), 400)[:: 1 if gain / step > 0 else -1]
    gains = curve(grid)
    rising = slice(int(gains.argmin()), int(gains.argmax()) + 1)  # an arm's curve turns over
    return ArmGains(name, delay, gains[rising] - curve(null), grid[rising])


def _swapped(modulator: Modulator, fibre: FittedFibre) -> Modulator:
    return replace(modulator, fibres=(fibre,))


class Host:
    """A loop with no fibre: the computer reads x, and plays the angles that it leads to."""

    def __init__(self, probe: Probe, modulator: Modulator) -> None:
        self._probe, self._modulator = probe, modulator
        self._node = max(round(probe.rig.loop.node_time * probe.rate), 1)
        self._lead = math.ceil(6 * probe.pace / self._node)  # nodes that restore the filter
        self._half = round(8 * probe.pace)  # of a level
        self._droop = modulator.droop / width(probe) * (not modulator.holds_offset)
        low, high = probe.reach()
        reach = modulator.slope * min(-low, high)
        self.largest_angle = reach
        self.largest_level = float(modulator.saturated(reach / (1 + self._droop * self._half)))
        self.levels = probe.room // (4 * self._half)  # in a shot

    def series(self, nodes: int) -> int:
        """How many cycles a shot holds."""
        return self._probe.room // ((self._lead + nodes) * self._node)

    def cycle(self, angles: Array) -> Array:
        """x at each node, for a row of angles for each series."""
        led_in = np.pad(angles, ((0, 0), (self._lead, 0)), "wrap")
        capture = self._probe.play(led_in.repeat(self._node) / self._modulator.slope)
        seen = capture.means(capture.body.start, led_in.size, self._node).reshape(led_in.shape)
        return self._x(seen[:, self._lead :])

    def settled(self, angles: Array) -> Array:
        """x once the filter has settled at each angle.

        Each level lies between two halves of its negative, and leans so as to undo the droop of
        an AC-coupled driver.
        """
        half = self._half
        shape = np.repeat([-1.0, 1, 1, -1], half)
        shape += self._droop * np.cumsum(shape)
        capture = self._probe.play(np.outer(self._modulator.volts_for(angles), shape).ravel())
        seen = capture.seen().reshape(*angles.shape, -1)
        return self._x(seen[..., 2 * half : 2 * half + half // 2].mean(-1))

    def _x(self, volts: Array) -> Array:
        return (volts - self._modulator.middle) / self._modulator.amplitude
