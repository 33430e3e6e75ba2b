"""The delay equation, integrated on a grid finer than the generator's.

    response_time * u' = power * sin(a) - u,    z' = 2π * high_pass * (u - z)
    x = u - z + noise,    a = J + b + Σ M_d * (x(t - delay_d) + pedestal_d)

Each generator sample is cut into `parts` cells. Over a cell sin(a) is held and u steps exactly,
which is second order. A block shorter than the shortest delay depends on the past alone, and each
part has its own row, so every loop but the filters' runs over neighbours and vectorises.
"""

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labfit.compiled import helper, kernel

NOISE_TIME = 25e-9
Floats = NDArray[np.float32]
f32, index = np.float32, np.uintp  # an unsigned index spares Numba's test for a negative one


class Channels(NamedTuple):
    """J and b in radians, then each M. Times are in generator samples."""

    values: Floats  # one record of each channel, end to end
    starts: NDArray[np.int64]  # where each record starts in `values`, and where the last ends
    repeats: NDArray[np.int64]
    idle: Floats
    skews: NDArray[np.float64]  # within ±1


class Loop(NamedTuple):
    """Times are in generator samples."""

    parts: int
    delays: NDArray[np.float64]  # at least 1
    pedestals: Floats
    response_time: float
    corner: float  # of the high-pass, in radians a sample
    power: float
    u: float  # the steady state before the first sample
    z: float


class Noise(NamedTuple):
    """Cell n, counted from the start of the history, gets `levels[draws[int(n * rate)]]`."""

    levels: Floats
    draws: NDArray[np.uint16]
    rate: float


@cache
def levels(rms: float) -> Floats:
    """Equally likely values of Gaussian noise, so that 16 random bits pick one."""
    if not rms:
        return np.zeros(2**16, np.float32)
    quantile = NormalDist(0, rms).inv_cdf
    return np.array([quantile((i + 0.5) / 2**16) for i in range(2**16)], np.float32)


def draws(rng: np.random.Generator, count: float) -> NDArray[np.uint16]:
    return np.asarray(rng.bit_generator.random_raw(int(count / 4) + 1)).view(np.uint16)


@kernel
def add_noise(levels: Floats, draws: NDArray[np.uint16], out: Floats) -> None:
    for i in range(len(out)):
        out[i] += levels[draws[i]]


@helper
def sine(a: np.float32, height: np.float32) -> np.float32:
    turns = a * f32(0.5 / math.pi)
    turns -= np.floor(turns + f32(0.5))
    r = max(min(turns, f32(0.5) - turns), f32(-0.5) - turns) * f32(2 * math.pi)
    s = r * r  # Taylor's series to r^11 is good to 6e-8 within ±π/2
    tail = f32(-1 / 5040) + s * (f32(1 / 362880) + s * f32(-1 / 39916800))
    return f32(height * r * (f32(1) + s * (f32(-1 / 6) + s * (f32(1 / 120) + s * tail))))


@helper
def play(channels: Channels, c: int, first: int, out: Floats) -> None:
    """Copy a channel's samples from `first` on, with its repeats and its idle level."""
    start = channels.starts[c]
    period = channels.starts[c + 1] - start
    values, done = channels.values, max(0, -first)
    end = min(len(out), period * channels.repeats[c] - first)
    idle = channels.idle[c]
    for i in range(len(out) if done or end < len(out) else 0):
        out[i] = idle
    while done < end:
        place = (first + done) % period
        count = min(period - place, end - done)
        for i in range(count):
            out[index(done + i)] = values[index(start + place + i)]
        done += count


