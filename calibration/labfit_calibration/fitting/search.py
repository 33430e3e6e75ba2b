"""Finding a model's structure: a block is kept only if it lowers the held-out misfit."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from labfit_calibration.fitting.least_squares import Fit

T = TypeVar("T")

Move = Callable[[Fit[T]], T | None]  # a model to start from, or None if the move does not apply
Refit = Callable[[T, int], Fit[T]]  # in at most so many steps

TRIAL_STEPS, FINAL_STEPS = 3, 12


def grow(
    best: Fit[T], moves: Mapping[str, Move[T]], refit: Refit[T], enough: float, gain: float
) -> Fit[T]:
    """Make the move that helps most, until the misfit is `enough` or none cuts it by `gain`.

    A move is tried again only when what it gained last time could still be the most.
    """
    hopes = dict.fromkeys(moves, float("inf"))
    while best.judged > enough:
        trials: dict[str, Fit[T]] = {}
        for name in sorted(moves, key=lambda name: -hopes[name]):
            least = min((trial.judged for trial in trials.values()), default=best.judged)
            if best.judged**2 - least**2 > hopes[name] and least < (1 - gain) * best.judged:
                break
            hopes[name] = 0
            if (start := moves[name](best)) is not None:
                trials[name] = refit(start, TRIAL_STEPS)
                hopes[name] = best.judged**2 - trials[name].judged ** 2
                if trials[name].judged <= enough:
                    break
        winner = min(trials.values(), key=lambda trial: trial.judged, default=best)
        if winner.judged >= (1 - gain / 2) * best.judged:
            break
        winner = refit(winner.model, FINAL_STEPS)
        if winner.judged >= (1 - gain) * best.judged:
            break
        best = winner
    return best


def prune(best: Fit[T], moves: Mapping[str, Move[T]], refit: Refit[T], gain: float) -> Fit[T]:
    """Take out what later blocks have made needless, at a cost of `gain` in all."""
    allowed = best.judged * (1 + gain)
    for move in moves.values():
        while (start := move(best)) is not None:
            if (trial := refit(start, TRIAL_STEPS)).judged > allowed:
                break
            best = trial
    return best
