"""Identifying a rig from its instruments alone: simple probes, one joint fit, then fresh shots."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from labfit.events import Notice, Progress
from labfit.rig.alignment import frames_x
from labfit.rig.bench import Bench
from labfit.rig.player import Player
from labfit.rig.probes import MATCH, Mismatch, Response
from labfit.rig.sampling import wrapped
from labfit.rig.transfer import Arm, Transfer
from labfit_calibration import diagnosis
from labfit_calibration.bias import measure_bias
from labfit_calibration.calibration import Calibration, Fitted
from labfit_calibration.experiment import Experiment
from labfit_calibration.model import ARM_VALUES, Take, Values, fit, predict, white_noise
from labfit_calibration.validation import play_silence, validate

V_PI_FACTORS = np.geomspace(0.3, 3.3, 15)  # a wrong load alone makes it half or twice
LARGEST_WEIGHT = 5  # an arm's curve is explored no further than to where a line would give this
VALIDATION_SHOTS = 3
CLEAR_MATCH = 0.8  # a J cable on an arm's modulator also gives a response, but a poorer one
GRID_ERROR = 0.01  # cells by which the grid may bias a delay or a latency


def calibrate(bench: Bench) -> Calibration:
    """Measure the rig, within its limits. Raises RigError, with the cause, if that fails."""
    experiment = Experiment(bench)
    try:
        calibration = _calibrate(experiment)
    except diagnosis.CalibrationError:
        # One shot that a generator missed looks like a dead channel. Blame only what repeats.
        calibration = _calibrate(experiment)
    bench.control.emit(Progress("Calibrating", experiment.shots, experiment.shots))
    if calibration.residual > math.hypot(2 * calibration.floor, 0.01):
        text = (
            f"The twin misses x by {calibration.residual:.3f} rms, where the noise is "
            f"{calibration.floor:.3f}. Fine-tuning in the loop must make up the difference."
        )
        bench.control.emit(Notice(text, warning=True))
    return calibration


def _calibrate(experiment: Experiment) -> Calibration:
    bench, survey = experiment.bench, _Survey(experiment)
    survey.find_neuron()
    survey.find_channels()
    survey.refine()
    fits, deviations = survey.fits(), survey.uncertainties()
    # Noise cannot be measured before the arms are nulled; it is what changes from cell to cell.
    for each in fits:
        rough = float(np.std(np.diff(each.measured - each.model, 2))) / 1.5
        diagnosis.check_fit(bench.settings, f"the shot “{each.label}”", each.residual, rough)

    player = Player(bench, survey.transfer())
    if bench.settings.bias:
        deviations |= measure_bias(player, experiment)
    silence = frames_x(play_silence(player))
    experiment.count()
    floor, noise = float(silence.std()), white_noise(silence, experiment.hold)
    deviations["noise"] = noise * math.sqrt(experiment.hold / (2 * silence.size))
    checks = []
    for _ in range(VALIDATION_SHOTS):
        checks.append(validate(player))
        experiment.count()
    residual = math.sqrt(np.mean([check.residual**2 for check, _ in checks]))
    diagnosis.check_fit(bench.settings, "fresh shots", residual, floor)
    return Calibration(
        transfer=replace(player.transfer, noise=noise, phase=wrapped(player.transfer.phase)),
        uncertainties=deviations,
        fits=(*fits, *(check for check, _ in checks)),
        rig=bench.name,
        simulated=bench.simulated,
        created=datetime.now(UTC).isoformat(),
        sample_rate=bench.settings.loop.sample_rate,
        shots=experiment.shots,
        residual=residual,
        probe_residual=max(misfit for _, misfit in checks),
        floor=floor,
    )


class _Survey:
    """The values found so far, and the takes that they rest on."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.rig = experiment, experiment.bench.settings
        self.values: Values = {}
        self.deviations: Values = {}
        self.takes: list[Take] = []

    def find_neuron(self) -> None:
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
        diagnosis.check_strength(self.rig, "J", math.pi / self.values["v_pi"])

    def find_channels(self) -> None:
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
        for name in effects:
            slope = math.pi / self.values["b_v_pi"] if name == "b" else self.values[f"{name}.slope"]
            diagnosis.check_strength(self.rig, name, slope)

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

    def transfer(self) -> Transfer:
        values, last = self.values, self.takes[-1].number
        arms = []
        for name in self.rig.arms:
            rest, found = (
                self.rig.channels[name].rest,
                {k: values[f"{name}.{k}"] for k in ARM_VALUES},
            )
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
