"""Identifying a rig from its instruments alone: simple probes, one joint fit, then fresh shots."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

import numpy as np

from labfit.events import Notice, Progress
from labfit.rig.bench import Bench
from labfit.shots.alignment import frames_x
from labfit.shots.player import Player
from labfit.shots.sampling import wrapped
from labfit_calibration import diagnosis
from labfit_calibration.bias import measure_bias
from labfit_calibration.calibration import Calibration
from labfit_calibration.experiment import Experiment
from labfit_calibration.model import white_noise
from labfit_calibration.survey import Survey
from labfit_calibration.validation import play_silence, validate

T = TypeVar("T")

VALIDATION_SHOTS = 3


def calibrate(bench: Bench) -> Calibration:
    """Measure the rig, within its limits. Raises RigError, with the cause, if that fails."""
    calibration = _carry_out(_calibrate, Experiment(bench))
    if calibration.residual > math.hypot(2 * calibration.floor, 0.01):
        text = (
            f"The twin misses x by {calibration.residual:.3f} rms, where the noise is "
            f"{calibration.floor:.3f}. Fine-tuning in the loop must make up the difference."
        )
        bench.control.emit(Notice(text, warning=True))
    return calibration


def prove_channels(bench: Bench) -> int:
    """Calibration's first shots alone, for work that plays without the rest. Returns how many."""
    _carry_out(Survey, experiment := Experiment(bench))
    return experiment.shots


def _carry_out(work: Callable[[Experiment], T], experiment: Experiment) -> T:
    try:
        result = work(experiment)
    except diagnosis.CalibrationError:
        # One shot that a generator missed looks like a dead channel. Blame only what repeats.
        result = work(experiment)
    experiment.bench.control.emit(Progress("Calibrating", experiment.shots, experiment.shots))
    return result


def _calibrate(experiment: Experiment) -> Calibration:
    bench, survey = experiment.bench, Survey(experiment)
    survey.refine()
    fits, deviations = survey.fits(), survey.uncertainties()
    # Noise cannot be measured before the arms are nulled; it is what changes from cell to cell.
    for each in fits:
        rough = float(np.std(np.diff(each.measured - each.model, 2))) / 1.5
        diagnosis.check_fit(bench.settings, f"the shot “{each.label}”", each.residual, rough)

    player = Player(bench, survey.transfer())
    if bench.settings.bias:
        scatter = math.hypot(survey.wander(), math.sqrt(2) * deviations["phase"])
        deviations |= measure_bias(player, experiment, scatter)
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
