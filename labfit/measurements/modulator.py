"""The modulator as one shot shows it, whatever filter follows it.

    detector = filter[ sin( saturate( couple[ slope · J + feedback ] ) + phase ) ] + middle

The filter is a free impulse response. The feedback is taken from the measured record, so the fit
holds in a loop that latches or oscillates. Times are in cells of half a response time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.signal import correlate, lfilter

from labfit.measurements.probe import Capture, Probe, glide
from labfit.model.signals import Array
from labfit.shots.sampling import wrapped

CELLS = 12_000  # in a shot
GLIDE = 12  # cells from one random level to the next
EARLY, LATE = 12, 28  # the filter's taps before and after its peak
TAILS = np.array([12, 40, 130, 400])  # time constants of what lies beyond those taps
PASSBAND = 0.04  # cycles a cell: half the loop's corner
FIBRE_TAPS = (-6, -4, -2, 2, 4, 6, 8, 10, 12, 14, 16)  # cells after a fibre's lag
SWING = 1.25  # half-wave voltages each way


class Sweep(NamedTuple):
    """A shot of smooth random levels on J, and the detector's volts, in cells."""

    J: Array
    seen: Array
    body: slice
    capture: Capture


class FittedFibre(NamedTuple):
    gain: float  # radians for a volt at the detector
    lag: float
    blur: float  # the weight of the second difference, which stands for a mild low-pass
    taps: tuple[float, ...] = ()  # at `FIBRE_TAPS`, for a filter that is not mild


def width(probe: Probe) -> int:
    """Generator samples in a cell."""
    return round(probe.pace / 2)


