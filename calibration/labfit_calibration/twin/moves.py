"""The blocks that a rig's twin may gain or lose, each with a place for its fit to start."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from labfit.model.blocks import Curve, Echo, Factor, Filter
from labfit.model.parameters import changed, named
from labfit.shots.sampling import correlated
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.fitting.search import Move
from labfit_calibration.fitting.shapes import lag, low_pass, with_pole, without_pole
from labfit_calibration.twin.takes import Estimate, Takes

MAX_ORDER, MAX_SUBSTEPS, MAX_ECHOES, KNOTS = 8, 4, 3, 11
LONGEST_ECHO = 25  # response times
# What a filter in each place delays, and what must therefore come sooner to make up for it.
MAKES_UP = {
    "generator": ("latencies.",),
    "bias": ("transfer.b_skew",),
    "weights": ("transfer.arms.",),
    "feedback": ("transfer.arms.", "transfer.loop.delays.", "transfer.loop.fibres."),
    "driver": ("latencies.", "transfer.loop.delays.", "transfer.loop.fibres."),
    "detector": ("latencies.", "transfer.loop.delays.", "transfer.loop.fibres."),
}


def block_at(estimate: Estimate, place: str) -> Filter:
    return estimate.transfer.loop.filter_at(place)


def reshaped(estimate: Estimate, place: str, new: Filter) -> Estimate | None:
    """With another filter in one place, and every signal arriving when it did."""
    late = lag(new) - lag(block_at(estimate, place))
    changes: dict[str, object] = {
        name: value - late
        for name, value in named(estimate)
        if name.startswith(MAKES_UP[place]) and any(k in name for k in ("laten", "delay", "skew"))
    }
    loop = (moved := changed(estimate, changes | {f"transfer.loop.{place}": new})).transfer.loop
    return moved if min(loop.all_delays, default=1) > 2 * late else None


class Moves:
    def __init__(self, takes: Takes, response_time: float) -> None:
        self.takes, self.response_time = takes, response_time

    def coarse(self) -> dict[str, Move[Estimate]]:
        """Those that can change x beyond recognition."""
        return {
            "detector's high-pass": partial(self._high_pass, "detector"),
            "driver's high-pass": partial(self._high_pass, "driver"),
            "steeper detector": partial(self._steeper, "detector"),
            "steeper feedback": partial(self._steeper, "feedback"),
            "driver's pole": partial(self._pole, "driver"),
        }

    def usual(self) -> dict[str, Move[Estimate]]:
        return self.coarse() | {
            "echo": self._echo,
            "saturation": lambda fit: (
                None if fit.model.transfer.loop.curve else self.saturation(fit)
            ),
            "finer grid": self._finer,
            "generators' filters": self._generators,
            "detector's pole": partial(self._pole, "detector"),
            "feedback's pole": partial(self._pole, "feedback"),
        }

    def distant(self) -> dict[str, Move[Estimate]]:
        """Those that start far from their best, and need more steps to show their worth."""
        own = {f"{place}, its own": partial(self._own, place) for place in ("bias", "weights")}
        return {"generators' filters": self._generators, **own}

    def exchanges(self) -> dict[str, Move[Estimate]]:
        """An echo can stand in for a pole that the detector lacks."""

        def instead(move: Move[Estimate], fit: Fit[Estimate]) -> Estimate | None:
            old = block_at(fit.model, "detector")
            start = reshaped(fit.model, "detector", replace(old, echoes=old.echoes[1:]))
            return move(replace(fit, model=start)) if start and old.echoes else None

        poles = {"pole": self._pole, "steeper": self._steeper}
        return {k: partial(instead, partial(move, "detector")) for k, move in poles.items()}

    def rare(self) -> dict[str, Move[Estimate]]:
        return {
            "spline": self._spline,
            "generator's pole": partial(self._pole, "generator"),
            "b's pole": partial(self._pole, "bias"),
            "weights' pole": partial(self._pole, "weights"),
            "detector's zero": partial(self._zero, "detector"),
            "feedback's zero": partial(self._zero, "feedback"),
            "generator's high-pass": partial(self._high_pass, "generator"),
            "feedback's high-pass": partial(self._high_pass, "feedback"),
        }

    def undoing(self) -> dict[str, Move[Estimate]]:
        def without(name: str, absent: object) -> Callable[[Fit[Estimate]], Estimate | None]:
            def move(fit: Fit[Estimate]) -> Estimate | None:
                plain = changed(fit.model, {f"transfer.loop.{name}": absent})
                return None if plain == fit.model else plain

            return move

        def fewer(place: str, fit: Fit[Estimate]) -> Estimate | None:
            old = block_at(fit.model, place)
            spare = old.order - sum(zero.order for zero in old.zeros) - (place == "detector")
            return reshaped(fit.model, place, without_pole(old)) if spare > 0 else None

        absent = {"detector.echoes": (), "curve": Curve(), "driver.high_pass": 0.0, "bias": None}
        moves: dict[str, Move[Estimate]] = {k: without(k, value) for k, value in absent.items()}
        places = ("feedback", "driver", "generator", "detector")
        moves |= {place: partial(fewer, place) for place in places}
        return moves | {"coupling": partial(self._coupled, 0.0)}

    def _applies(self, place: str, estimate: Estimate) -> bool:
        """Whether a filter in this place could be told from the driver's."""
        loop, has_b = estimate.transfer.loop, bool(estimate.transfer.b_v_pi)
        fed = bool(loop.delays or loop.fibres)
        needs = {
            "bias": has_b,
            "weights": bool(loop.delays),
            "feedback": fed,
            "generator": fed or has_b,
        }
        return needs.get(place, True)

    def _generators(self, fit: Fit[Estimate]) -> Estimate | None:
        """J alone could not tell its generator's filter from the driver's."""
        estimate, loop = fit.model, fit.model.transfer.loop
        if loop.generator.poles or not (loop.driver.poles and self._applies("generator", estimate)):
            return None
        whole = lag(loop.driver)
        own = (Factor(0.45 * whole, 0.75),)
        driver = reshaped(estimate, "driver", replace(loop.driver, poles=(Factor(0.4 * whole),)))
        both = driver and reshaped(driver, "generator", replace(loop.generator, poles=own))
        if both and estimate.transfer.b_v_pi:  # b's own may account for a part of its skew
            both = changed(both, {"transfer.loop.bias": Filter(own)})
            time = max(own[0].time + estimate.transfer.b_skew / 1.5, own[0].time / 3)
            return reshaped(both, "bias", Filter((Factor(min(time, 3 * own[0].time), 0.75),)))
        return both

    def _own(self, place: str, fit: Fit[Estimate]) -> Estimate | None:
        """A generator's filter that differs from J's."""
        loop = fit.model.transfer.loop
        if getattr(loop, place) or not self._applies(place, fit.model):
            return None
        own = loop.generator.poles or (Factor(0.3 * self.takes.cell, 0.75),)
        return reshaped(fit.model, place, replace(loop.generator, poles=own))

    def _pole(self, place: str, fit: Fit[Estimate]) -> Estimate | None:
        old = block_at(fit.model, place)
        if not self._applies(place, fit.model) or old.order >= MAX_ORDER:
            return None
        fast = max(0.5 * self.takes.cell, 0.1 * self.response_time)
        return reshaped(
            fit.model, place, with_pole(old, 0.5 * lag(old) / old.order if old.poles else fast)
        )

    def _steeper(self, place: str, fit: Fit[Estimate]) -> Estimate | None:
        old = block_at(fit.model, place)
        if not self._applies(place, fit.model) or old.order >= MAX_ORDER or old.zeros:
            return None
        corner = old.corner if old.poles else 1 / (math.tau * self.response_time)
        return reshaped(fit.model, place, replace(old, poles=low_pass(old.order + 1, corner).poles))

    def _zero(self, place: str, fit: Fit[Estimate]) -> Estimate | None:
        """With a pole that nearly cancels it: a slow tail, or peaking."""
        old = block_at(fit.model, place)
        if not old.poles or len(old.zeros) > 1:
            return None
        time = 3 / (math.tau * old.corner)
        new = replace(
            old, poles=(Factor(time, 1.0), *old.poles), zeros=(Factor(time, 0.95), *old.zeros)
        )
        return reshaped(fit.model, place, new)

    def _high_pass(self, place: str, fit: Fit[Estimate]) -> Estimate | None:
        estimate, old = fit.model, block_at(fit.model, place)
        if old.high_pass or not self._applies(place, estimate):
            return None
        corner = 0.02 / (math.tau * self.response_time)
        if place == "detector":
            return self._coupled(corner, fit)
        if place == "generator":  # a multiplier that was AC-coupled could hold no weight
            estimate = changed(estimate, {"transfer.loop.weights": block_at(estimate, "weights")})
        return reshaped(estimate, place, replace(old, high_pass=corner))

    def _coupled(self, corner: float, fit: Fit[Estimate]) -> Estimate | None:
        """The detector's high-pass takes x's mean away, so the offset and pedestals take it up."""
        estimate, transfer = fit.model, fit.model.transfer
        if bool(corner) == bool(transfer.loop.detector.high_pass):
            return None
        new = changed(estimate, {"transfer.loop.detector.high_pass": corner})
        level = float(np.mean(self.takes.model(estimate) - self.takes.model(new)))
        changes = {f"loop.pedestals.{d}": p + level for d, p in enumerate(transfer.loop.pedestals)}
        moved = changed(new.transfer, changes | {"offset": transfer.offset + level * transfer.gain})
        fed = level * sum(fibre.gain for fibre in transfer.loop.fibres)
        return replace(new, transfer=moved, phases=tuple(p + fed for p in estimate.phases))

    def _echo(self, fit: Fit[Estimate]) -> Estimate | None:
        """Where the misfit is most like x, after both are sharpened."""
        old, cell = fit.model.transfer.loop.detector, self.takes.cell
        if len(old.echoes) >= MAX_ECHOES:
            return None
        x = self.takes.model(fit.model)[self.takes.unknown :].T
        step, lags = (
            max(round(lag(old) / cell / 4), 1),
            round(LONGEST_ECHO * self.response_time / cell),
        )
        x, misfit = (each[:, step:] - each[:, :-step] for each in (x, fit.misfit.T))
        overlaps, own = (correlated(each, x, lags + 3).sum(0) for each in (misfit, x))
        # What is like x itself has gone into the gain.
        shares = overlaps / np.sqrt(np.maximum(1 - (own / own[0]) ** 2, 0.1))
        best = 2 + int(np.abs(shares[2:]).argmax())
        echo = Echo(math.copysign(0.02, shares[best]), (best + 0.3) * cell)
        return reshaped(fit.model, "detector", replace(old, echoes=(*old.echoes, echo)))

    def _largest_drive(self, estimate: Estimate) -> float:
        return float(np.abs(self.takes.swings["J"]).max()) * math.pi / estimate.transfer.v_pi

    def saturation(self, fit: Fit[Estimate]) -> Estimate:
        """The limit is scanned for, since a drive that is off by a period looks right."""
        limits = self._largest_drive(fit.model) * np.geomspace(0.3, 10, 40)
        starts = (changed(fit.model, {"transfer.loop.curve.limit": x}) for x in limits.tolist())
        return min(starts, key=lambda start: self.takes.misfit(start).var())

    def _spline(self, fit: Fit[Estimate]) -> Estimate | None:
        if (old := fit.model.transfer.loop.curve).knots:
            return None
        knots = tuple((np.linspace(-1, 1, KNOTS) * self._largest_drive(fit.model)).tolist())
        return changed(fit.model, {"transfer.loop.curve": Curve(old.limit, knots, (0.0,) * KNOTS)})

    def coarser(self, fit: Fit[Estimate]) -> Estimate | None:
        parts = fit.model.transfer.loop.substeps // 2
        return changed(fit.model, {"transfer.loop.substeps": parts}) if parts else None

    def _finer(self, fit: Fit[Estimate]) -> Estimate | None:
        parts = 2 * fit.model.transfer.loop.substeps
        return (
            changed(fit.model, {"transfer.loop.substeps": parts}) if parts <= MAX_SUBSTEPS else None
        )
