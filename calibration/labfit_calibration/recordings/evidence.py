"""The recordings as a least-squares problem, with a part of them held out to judge each fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d
from scipy.signal import correlate
from scipy.signal.windows import tukey

from labfit.model.signals import Array
from labfit.shots.sampling import block_means
from labfit_calibration.fitting.least_squares import Fit, Problem, fit
from labfit_calibration.recordings.chain import Chain, Stage
from labfit_calibration.recordings.recording import Recording

Rows = NDArray[np.int64]

# Every fourth stretch of a recording is held out, so that both parts see all of it. Long ones are
# independent of their neighbours; but of an input with a few edges, each edge must be shared.
LONG_STRETCHES, STRETCHES = 60, 400


@dataclass(frozen=True)
class Evidence:
    recordings: Sequence[Recording]  # scaled, with the most telling first
    settling: float  # seconds at the start of each that depend on what came before it
    carry_on: Callable[[], None]  # before each fit: shows progress, and raises if told to stop
    holds_out: bool = True
    front: Stage | None = None  # what drives the curve, once that is known

    @property
    def step(self) -> float:
        return self.recordings[0].step

    @cached_property
    def band(self) -> Array:
        """Frequencies that divide the first recording's input into parts of equal amplitude."""
        first = self.recordings[0]
        amplitude = np.abs(np.fft.rfft(first.input - first.input.mean())).cumsum()
        frequency = np.fft.rfftfreq(len(first), first.step)
        shares = np.linspace(0.002, 0.998, 300)
        return np.asarray(np.interp(shares, amplitude / amplitude[-1], frequency))

    @cached_property
    def highest(self) -> float:
        """The frequency above which no input's slope has a thousandth of its greatest power."""
        tops = []
        for each in self.recordings:
            power = np.abs(np.fft.rfft(np.diff(each.input) * tukey(len(each) - 1, 0.005))) ** 2
            power = block_means(power, width := max(len(power) // 500, 1))
            last = np.flatnonzero(power >= 1e-3 * power.max())[-1]
            tops.append((last + 1) * width / len(each) / each.step)
        return float(max(tops))

    @cached_property
    def soonest_echo(self) -> float:
        """In seconds. Anything sooner is a filter's own shape, which poles and zeros describe."""
        y = self.recordings[0].output
        y = np.diff(y) if not self.is_busy else y - y.mean()
        memory = correlate(y, y, method="fft")[len(y) - 1 :]
        return max(2 * int((memory < memory[0] / 2).argmax()), 2) * self.step

    @cached_property
    def scored(self) -> list[tuple[Rows, Rows]]:
        """For each recording, the samples to fit and those to judge by."""
        parts = []
        for k, each in enumerate(self.recordings):
            rows = np.arange(self.unknown(each), len(each))
            stretch = max(len(each) // (LONG_STRETCHES if self.is_busy else STRETCHES), 1)
            held = (rows // stretch % 4 == 2) & self.holds_out
            if self.front and self.is_busy:  # the peaks alone show the ends of the curve
                s = self.output(Chain(self.front), k)[rows]
                peaks = (s < s[~held].min()) | (s > s[~held].max())
                held &= ~maximum_filter1d(peaks, stretch // 2 + 1, origin=stretch // 6)
            parts.append((rows[~held], rows[held]))
        return parts

    def unknown(self, recording: Recording) -> int:
        """How many of its first samples depend on what came before it."""
        samples = min(self.settling / recording.step, len(recording) / 5)
        return 0 if recording.starts_at_rest else int(samples)

    @property
    def held_out(self) -> int:
        return sum(len(held) for _, held in self.scored)

    @cached_property
    def is_busy(self) -> bool:
        """Whether the input moves all the time, and not only at a few edges."""
        moves = [np.diff(each.input) ** 2 for each in self.recordings]
        powers = np.sort(
            block_means(np.concatenate(moves), max(sum(map(len, moves)) // STRETCHES, 1))
        )
        return bool(powers[-len(powers) // 10 :].sum() < 0.5 * powers.sum())

    def judged(self, misfit: Array) -> float:
        """The held-out rms. A curve is only guessed beyond the fitted samples, so the few peaks
        that go there must not decide.
        """
        squares = misfit[-self.held_out :, 0] ** 2
        if self.is_busy and not self.front:
            squares = block_means(squares, max(len(squares) // 100, 1))
            squares = squares.clip(max=np.quantile(squares, 0.93))
        return math.sqrt(squares.mean())

    @property
    def spread(self) -> float:
        """The misfit of a constant."""
        pairs = zip(self.recordings, self.scored, strict=True)
        return float(np.concatenate([each.output[held] for each, (_, held) in pairs]).std())

    @property
    def gain(self) -> float:
        """The least share of the misfit that a block must take away. Chance gives less."""
        return max(0.005, 6 / self.held_out)

    def refit(self, start: Chain, steps: int, only: tuple[str, ...] = ("",)) -> Fit[Chain]:
        """`only` has the beginnings of the names that may move."""
        self.carry_on()
        drives = [each.drive(start.model) for each in self.recordings]
        pieces = [len(drive.pieces) - drive.lead for drive in drives]
        starts = np.cumsum([0, *(drive.pieces[drive.lead :].size for drive in drives)])
        places, wanted = [], []
        for side in 0, 1:
            for k, (each, rows) in enumerate(zip(self.recordings, self.scored, strict=True)):
                column, row = np.divmod(rows[side], pieces[k])
                places.append(starts[k] + row * drives[k].pieces.shape[1] + column)
                wanted.append(each.output[rows[side]])
        place, measured = np.concatenate(places), np.concatenate(wanted)
        duration = len(self.recordings[0]) * self.step

        def misfit(chain: Chain) -> Array:
            for stage in chain.front, chain.back:
                if max(map(abs, [stage.delay, *(echo.delay for echo in stage.echoes)])) > duration:
                    raise ValueError("a delay is longer than the recording")
            model, before, after = chain.model, chain.front.block[1], chain.back.block[1]
            outputs = np.concatenate([drive.through(model, before).ravel() for drive in drives])
            return np.asarray(after * outputs[place] + (chain.offset - measured))[:, None]

        problem = Problem(misfit, self.step, held_out=self.held_out)
        with np.errstate(all="ignore"):  # a number that nothing depends on has no finite error
            found = fit(problem, start, [n for n in start.free if n.startswith(only)], steps)
        echoes = (*found.model.front.echoes, *found.model.back.echoes)
        is_sound = all(abs(echo.share) < 1 and echo.delay > self.soonest_echo for echo in echoes)
        judged = self.judged(found.misfit)
        return replace(found, judged=judged if is_sound and math.isfinite(judged) else math.inf)

    def output(self, chain: Chain, recording: int = 0) -> Array:
        drive = self.recordings[recording].drive(chain.model)
        response = drive.response(chain.model, chain.front.block[1])
        return np.asarray(chain.back.block[1] * response + chain.offset)
