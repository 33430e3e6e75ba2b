"""A recording of a system's input and output, and a model's response to that input."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from labfit.data.traces.read import read_timed
from labfit.errors import LabFitError
from labfit.model.kernels.simd import WIDTH
from labfit.model.loop import LoopModel
from labfit.model.records import simulate
from labfit.model.signals import Array
from labfit.shots.sampling import block_means

LEAST_SAMPLES = 100


def is_step(signal: Array) -> bool:
    """Whether it only jumps between two levels, and at most a few times."""
    low, high = np.quantile(signal, [0.002, 0.998])
    level = (signal - low) / (high - low or 1)
    settled = level[np.abs(level - 0.5) > 0.35] > 0.5
    return bool(len(settled) > 0.9 * len(signal) and np.count_nonzero(np.diff(settled)) < 4)


def is_sweep(signal: Array) -> bool:
    """Whether it is nearly one tone, as a ramp or a triangle is too."""
    power = np.abs(np.fft.rfft((signal - signal.mean()) * np.hanning(len(signal)))) ** 2
    peak = int(power.argmax())
    return bool(power[max(peak - 2, 0) : peak + 3].sum() > 0.95 * power.sum())


def starts_flat(signal: Array) -> bool:
    return is_step(signal) or bool(
        np.ptp(signal[: 8 + len(signal) // 100]) <= 0.05 * np.ptp(signal)
    )


@dataclass(frozen=True, eq=False)
class Recording:
    step: float  # seconds
    input: Array
    output: Array

    @classmethod
    def read(cls, path: Path) -> Self:
        t, channels = read_timed(path)
        if len(channels) != 2:
            raise LabFitError(
                f"{path} has {len(channels)} channel{'s' * (len(channels) > 1)}. A recording needs "
                "two: the system's input, and then its output."
            )
        if channels[0][0].lower().startswith("out") and channels[1][0].lower().startswith("in"):
            channels.reverse()
        step = float(t[-1] - t[0]) / (len(t) - 1)
        if len(t) < LEAST_SAMPLES:
            raise LabFitError(f"{path} has {len(t)} samples. Record at least {LEAST_SAMPLES}.")
        if np.abs(t - t[0] - step * np.arange(len(t))).max() > 0.3 * step:
            row = int(np.abs(np.diff(t) - step).argmax()) + 1
            raise LabFitError(
                f"{path} is not evenly sampled: see sample {row:,}. Save each unbroken "
                "acquisition in a file of its own, and name them all."
            )
        return cls(step, channels[0][1], channels[1][1])

    def __len__(self) -> int:
        return len(self.input)

    @cached_property
    def starts_at_rest(self) -> bool:
        return is_step(self.input) or (starts_flat(self.input) and starts_flat(self.output))

    def overlaps(self, other: "Recording") -> bool:
        """Whether it shares a lively stretch with the other, digit for digit."""
        if np.array_equal(self.output, other.output):
            return True
        places = np.linspace(0, len(self) - 64, 9).astype(int)
        whole = np.column_stack([other.input, other.output]).tobytes()
        stretches = (
            np.column_stack([self.input[at:][:64], self.output[at:][:64]]) for at in places
        )
        return any(len(np.unique(each[:, 0])) > 8 and each.tobytes() in whole for each in stretches)

    def drive(self, model: LoopModel) -> "Drive":
        return Drive(self.input, self.step, self.starts_at_rest, model)

    def liveliest(self, samples: int) -> Self:
        """The stretch of so many samples in which the output varies most."""
        if len(self) <= samples:
            return self
        starts = np.linspace(0, len(self) - samples, 4 * len(self) // samples).astype(int)
        at = max(starts, key=lambda at: self.output[at : at + samples].var())
        return replace(self, input=self.input[at:][:samples], output=self.output[at:][:samples])

    def averaged(self, step: float) -> Self:
        """With as many samples merged into one as fit into `step` seconds."""
        count = max(int(step / self.step + 1e-6), 1)
        return type(self)(
            self.step * count, block_means(self.input, count), block_means(self.output, count)
        )

    def needed_step(self) -> float:
        """The longest step that loses nothing but noise. Filters are hard to fit on a finer one."""
        from scipy.signal import welch

        band = 0.0
        for signal in self.input, self.output:
            frequency, power = welch(
                signal, window="blackmanharris", nperseg=min(len(self) // 4, 2**15)
            )
            noise = np.mean(power[len(power) // 2 :])
            above = np.cumsum((power - noise)[::-1])[::-1]
            real = above > max(1e-7 * power.sum(), 0.1 * noise * len(power))
            is_white = noise * len(power) > 0.1 * power.sum() or not real.any()
            band = max(band, 0.5 if is_white else frequency[real][-1] + frequency[1])
        return self.step * max(min(int(1 / (8 * band)), len(self) // 2000), 1)


class Drive:
    """A centred input, cut into overlapping pieces, which the compiled model runs side by side."""

    def __init__(self, signal: Array, step: float, at_rest: bool, model: LoopModel) -> None:
        self.step, self.length = step, len(signal)
        self.lead = min(math.ceil(3 * model.settling / self.step) + 8, self.length)
        piece = -(-self.length // WIDTH)
        # Nothing tells what came before a signal, unless it starts at rest. Take it as 0.
        before = signal[0] if at_rest else 0
        padded = np.pad(signal, (self.lead, WIDTH * piece - self.length), constant_values=before)
        self.pieces = padded[np.arange(self.lead + piece)[:, None] + piece * np.arange(WIDTH)]

    def through(self, model: LoopModel, gain: float) -> Array:
        """The output, as (samples, pieces)."""
        return simulate(model, self.step, gain * self.pieces)[self.lead :]

    def response(self, model: LoopModel, gain: float) -> Array:
        return self.through(model, gain).T.ravel()[: self.length]