def sweep(
    probe: Probe,
    seed: int = 0,
    arms: dict[str, float] | None = None,
    cells: int = CELLS,
    slower: int = 1,
    rest: int = 0,
) -> Sweep:
    """`rest` samples of silence follow the levels."""
    step = width(probe)
    hold = GLIDE * step * slower
    count = min(cells * step, probe.room - rest) // hold - 1
    levels = np.random.default_rng(seed).uniform(*probe.reach(SWING * probe.v_pi), count)
    capture = probe.play(np.pad(glide(levels, hold), (0, rest)), arms)
    whole = len(capture.J) // step
    J = capture.J[: whole * step].reshape(whole, step).mean(1)
    body = slice(capture.body.start // step + LATE, capture.body.stop // step)
    return Sweep(J, capture.means(0, whole, step), body, capture)


def _basis(light: Array, body: slice) -> Array:
    """A column for each tap and tail of the filter, and one for the constant."""
    taps = sliding_window_view(light[body.start - LATE : body.stop + EARLY], EARLY + LATE + 1)
    tails = [lfilter([1 / tail], [1, 1 / tail - 1], light - light[0])[body] for tail in TAILS]
    return np.column_stack([taps, *(tail + light[0] for tail in tails), np.ones(len(taps))])


def _regress(basis: Array, seen: Array) -> tuple[Array, Array]:
    """The weights and the residual. Neighbouring taps are nearly alike, hence the ridge."""
    gram = basis.T @ basis + 1e-8 * len(basis) * np.eye(basis.shape[1])
    weights = np.linalg.solve(gram, basis.T @ seen)
    return weights, seen - basis @ weights


def _response(weights: Array, cycles: Array) -> NDArray[np.complex128]:
    """Of the filter that has these weights for `_basis`, at so many cycles a cell."""
    turns = np.exp(-2j * np.pi * cycles)[:, None]
    taps, tails = turns ** np.arange(LATE, -EARLY - 1, -1), 1 / (TAILS + (1 - TAILS) * turns)
    return np.asarray(np.hstack([taps, tails]) @ weights)


def _blurred(values: Array, blur: float) -> Array:
    return np.convolve(values, [blur, 1 - 2 * blur, blur], "same")


@dataclass(frozen=True)
class Modulator:
    slope: float  # radians a volt, for small signals
    phase: float = 0  # 0 on the rising slope, at J's rest voltage
    squeeze: float = 0.002  # the driver turns u into u / sqrt(1 + squeeze · u²)
    droop: float = 0.002  # a cell, from the driver's AC coupling
    blur: float = 0
    fibres: tuple[FittedFibre, ...] = ()
    middle: float = 0  # volts at the detector, half way between dark and bright
    amplitude: float = 0  # volts
    passes_dc: bool = True  # of the detector
    misfit: float = 0  # volts rms
    filter: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def v_pi(self) -> float:
        return math.pi / self.slope

    @property
    def holds_offset(self) -> bool:
        """Whether a constant on J lasts through a shot."""
        return self.droop * CELLS < 1.5

    def saturated(self, drive: Array | float) -> Array:
        return np.asarray(drive / np.sqrt(1 + self.squeeze * drive**2))

    def volts_for(self, angle: Array) -> Array:
        """The steady volts on J that turn the modulator by `angle`."""
        left = np.maximum(1 - self.squeeze * angle**2, 1e-6)
        return np.asarray(angle / np.sqrt(left) / self.slope)

    def drive(self, shot: Sweep) -> Array:
        """Radians, before the driver saturates."""
        total, cells = self.slope * _blurred(shot.J, self.blur), np.arange(len(shot.J))
        for gain, lag, blur, taps in self.fibres:
            fed = _blurred(shot.seen - self.middle, blur)
            if taps:  # none of which changes the gain for a constant
                fed = _blurred(fed, 0.25)
                fed = fed + sum(
                    tap * (np.roll(fed, late) - fed)
                    for tap, late in zip(taps, FIBRE_TAPS, strict=True)
                )
            total += gain * np.interp(cells - lag, cells, fed)
        half = self.droop / 2
        return np.asarray(lfilter([1, -1], [1 + half, half - 1], total))

    def angle(self, shot: Sweep) -> Array:
        return self.saturated(self.drive(shot)) + self.phase

    def tracked(self, shot: Sweep) -> tuple[Self, Array]:
        """With this shot's phase and power, which takes no search; and the residual."""
        angle = self.angle(shot)
        pair = [_basis(f(angle), shot.body)[:, :-1] @ self.filter for f in (np.sin, np.cos)]
        basis = np.column_stack([*pair, np.ones(len(pair[0]))])
        (along, across, _), residual = _regress(basis, shot.seen[shot.body])
        power, phase = math.hypot(along, across), self.phase + math.atan2(across, along)
        changed = replace(self, amplitude=power * self.amplitude, filter=power * self.filter)
        return replace(changed, phase=wrapped(phase), misfit=float(residual.std())), residual

    def echoes(self, shot: Sweep, lags: slice) -> Array:
        """Roughly the loop gain at each lag, of any feedback that the model lacks."""
        now, residual = self.tracked(shot)
        slope, past = np.cos(now.angle(shot))[shot.body], shot.seen[shot.body]
        past = past - past.mean()
        sums = correlate(residual * slope, past)[len(past) - 1 :][lags]
        return np.asarray(sums / np.sum(slope**2) / past.var())

    def fitted(self, shot: Sweep, only_fibres: bool = False) -> "Modulator":
        """Least squares, starting from these values."""
        seen, fixed = shot.seen[shot.body], [self.slope, self.squeeze, self.droop, self.blur]
        noise = 0.02 * seen.std()

        def model(p: Sequence[float]) -> Modulator:
            slope, squeeze, droop, blur = fixed if only_fibres else p[-4:]
            fibres = tuple(
                FittedFibre(p[k], p[k + 1], p[k + 2]) for k in range(1, 3 * len(self.fibres), 3)
            )
            droop *= bool(self.droop)  # a driver that was found DC-coupled stays so
            return Modulator(slope, p[0], squeeze, droop, blur, fibres, self.middle)

        def residual(p: Sequence[float]) -> Array:
            trial = model(p)
            misfit = _regress(_basis(np.sin(trial.angle(shot)), shot.body), seen)[1]
            # A short swing cannot tell the driver's saturation from the sine's.
            return np.append(misfit, noise * trial.squeeze / 0.01)

        free = (-np.inf, np.inf)
        rows = [(self.phase, 0.1, *free)]  # each value, its scale and its bounds
        for gain, lag, blur, _ in self.fibres:
            rows += [(gain, 0.1 / seen.std(), *free), (lag, 1, *free), (blur, 1, *free)]
        if not only_fibres:
            rows += [
                (self.slope, 0.05 * self.slope, self.slope / 3, 3 * self.slope),
                (self.squeeze, 0.01, 0, 0.1),
                (self.droop, 0.01, 0, 0.5),
                (self.blur, 1, *free),
            ]
        start, scale, low, high = np.array(rows).T
        options = {"x_scale": scale, "ftol": 1e-4, "max_nfev": 25, "method": "dogbox"}
        best = least_squares(residual, start, bounds=(low, high), **options).x
        return model(best.tolist())._with_filter(shot)

    def with_filtered_fibre(self, shot: Sweep) -> "Modulator":
        """Fit the only fibre again, with a filter of any shape between it and the modulator."""

        def model(p: Array) -> Modulator:
            fibre = FittedFibre(p[1], self.fibres[0].lag, 0, tuple(p[2:]))
            return replace(self, phase=p[0], fibres=(fibre,))

        def residual(p: Array) -> Array:
            light = _basis(np.sin(model(p).angle(shot)), shot.body)
            return np.asarray(shot.seen[shot.body] - self.middle - light[:, :-1] @ self.filter)

        start = [self.phase, self.fibres[0].gain, *np.zeros(len(FIBRE_TAPS))]
        return model(least_squares(residual, start, ftol=1e-3, max_nfev=15).x)._with_filter(shot)

    def gains(self, cycles: Array) -> Array:
        """The magnitude of the response to small signals at quadrature, in volts a volt."""
        turns = np.exp(-2j * np.pi * cycles)
        coupling = (1 - turns) / (1 - turns + self.droop * (1 + turns) / 2) if self.droop else 1
        return np.asarray(self.slope * np.abs(coupling * _response(self.filter, cycles)))

    def _with_filter(self, shot: Sweep) -> Self:
        basis = _basis(np.sin(self.angle(shot)), shot.body)
        weights, residual = _regress(basis, shot.seen[shot.body])
        gains = _response(weights[:-1], np.linspace(0, PASSBAND, 26))
        passes_dc = bool(abs(gains[0]) > 0.5 * np.abs(gains).max())
        gain = gains[0 if passes_dc else np.abs(gains).argmax()]
        sign = math.copysign(1, gain.real)
        # The feedback was measured from another middle, and the phase made up for it.
        moved = (weights[-1] - self.middle) * sum(fibre.gain for fibre in self.fibres)
        return replace(
            self,
            phase=wrapped(self.phase + moved * self.holds_offset + math.pi * (sign < 0)),
            middle=float(weights[-1]),
            amplitude=float(abs(gain)),
            passes_dc=passes_dc,
            misfit=float(residual.std()),
            filter=sign * weights[:-1],
        )


def _best(shot: Sweep, trials: list[Modulator]) -> Modulator:
    """The trial that explains most of a shot with no filter at all, at its best phase."""

    def judge(trial: Modulator) -> tuple[float, float]:
        angle = trial.angle(shot)[shot.body]
        basis = np.column_stack([np.sin(angle), np.cos(angle), np.ones(len(angle))])
        (along, across, _), residual = _regress(basis, shot.seen[shot.body])
        return float(residual.var()), trial.phase + math.atan2(across, along)

    scores = [judge(trial) for trial in trials]
    index = scores.index(min(scores))
    return replace(trials[index], phase=scores[index][1])


def first_guess(probe: Probe, shot: Sweep) -> Modulator:
    """A wrong load alone makes Vπ half or twice what the rig file says."""
    low, high = np.percentile(shot.seen[shot.body], [0.1, 99.9])
    slopes = math.pi / probe.v_pi * np.geomspace(0.33, 3, 15)
    middle, amplitude = (high + low) / 2, (high - low) / 2
    return _best(shot, [Modulator(k, middle=middle, amplitude=amplitude) for k in slopes])


def with_fibre(
    probe: Probe, shot: Sweep, known: Modulator, delay: float, gains: Array
) -> Modulator:
    """A guess with one more fibre, near its stated `delay` and at one of these loop gains."""
    cell, leeway = width(probe) / probe.rate, probe.rig.loop.leeway(delay)
    lags = np.arange(max((delay - leeway) / cell, 1), (delay + leeway) / cell + 8, 2)
    fibres = [FittedFibre(gain / known.amplitude, lag, 0) for gain in gains for lag in lags]
    return _best(shot, [replace(known, fibres=(*known.fibres, fibre)) for fibre in fibres])
