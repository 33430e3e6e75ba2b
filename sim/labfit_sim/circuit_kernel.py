"""The circuit of `lab` and its kin, stepped in blocks shorter than the shortest delay.

Signals are values at the instants of a grid with `parts` cells to a generator sample.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labfit.compiled import kernel
from labfit_sim.filters import Filter, apply, one_of
from labfit_sim.kernel import Channels, Floats, Noise, f32, index, play, sine


class Circuit(NamedTuple):
    """Times are in cells. Channels are in volts: J, perhaps b, then each M."""

    parts: int
    block: int  # generator samples
    radians: Floats  # that a volt of each channel adds to the drive
    delays: NDArray[np.float64]
    weights: Floats  # for each delay, M = weight * sin(per_volt * V + null), or just the weight
    per_volt: float
    nulls: Floats  # empty without M channels
    pedestals: Floats
    feedback: Filter
    slew: float  # radians a cell; with it, `corner` stands for the driver's low-pass
    corner: float
    driver: Filter
    saturation: float
    heating: Filter
    thermal: float
    phase: float
    power: float
    detector: Filter
    echo: float
    echo_delay: float
    x: float  # before the first sample


@kernel
def _cubic(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Lagrange's weights at `t`, for values at 0, 1, 2 and 3."""
    low, high = t * (t - f32(1)), (t - f32(2)) * (t - f32(3))
    a, b = high * (f32(1) - t) * f32(1 / 6), high * t * f32(0.5)
    return a, b, low * (f32(3) - t) * f32(0.5), low * (t - f32(2)) * f32(1 / 6)


@kernel
def _delayed(line: Floats, now: int, delay: float, out: Floats) -> None:
    lag = max(int(delay) - 1, 0)
    a, b, c, d = _cubic(f32(delay - lag))
    old = line[now - lag - 3 :]
    for i in range(len(out)):
        out[i] = d * old[i] + c * old[i + 1] + b * old[i + 2] + a * old[i + 3]


@kernel
def _slew(a: Floats, corner: float, most: np.float32, state: Floats) -> None:
    """An amplifier whose input stage runs out of current: y' = clip(corner * (a - y), ±most)."""
    share = -math.expm1(-corner)
    take, half, new = f32(share), f32(share / 2), f32(1 - share / corner)
    old = take - new
    before, y = state[0], state[1]
    for i in range(len(a)):
        pull, spread = new * a[i] + old * before, abs(a[i] - before) * half + f32(1e-9)
        before, wanted = a[i], pull - take * y
        # The limit may set in or end within the cell: this is its mean over a ramp.
        up = max(spread - abs(wanted - most), f32(0))
        down = max(spread - abs(wanted + most), f32(0))
        y += min(max(wanted, -most), most)
        y = a[i] = y + (down * down - up * up) * (f32(0.25) / spread)
    state[0], state[1] = before, y


@kernel
def _saturate(a: Floats, level: np.float32) -> None:
    for i in range(len(a)):  # Lambert's continued fraction for tanh, which vectorises
        r = min(max(a[i] / level, f32(-4.97)), f32(4.97))
        s = r * r
        above = f32(135135) + s * (f32(17325) + s * (f32(378) + s))
        a[i] = level * r * above / (f32(135135) + s * (f32(62370) + s * (f32(3150) + s * f32(28))))


