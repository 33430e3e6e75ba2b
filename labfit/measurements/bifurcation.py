"""The loop's settled states against its gain, the laser's current or the bias."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from labfit.errors import LabFitError
from labfit.events import Progress
from labfit.measurements.curve import set_points_kept
from labfit.measurements.feedback import Host, check_arm, measure_arm, survey
from labfit.measurements.modulator import Modulator
from labfit.measurements.probe import Probe
from labfit.measurements.record import Findings, Value
from labfit.model.signals import Array
from labfit.settings import Amps, Settings, Volts, refuse_unused
from labfit.training.events import DIGITAL

Swept = Literal["gain", "laser", "bias", "J"]
UNITS = {"gain": "", "laser": "A", "bias": "V", "J": "V"}
GAIN, HELD_GAIN = -2.2, -1.5  # negative feedback oscillates, and then doubles its period
TRIPS, LONG_TRIPS, PUSH = 50, 400, 5  # round trips: to settle, to settle near the edge, to push
STEPS, SLOW_STEPS, MOST_SHOTS, HALVINGS, HOST_TRIPS = 81, 13, 13, 5, 26
BINS, KEPT = 120, 2000
# At the edge of stability a swing in the sine dies as sqrt(3 / round trips), or sqrt(2 / ...) if
# it is sinusoidal. Judging by that takes the bias out of a measurement of finite length.
EDGE = 2.5


class BifurcationSettings(Settings):
    """The histogram of x against the feedback gain, the laser's current or the bias."""

    against: Swept | None = None
    """What is swept. Left out: the gain if it can be set, or else the laser, the bias, or an
    offset on J."""
    gain: float | None = Field(None, ge=-10, le=10)
    """The loop gain at quadrature: the end of its sweep (-2.2), or what is held while something
    else is swept (-1.5). A fixed loop has its own."""
    current: Amps | None = Field(None, gt=0)
    """The end of the laser's sweep. Left out, its present current."""
    span: Volts | None = Field(None, gt=0)
    """The width of a sweep of the bias or J. Left out, the bias's range, or 2 Vπ of J."""
    steps: int | None = Field(None, ge=3, le=1000)
    """Values in the sweep. Left out, as many as 30 shots allow, up to 81."""
    arm: int = Field(1, ge=1)
    """Which delay feeds back, on a modulated loop. The others are off."""


def swept(probe: Probe, settings: BifurcationSettings) -> Swept:
    can: dict[Swept, bool] = {
        "gain": probe.rig.loop.feedback != "fixed",
        "laser": probe.bench.laser is not None,
        "bias": probe.bench.bias is not None,
        "J": True,
    }
    if probe.rig.loop.feedback == "host":  # each value of the others would take 26 shots
        can |= {"laser": False, "bias": False, "J": False}
    possible = [name for name in can if can[name]]
    if (against := settings.against or possible[0]) not in possible:
        raise LabFitError(f"This rig cannot sweep the {against}. Use {' or '.join(possible)}.")
    return against


def check(probe: Probe, settings: BifurcationSettings) -> None:
    against, laser = swept(probe, settings), probe.rig.laser
    check_arm(probe, settings.arm, settings.gain)
    only_for = {"current": ["laser"], "span": ["bias", "J"]}
    try:
        refuse_unused(against, (key for key in only_for if getattr(settings, key)), only_for)
    except ValueError as error:
        raise LabFitError(f"The setting {error}.") from None
    if settings.gain == 0:
        raise LabFitError("A gain of 0 is no feedback. Set another.")
    if laser and (settings.current or 0) > laser.max_current:
        raise LabFitError("That current is above the laser's max_current. Lower it.")
    if probe.rig.loop.delays and probe.most < 60 * max(probe.rig.loop.delays) * probe.rate:
        raise LabFitError("A shot on this rig holds too few round trips for the loop to settle.")


