"""A rig's values from volts alone: first guesses from gentle shots, then one joint fit."""

import math

import numpy as np

from labfit.shots.probes import MATCH, Mismatch, Response
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Arm, Transfer
from labfit_calibration import diagnosis
from labfit_calibration.calibration import Fitted
from labfit_calibration.experiment import Experiment
from labfit_calibration.model import ARM_VALUES, Take, Values, fit, predict

V_PI_FACTORS = np.geomspace(0.3, 3.3, 15)  # a wrong load alone makes it half or twice
LARGEST_WEIGHT = 5  # an arm's curve is explored no further than to where a line would give this
CLEAR_MATCH = 0.8  # a J cable on an arm's modulator also gives a response, but a poorer one
GRID_ERROR = 0.01  # cells by which the grid may bias a delay or a latency


class Survey:
    """The values found so far, and the takes that they rest on.

    Making one fires a shot for each channel, within half of its range, and raises RigError if
    the rig is miswired or a channel acts too strongly for its limits to be trusted.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.rig = experiment, experiment.bench.settings
        self.values: Values = {}
        self.deviations: Values = {}
        self.takes: list[Take] = []
        self._find_neuron()
        self._find_channels()

    def _find_neuron(self) -> None:
        """J alone gives Vπ, the filters and the detector, with the arms' leakage as noise."""
        take, v_pi, seen = self._scan("J")
        if seen.match < CLEAR_MATCH:
            self._compare_with_J(take, seen)
        loop = self.rig.loop
        self.values = {
            "v_pi": v_pi,
            "response_time": loop.response_time,
            "high_pass": loop.high_pass,
            "gain": seen.gain,
            "offset": seen.offset,
            "dc": float(not loop.high_pass),
        }
        self._add(take, seen)
        # From no high-pass, the fit cannot find a strong one. So start from each kind.
        corners = {loop.high_pass, 0, 1 / (100 * loop.response_time)}
        starts = (self.values | {"high_pass": corner} for corner in sorted(corners))
        fits = [fit(start, self.takes, {"power.0"})[0] for start in starts]
        self.values = min(fits, key=lambda values: values["gain"] * predict(values, take).residual)
        self._couple(0.5)
        self._prove("J")

    def _find_channels(self) -> None:
        """Each other channel in turn, driven gently: what it acts on, when, and how much."""
        effects = {}
        for name in (name for name in self.rig.channels if name != "J"):
            per_unit = self.rig.channels[name].volts_per_weight
            swing = self.values["v_pi"] / math.pi if name == "b" else 1.5 * per_unit
            take = self._take(f"J and {name}", {name: swing})
            alone, response_time = predict(self.values, take), self.values["response_time"]
            effects[name] = self.experiment.effect(take.swings[name], alone, response_time)
        try:
            diagnosis.check_channels(self.rig, effects)
        except diagnosis.CalibrationError:  # every other channel is judged against J
            take, _, seen = self._scan("J")
            self._compare_with_J(take, seen)
            raise
        for name, effect in effects.items():
            if effect.delay is None:
                self.values |= {"b_v_pi": math.pi / effect.slope, "b_skew": effect.skew}
            else:
                guess = {"slope": effect.slope, "delay": effect.delay, "skew": effect.skew}
                self.values |= {f"{name}.{key}": guess.get(key, 0) for key in ARM_VALUES}
        self._fit(*(f"{arm}.curve" for arm in self.rig.arms))
        self._prove(*effects)

    def _prove(self, *channels: str) -> None:
        """Give channels their whole range, unless one acts too strongly."""
        for name in channels:
            v_pi = {"J": "v_pi", "b": "b_v_pi"}.get(name)
            slope = math.pi / self.values[v_pi] if v_pi else self.values[f"{name}.slope"]
            diagnosis.check_strength(self.rig, name, slope)
        self.experiment.proven.update(channels)

    def refine(self) -> None:
        """Every channel over its whole range, and one fit of everything to all takes."""
        wide = {"J": 2 * self.values["v_pi"]}
        if "b" in self.rig.channels:
            wide["b"] = abs(self.values["b_v_pi"]) / 2
        for arm in self.rig.arms:
            swing = LARGEST_WEIGHT / abs(self.values[f"{arm}.slope"])
            self._take(f"{arm} over its range", {arm: swing})
        self._take("J over its range", wide)
        self._fit()
        self._couple(max(0.03, 5 * self._droop(self.deviations["high_pass"])))
        if self.values["dc"]:
            self.values["high_pass"] = 0
        self._fit(*["high_pass"] * bool(self.values["dc"]))
        self._prove(*self.rig.arms)  # the curves are known now, and can hide no strength

    def transfer(self) -> Transfer:
        values, last = self.values, self.takes[-1].number
        arms = []
        for name in self.rig.arms:
            rest = self.rig.channels[name].rest
            found = {key: values[f"{name}.{key}"] for key in ARM_VALUES}
            played = rest + np.concatenate([take.swings[name] for take in self.takes])
            found |= {"null": rest + found["null"], "low": played.min(), "high": played.max()}
            arms.append(Arm(**{key: float(value) for key, value in found.items()}))
        names = ("v_pi", "response_time", "high_pass", "gain", "offset", "b_v_pi", "b_skew")
        found = {"b_v_pi": values["v_pi"]} | {k: values[k] for k in names if k in values}
        found |= {key: values[f"{key}.{last}"] for key in ("phase", "power")}
        found |= {"latency": float(np.mean(self._each("latency")))}
        return Transfer(arms=tuple(arms), **{key: float(value) for key, value in found.items()})

    def uncertainties(self) -> Values:
        found = {name: value for name, value in self.deviations.items() if not name[-1].isdigit()}
        for name in (name for name in found if name.endswith(("delay", "skew"))):
            found[name] = math.hypot(found[name], GRID_ERROR * self.experiment.cell)
        # The phase that is kept comes from a later shot's probes, which are shorter than a take.
        shorter = math.sqrt(self.experiment.samples / self.experiment.opening)
        return found | {
            "high_pass": found.get("high_pass", 0.03 / self._droop(1)),
            "phase": shorter * self.deviations["phase.0"],
            "latency": float(np.std(self._each("latency"))),  # the jitter from shot to shot
        }

    def wander(self) -> float:
        """The rms change of the phase from one shot to the next."""
        steps = [wrapped(step) for step in np.diff(self._each("phase"))]
        return math.sqrt(np.mean(np.square(steps)))

    def fits(self) -> list[Fitted]:
        predictions = ((take, predict(self.values, take)) for take in self.takes)
        return [
            Fitted(take.label, self.experiment.volts(take.swings), take.trace, p.measured, p.model)
            for take, p in predictions
        ]

    def _each(self, name: str) -> list[float]:
        return [self.values[f"{name}.{take.number}"] for take in self.takes]

    def _scan(self, channel: str) -> tuple[Take, float, Response]:
        """Drive one channel, and find the Vπ at which it best explains the record."""
        experiment, loop, swings = self.experiment, self.rig.loop, {channel: self.rig.v_pi}
        take = experiment.bench.retry(lambda: experiment.fire(0, f"{channel} alone", swings))
        responses = {
            v_pi: experiment.response(take, channel, v_pi, loop.response_time, loop.high_pass)
            for v_pi in self.rig.v_pi * V_PI_FACTORS
        }
        v_pi = max(responses, key=lambda v_pi: responses[v_pi].match)
        return take, v_pi, responses[v_pi]

    def _compare_with_J(self, take: Take, seen: Response) -> None:
        scans = {name: self._scan(name)[::2] for name in self.rig.channels if name != "J"}
        swings = {
            name: response.match * float(each.trace.volts().std()) * (response.match >= MATCH)
            for name, (each, response) in (scans | {"J": (take, seen)}).items()
        }
        diagnosis.check_neuron(swings)

    def _take(self, label: str, swings: dict[str, float]) -> Take:
        v_pi, response_time = self.values["v_pi"], self.values["response_time"]
        high_pass = 0 if self.values["dc"] else self.values["high_pass"]

        def attempt() -> Take:
            take = self.experiment.fire(len(self.takes), label, {"J": v_pi} | swings)
            seen = self.experiment.response(take, "J", v_pi, response_time, high_pass)
            if not seen.match >= MATCH:
                raise Mismatch("The record does not follow J. Check the laser and the trigger.")
            self._add(take, seen)
            return take

        return self.experiment.bench.retry(attempt)

    def _add(self, take: Take, seen: Response) -> None:
        n = take.number
        self.takes.append(take)
        self.values |= {f"latency.{n}": seen.latency, f"phase.{n}": seen.phase, f"power.{n}": 1}

    def _fit(self, *fixed: str) -> None:
        self.experiment.bench.control.check()
        self.values, self.deviations = fit(self.values, self.takes, {"power.0", *fixed})

    def _droop(self, high_pass: float) -> float:
        """How many of its time constants a high-pass has in a take."""
        return math.tau * high_pass * self.experiment.samples * self.experiment.cell

    def _couple(self, droop: float) -> None:
        """Take the loop as DC-coupled if it droops less than this, keeping the level at rest."""
        values = self.values
        dc = float(self._droop(values["high_pass"]) < droop)
        change = (dc - values["dc"]) * math.sin(predict(values, self.takes[0]).a[0])
        values |= {"dc": dc, "offset": values["offset"] - values["gain"] * change}
        for name in (name for name in values if name.endswith(".pedestal")):
            values[name] -= change