@kernel
def _drive(
    c: Circuit,
    outputs: Filter,
    channels: Channels,
    first: int,
    past: Floats,
    now: int,
    work: Floats,
    at_rest: bool,
) -> None:
    """Put J + b + feedback, for the block that starts at sample `first`, in `work[0]`."""
    a, fed, volts, x, played = work[0], work[1], work[2], work[3], work[4, : c.block]
    cells, direct = len(a), len(c.radians) - len(c.nulls)
    a[:], fed[:] = 0, 0
    for k in range(direct + len(c.delays)):
        if k < len(c.radians):
            play(channels, k, first, played)
            apply(one_of(outputs, k), played, volts, at_rest)
            radians = c.radians[k]
            if radians:
                for i in range(cells):
                    a[i] += radians * volts[i]
        if k < direct:
            continue
        _delayed(past, now, c.delays[k - direct], x)
        weight, pedestal = c.weights[k - direct], c.pedestals[k - direct]
        if len(c.nulls):
            per_volt, null = f32(c.per_volt), c.nulls[k - direct]
            for i in range(cells):
                fed[i] += sine(per_volt * volts[i] + null, weight) * (x[i] + pedestal)
        else:
            for i in range(cells):
                fed[i] += weight * (x[i] + pedestal)
    if len(c.feedback.state):
        apply(c.feedback, fed, fed, at_rest)
    for i in range(cells):
        a[i] += fed[i]


@kernel
def _modulate(c: Circuit, a: Floats, heat: Floats, slewing: Floats, at_rest: bool) -> None:
    """Turn the driver's input into light."""
    if c.slew:
        if at_rest:
            slewing[:] = a[0]
        _slew(a, c.corner, f32(c.slew), slewing)
    if len(c.driver.state):
        apply(c.driver, a, a, at_rest)
    if c.saturation:
        _saturate(a, f32(c.saturation))
    phase, power, thermal = f32(c.phase), f32(c.power), f32(c.thermal)
    if thermal:
        for i in range(len(a)):
            heat[i] = a[i] * a[i] * f32(math.pi**-2)
        apply(c.heating, heat, heat, at_rest)
        for i in range(len(a)):
            a[i] += thermal * min(heat[i], f32(1))
    for i in range(len(a)):
        a[i] = sine(a[i] + phase, power)


@kernel
def _add_noise(noise: Noise, behind: int, x: Floats) -> None:
    """`behind` cells have had theirs."""
    levels, draws, hold = noise.levels, noise.draws, round(1 / noise.rate)
    k, left = divmod(behind, hold)
    left = hold - left
    level = levels[draws[index(k)]]
    for i in range(len(x)):
        if not left:
            k, left = k + 1, hold
            level = levels[draws[index(k)]]
        x[i] += level
        left -= 1


@kernel
def integrate(
    c: Circuit,
    outputs: Filter,
    channels: Channels,
    noise: Noise,
    first: int,
    start: float,
    step: float,
    out: Floats,
) -> None:
    """Run from sample `first`, and fill `out` with x at `start + step * j` cells after that."""
    cells, history = c.block * c.parts, int(c.echo_delay) + 4
    for delay in c.delays:
        history = max(history, int(delay) + 4)
    past = np.full(2 * history + 8 * cells, c.x, f32)
    direct = np.full(len(past), c.x / (1 + c.echo), f32)  # before the echo
    work, slewing = np.empty((5, cells), f32), np.empty(2, f32)
    a, spare, echo = work[0], work[1], f32(c.echo)
    now, done, j = history, 0, 0
    while j < len(out):
        if now + cells > len(past):
            for i in range(history):
                past[i] = past[index(now - history + i)]
                direct[i] = direct[index(now - history + i)]
            now = history
        _drive(c, outputs, channels, first + done // c.parts, past, now, work, not done)
        _modulate(c, a, spare, slewing, not done)
        x, y = past[now : now + cells], direct[now : now + cells]
        apply(c.detector, a, y, not done)
        _delayed(direct, now, c.echo_delay, spare)
        for i in range(cells):
            x[i] = y[i] + echo * spare[i]
        _add_noise(noise, done, x)

        origin = start - done + now - 1
        now, done = now + cells, done + cells
        end = max(j, min(len(out), math.ceil((done - 2.01 - start) / step)))
        for i in range(j, end):
            place = origin + i * step
            n = int(place)
            w = _cubic(f32(place - n + 1))
            early = w[0] * past[index(n)] + w[1] * past[index(n + 1)]
            out[index(i)] = early + w[2] * past[index(n + 2)] + w[3] * past[index(n + 3)]
        j = end
