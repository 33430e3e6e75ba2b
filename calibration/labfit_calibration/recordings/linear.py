"""The best linear model: first its latency, then its poles, then any echo."""

import math
from dataclasses import replace

import numpy as np
from scipy import fft, linalg, signal

from labfit.model.blocks import Echo, Factor
from labfit.model.parameters import changed
from labfit.model.signals import Array
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.recordings.chain import Chain, Stage, factors, solved
from labfit_calibration.recordings.evidence import Evidence, Rows

MAX_ORDER = 12
ROWS = 4000  # that are enough to place the poles, which a fit then refines
EXACT = 1e-4  # of the output's rms: no instrument tells a smaller misfit from none


def impulse_response(u: Array, y: Array) -> Array:
    """With no assumed form. The second half is for negative lags."""
    size = fft.next_fast_len(2 * len(u), real=True)
    U, Y = (fft.rfft(np.diff(each), size) for each in (u, y))
    power = np.abs(U) ** 2
    h = fft.irfft(Y * U.conj() / (power + 0.3 * np.average(power, weights=power)), size)
    return np.concatenate([h[: len(u) // 2], h[-(len(u) // 2) :]])


def latencies(u: Array, y: Array) -> list[int]:
    """Samples by which the output may lag: none, or up to its response's peak."""
    h = np.abs(impulse_response(u, y))[: len(u) // 2]
    peak = int((h >= 0.9 * h.max()).argmax())  # a periodic input repeats it
    rise = peak - int((h >= 0.3 * h.max()).argmax()) + 1
    rise = min(rise, max(peak // 2, 4))
    return sorted({0, *(max(peak - round(k * rise), 0) for k in (0, 0.5, 1, 1.5, 2, 3, 5))})


def placed_poles(u: Array, y: Array, order: int, band: Array, rows: Rows) -> tuple[Array, float]:
    """Discrete poles by vector fitting in time (Grivet-Talocia, 2003), and the misfit they leave.

    Unlike a polynomial's coefficients, they are well determined by a band-limited input.
    """
    rows = rows[:: 1 + len(rows) // ROWS]
    corners = 2 * np.pi * np.quantile(band, np.linspace(0.03, 0.5, (order + 1) // 2))
    poles = np.exp(corners * (-0.5 + 1j))
    poles[: order % 2] = np.abs(poles[: order % 2])
    both, best = np.array([u - u[0], y - y[0]]), (poles, math.inf)
    for _ in range(8):
        states, blocks, feeds = [], [], []
        for pole in poles:
            state = signal.lfilter([0, 1], [1, -(pole if pole.imag else pole.real)], both)[:, rows]
            size = 2 if pole.imag else 1
            states += [state.real, state.imag][:size]
            blocks.append(np.array([[pole.real, -pole.imag], [pole.imag, pole.real]])[:size, :size])
            feeds += [1, 0][:size]
        of_u, of_y = np.transpose(states, (1, 2, 0))
        known = np.column_stack([of_u, u[rows], np.ones(len(rows))])
        misfit = float(np.std(known @ solved(known, y[rows]) - y[rows]))
        if misfit < best[1]:
            settled, best = misfit > 0.995 * best[1], (poles, misfit)
            if settled:
                break
        weights = solved(np.column_stack([of_y, known]), y[rows])[:order]
        poles = np.linalg.eigvals(linalg.block_diag(*blocks) + np.outer(feeds, weights)) + 0j
        poles = np.where(np.abs(poles) > 1, 1 / poles.conj(), poles)
        poles = poles[poles.imag >= 0]
    return best


def _continuous(poles: Array, step: float, longest: float) -> tuple[Factor, ...]:
    """No filter in continuous time has a negative pole; a fast one stands in for it."""
    poles = np.where((poles.imag == 0) & (poles.real < 0.02), 0.02, poles)
    rates = np.log(poles) / step
    return factors(-1 / (np.minimum(rates.real, -1 / longest) + 1j * rates.imag))


def best_linear(
    evidence: Evidence, around: Chain | None = None, most: int = MAX_ORDER
) -> list[Fit[Chain]]:
    """A fit of each order that was tried. Only the filter after the curve of `around` is new."""
    around, first, step = around or Chain(Stage()), evidence.recordings[0], evidence.step
    u = evidence.output(replace(around, back=Stage(echoes=around.back.echoes)))
    y, rows, band = first.output, evidence.scored[0][0], evidence.band * step

    def placed(order: int, late: int) -> tuple[Array, float]:
        late_u = np.pad(u, (late, 0), "edge")[: len(u)]
        return placed_poles(late_u, y, order, band, rows[rows >= late])

    lates, fits = latencies(u, y), []
    for order in range(most + 1):
        if not order:
            late = lates[-1]
            stage = Stage()
        else:
            trials = {late: placed(order, late) for late in lates}
            least = min(misfit for _, misfit in trials.values())
            late = next(late for late in lates if trials[late][1] <= (1 + evidence.gain) * least)
            if order >= 4:  # by now the worse half is plain to see
                lates = sorted(sorted(lates, key=lambda late: trials[late][1] * (late > 0))[:3])
            stage = Stage.of(_continuous(trials[late][0], step, 10 * step * len(u)))
        start = replace(around, back=replace(stage, delay=late * step, echoes=around.back.echoes))
        start = evidence.refit(start, 2, ("back.top", "offset")).model
        fits.append(evidence.refit(start, 8, ("back", "offset")))
        errors = [each.judged for each in fits]
        if min(errors) < EXACT or (
            order >= 4 and min(errors[-3:]) > (1 - evidence.gain / 5) * min(errors[:-3])
        ):
            break
    return fits


def simplest(fits: list[Fit[Chain]], gain: float) -> Fit[Chain]:
    """The first that is within `gain` of the best."""
    allowed = max((1 + gain) * min(each.judged for each in fits), EXACT)
    return next(each for each in fits if each.judged <= allowed)


def with_echo(evidence: Evidence, chain: Chain, side: str = "back") -> Chain | None:
    """With an echo where the misfit is most like the model's own output, only later."""
    stage, step, x = getattr(chain, side), evidence.step, evidence.output(chain)
    rows = evidence.scored[0][0]
    misfit = np.zeros(len(x))
    misfit[rows] = (evidence.recordings[0].output - x)[rows]
    x = x - x.mean()
    shares = signal.correlate(misfit, x, method="fft")[len(x) - 1 :][: len(x) // 2] / (
        x[rows] @ x[rows]
    )
    soonest = round(evidence.soonest_echo / step) + 1
    if len(stage.echoes) >= 3 or soonest >= len(shares):
        return None
    lag = soonest + int(np.abs(shares[soonest:]).argmax())
    share = float(np.clip(shares[lag], -0.8, 0.8))
    top = tuple((1 + share) * value for value in stage.top)
    return changed(
        chain, {side: replace(stage, top=top, echoes=(*stage.echoes, Echo(share, lag * step)))}
    )


def linear_fits(evidence: Evidence) -> list[Fit[Chain]]:
    """The simplest come first. Many poles can mimic an echo, so it is sought beside few."""
    fits = best_linear(evidence)
    plain = fits[: 1 + fits.index(simplest(fits, evidence.gain))][:6]
    trials = [
        (evidence.refit(start, 4), each)
        for each in plain
        if (start := with_echo(evidence, each.model))
    ]
    if found := [new for new, old in trials if new.judged < (1 - 4 * evidence.gain) * old.judged]:
        fits += best_linear(evidence, min(found, key=lambda each: each.judged).model)
    return sorted(fits, key=lambda each: len(each.model.free))
