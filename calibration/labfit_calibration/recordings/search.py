"""The order of the search: a linear model, then a curve, then more blocks, then fewer."""

import math
from dataclasses import replace

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control, Progress
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.recordings import moves
from labfit_calibration.recordings.chain import Chain
from labfit_calibration.recordings.curves import static_curve, with_curve
from labfit_calibration.recordings.evidence import Evidence
from labfit_calibration.recordings.linear import (
    EXACT,
    best_linear,
    impulse_response,
    linear_fits,
    simplest,
)
from labfit_calibration.recordings.recording import Recording, is_step, is_sweep

SEARCH_SAMPLES, FIT_SAMPLES = 32_000, 500_000
STAGES = 5


def find_chain(
    recordings: list[Recording], control: Control
) -> tuple[Fit[Chain], Fit[Chain], Evidence]:
    """The best model and the best linear one, and the evidence that they were last fitted to."""

    def evidence_of(samples: int, settling: float) -> Evidence:
        share = samples / sum(map(len, recordings))
        parts = [each.liveliest(max(int(share * len(each)), 2000)) for each in recordings]
        return Evidence(parts, settling, carry_on)

    def carry_on() -> None:
        control.check()
        control.emit(Progress("Finding the blocks", done, STAGES))

    done = 0
    evidence = evidence_of(SEARCH_SAMPLES, math.inf)
    duration = len(evidence.recordings[0]) * evidence.step
    evidence = replace(evidence, settling=duration / 20)
    fits = linear_fits(evidence)
    linear = simplest(fits, evidence.gain)
    _check_direction(evidence, linear)
    evidence = replace(evidence, settling=_memory(evidence, linear.model))
    best = linear = moves.grown(evidence, evidence.refit(linear.model, 10))
    done = 1
    # After a single step, any curve could stand in for the filter's shape.
    if best.judged > EXACT and not all(is_step(each.input) for each in recordings):
        curved = with_curve(evidence, fits)
        done = 2
        if curved.judged < (1 - evidence.gain) * linear.judged:
            best = moves.grown(evidence, curved)
        # Along a sweep, a filter could stand in for the curve. That is not what was meant.
        if all(is_sweep(each.input) for each in recordings):
            static = moves.grown(evidence, static_curve(evidence))
            if len(linear.model.free) > 2 and static.judged < 1.2 * best.judged:
                best = static
    done = 3
    best = moves.pruned(evidence, best)
    done = 4
    evidence = replace(
        evidence_of(FIT_SAMPLES, _memory(evidence, best.model)), front=best.model.front
    )
    best = moves.refined(evidence, evidence.refit(best.model, 10))
    if not best.judged < 0.95 * evidence.spread:
        raise LabFitError(
            "The output does not follow the input in any way that LabFit can model. Check that "
            "the first channel is the system's input, and the second its output."
        )
    done = STAGES
    return best, evidence.refit(linear.model, 3), evidence


def _memory(evidence: Evidence, chain: Chain) -> float:
    return 2 * chain.model.settling + 50 * evidence.step


def _check_direction(evidence: Evidence, linear: Fit[Chain]) -> None:
    first = evidence.recordings[0]
    h = np.abs(impulse_response(first.input, first.output))
    if h.argmax() > len(h) // 2 and linear.judged > EXACT:
        swapped = replace(evidence, recordings=[Recording(first.step, first.output, first.input)])
        if min(each.judged for each in best_linear(swapped)) < linear.judged / 2:
            raise LabFitError(
                "The second channel changes before the first does. Save the system's input "
                "first, and then its output."
            )