@helper
def _argument(
    loop: Loop,
    skews: NDArray[np.float64],
    played: Floats,
    past: Floats,
    now: int,
    part: int,
    a: Floats,
) -> None:
    """a(t) in one part of each sample of a block, which starts at column `now` of `past`."""
    parts, delays, pedestals = loop.parts, loop.delays, loop.pedestals
    for i in range(len(a)):
        a[i] = 0
    for c in range(len(played)):
        # A skewed channel steps inside a cell, which gets the mean of both samples.
        time = part / parts - skews[c] + 1
        k = int(time)
        late = f32(max(0.0, (time - k - 1) * parts + 1))
        early = f32(1) - late
        if c < 2:
            for i in range(len(a)):
                a[i] += early * played[c, index(k + i)] + late * played[c, index(k + i + 1)]
            continue
        cells = delays[c - 2] * parts
        cell, older = now * parts + part - int(cells), f32(cells - int(cells))
        n, p = divmod(cell, parts)
        m, q = divmod(cell - 1, parts)
        newer, pedestal = f32(1) - older, pedestals[c - 2]
        for i in range(len(a)):
            weight = early * played[c, index(k + i)] + late * played[c, index(k + i + 1)]
            x = newer * past[index(p), index(n + i)] + older * past[index(q), index(m + i)]
            a[i] += weight * (x + pedestal)


@kernel
def integrate(
    loop: Loop, channels: Channels, noise: Noise, start: float, step: float, out: Floats
) -> None:
    """Fill `out` with x at `start + step * j` samples after the first sample of J."""
    parts, levels, draws, rate = loop.parts, noise.levels, noise.draws, noise.rate
    # With a bare number, Numba would compile the helpers for that constant too.
    block, history = int(np.int64(512)), int(np.int64(2))
    for delay in loop.delays:
        block, history = min(block, int(delay)), max(history, int(delay) + 2)
    cells = block * parts
    past = np.empty((parts, 2 * history + 8 * block), f32)  # the mean of x over each cell
    played = np.empty((len(channels.idle), block + 3), f32)
    a, f = np.empty(block, f32), np.empty((parts, block), f32)
    edges, noises = np.empty(cells + 1, f32), np.empty(cells, f32)

    ratio = 1 / (loop.response_time * parts)
    keep, take = f32(math.exp(-ratio)), f32(-math.expm1(-ratio))
    leak, bend = f32(-math.expm1(-loop.corner / parts)), f32(ratio / 2)
    middle = f32(0.5 + ratio / 12)  # an exponential's mean lies a little past half way
    u, z, power = f32(loop.u), f32(loop.z), f32(loop.power)
    for n in range(history * parts):
        past[n % parts, n // parts] = u - z + levels[draws[int(n * rate)]]

    first = min(math.floor(start), -1)
    start, step = (start - first) * parts, step * parts
    now, done, j = history, int(np.int64(0)), 0
    while j < len(out):
        if now + block > past.shape[1]:
            for part in range(parts):
                for i in range(history):
                    past[part, i] = past[part, index(now - history + i)]
            now = history
        for c in range(len(played)):
            play(channels, c, first + done - 1, played[c])
        for part in range(parts):
            _argument(loop, channels.skews, played, past, now, part, a)
            for i in range(block):
                f[part, i] = sine(a[i], power)

        x = edges[0] = u - z
        n, behind = 0, (history + done) * parts
        for i in range(block):
            for part in range(parts):
                before, old = x, u
                u = keep * u + take * f[part, i]
                z = (f32(1) - leak) * z + leak * (old + middle * (u - old))
                x = edges[index(n + 1)] = u - z
                level = noises[index(n)] = levels[draws[index(int((behind + n) * rate))]]
                past[part, index(now + i)] = before + middle * (x - before) + level
                n += 1

        origin = start - done * parts
        now, done = now + block, done + block
        end = max(j, min(len(out), math.ceil((done * parts - start) / step)))
        for i in range(j, end):
            place = origin + i * step
            n = min(int(place), cells - 1)
            share = f32(place - n)
            share += bend * share * (f32(1) - share)
            before = edges[index(n)]
            out[index(i)] = before + share * (edges[index(n + 1)] - before) + noises[index(n)]
        j = end