@dataclass(frozen=True)
class State:
    """What the loop settled to at one value, after a push up and after a push down."""

    x: Array
    excess: float  # its variance over that at the edge of stability


def bifurcation(probe: Probe, settings: BifurcationSettings) -> Iterator[Findings]:
    against, modulator = swept(probe, settings), survey(probe)
    if probe.rig.loop.feedback == "host":
        yield from _on_the_host(probe, modulator, settings)
        return
    with set_points_kept(probe):
        values, per_shot, settle = _plan(probe, modulator, settings, against)
        states: list[State] = []
        for first in range(0, len(values), per_shot):
            states += settle(values[first : first + per_shot], TRIPS)
            probe.bench.control.emit(Progress("Sweeping", len(states), len(values)))
            yield _findings(against, values, states, math.nan)
        if (index := _first_unstable(states)) is not None:
            # A short wait sees an oscillation late and a latch early, so the search is wider.
            ends = [index - 1 - len(values) // 20, index + 1]
            stable, unstable = values.take(ends, mode="clip")
            for _ in range(HALVINGS):
                middle = (stable + unstable) / 2
                grew = settle(np.array([middle]), LONG_TRIPS)[0].excess > 1
                stable, unstable = (stable, middle) if grew else (middle, unstable)
            yield _findings(against, values, states, (stable + unstable) / 2)


def _plan(
    probe: Probe, modulator: Modulator, settings: BifurcationSettings, against: Swept
) -> tuple[Array, int, Callable[[Array, int], list[State]]]:
    """The values to sweep, how many fit a shot, and what plays them."""
    bench, rig, arm = probe.bench, probe.rig, None
    gain = modulator.amplitude * sum(fibre.gain for fibre in modulator.fibres)
    if rig.arms:
        sign = math.copysign(1, math.cos(modulator.phase))
        gain = settings.gain or sign * (GAIN if against == "gain" else HELD_GAIN)
        arm = measure_arm(probe, modulator, settings.arm, gain)
        gain = settings.gain or min(max(gain, arm.gains[0]), arm.gains[-1])
        arm.volts_for(gain)
    delay = round(probe.rate * (arm.delay if arm else max(rig.loop.delays)))
    low, high = probe.reach()
    per_shot, steps = 1, SLOW_STEPS
    if against in ("gain", "J"):
        per_shot = max(probe.room // (2 * delay * (TRIPS + PUSH)), 1)
        steps = min(STEPS, MOST_SHOTS * per_shot)
    if against == "laser":
        ends = 0.2 * (current := settings.current or bench.laser or 0), current
    elif against == "bias" and rig.bias and bench.bias is not None:
        half = (settings.span or math.inf) / 2
        ends = max(bench.bias - half, rig.bias.min), min(bench.bias + half, rig.bias.max)
    elif against == "J":
        if not modulator.holds_offset:
            raise LabFitError("J's driver is AC-coupled, so an offset on J does nothing.")
        ends = probe.reach((settings.span or 2 * modulator.v_pi) / 2)
    else:
        ends = 0, gain

    swings = gain * math.cos(modulator.phase) < 0 or not (
        modulator.holds_offset and modulator.passes_dc
    )
    noise = np.random.default_rng(0).uniform(-0.7, 0.7, delay).repeat(round(3 * probe.pace))

    def settle(values: Array, trips: int) -> list[State]:
        trips = min(trips, probe.most // (2 * delay * len(values)) - PUSH)
        J = np.zeros((len(values), 2, (trips + PUSH) * delay))
        J[..., : PUSH * delay] = np.array([[0.5], [-0.5]]) * modulator.v_pi
        if swings:  # whichever mode grows first must be among those that are pushed
            J[..., : PUSH * delay] = np.resize(noise, PUSH * delay) * modulator.v_pi
        gains = values if against == "gain" else np.full(len(values), gain)
        if against == "J":
            J += values[:, None, None]
        elif against != "gain":
            (bench.set_laser if against == "laser" else bench.set_bias)(float(values[0]))
        arms = {arm.name: np.repeat([*map(arm.volts_for, gains)], J[0].size)} if arm else {}
        # A push is whatever J has left, so it is cut to fit. No value of the sweep is.
        capture = probe.play(J.ravel().clip(low, high), arms, dark=against == "laser")
        late = capture.seen().reshape(J.shape)[..., -(trips // 4) * delay : -delay // 4]
        x = (late.reshape(len(values), -1) - modulator.middle) / modulator.amplitude
        floor = 3 * (modulator.misfit / modulator.amplitude) ** 2
        # Near its edge the loop's gain is about 1, so there x turns the sine by this much.
        turn = np.maximum(np.abs(gains), 1) if against == "laser" else np.ones(len(values))
        edges = EDGE / (0.87 * trips) / turn**2 + floor
        rng = np.random.default_rng(0)
        return [State(rng.choice(y, KEPT), y.var() / e) for y, e in zip(x, edges, strict=True)]

    return np.linspace(*ends, settings.steps or steps), per_shot, settle


def _on_the_host(
    probe: Probe, modulator: Modulator, settings: BifurcationSettings
) -> Iterator[Findings]:
    """Each shot is one round trip, for every gain side by side."""
    host = Host(probe, modulator)
    usual = min(abs(GAIN), host.largest_level) * math.copysign(1, -math.cos(modulator.phase))
    if abs(gain := settings.gain or usual) > host.largest_level:
        raise LabFitError(f"J's range allows a gain of {host.largest_level:.2f} at most.")
    values = np.linspace(0, gain, settings.steps or STEPS)
    starts = np.linspace(-1, 1, min(max(host.levels // len(values), 2), 8))
    starts = np.copysign(0.5 + np.abs(starts) / 2, starts)
    if len(values) * len(starts) > host.levels:
        raise LabFitError(f"A shot on this rig holds {host.levels // 2} steps at most.")
    history: list[Array] = [np.tile(starts, (len(values), 1))]
    for trip in range(1, HOST_TRIPS + 1):
        history.append(host.settled(values[:, None] * history[-1].clip(-1, 1)))
        late = np.hstack(history[-max(trip // 4, 1) :])
        states = [State(x, x.var() / (EDGE / (0.87 * trip + 3))) for x in late]
        edge = math.nan
        if trip == HOST_TRIPS and (index := _first_unstable(states)) is not None:
            excess = [state.excess for state in states[index - 1 : index + 1]]
            edge = float(np.interp(1, excess, values[index - 1 : index + 1]))
        probe.bench.control.emit(Progress("Closing the loop", trip, HOST_TRIPS))
        yield Findings(_findings("gain", values, states, edge).values, (DIGITAL,))


def _first_unstable(states: list[State]) -> int | None:
    changes = (k for k in range(1, len(states)) if states[k - 1].excess <= 1 < states[k].excess)
    return next(changes, None)


def _findings(against: Swept, values: Array, states: list[State], edge: float) -> Findings:
    reach = 1.05 * max(1, *(np.abs(state.x).max() for state in states))
    edges, shares = np.linspace(-reach, reach, BINS + 1), np.full((len(values), BINS), np.nan)
    shares[: len(states)] = [np.histogram(s.x, edges)[0] / len(s.x) for s in states]
    found = {
        "first_instability": Value(float(edge), UNITS[against]),
        against: Value(values.repeat(BINS), UNITS[against]),
        "x": Value(np.tile((edges[1:] + edges[:-1]) / 2, len(values))),
        "share": Value(shares.ravel()),
    }
    remarks = []
    if len(states) == len(values) and _first_unstable(states) is None:
        state = "unstable from the start of" if states[0].excess > 1 else "stable throughout"
        remarks.append(f"The loop was {state} the sweep.")
    return Findings(found, tuple(remarks))
