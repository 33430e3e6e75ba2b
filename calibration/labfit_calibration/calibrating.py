"""Calibrating a rig from its instruments alone: a survey, a choice of blocks, and fresh shots."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import numpy as np

from labfit.events import Notice, Progress
from labfit.model.kernels.threads import one_pool
from labfit.model.parameters import changed
from labfit.rig.bench import Bench
from labfit.shots.player import Player
from labfit.shots.sampling import wrapped
from labfit_calibration.bias import hold_at_quadrature, measure_bias
from labfit_calibration.calibration import Calibration, Fitted
from labfit_calibration.diagnosis import CalibrationError
from labfit_calibration.experiment import Experiment
from labfit_calibration.fitting.least_squares import white_noise
from labfit_calibration.survey import Survey
from labfit_calibration.validation import validate

T = TypeVar("T")

VALIDATION_SHOTS = 3
GRID_ERROR = 0.01  # cells by which the grid may bias a delay or a latency
LEAST_DROOP = 0.03  # over a take: a high-pass that does less goes unseen


def calibrate(bench: Bench, whole: bool = True) -> Calibration:
    """Measure the rig, within its limits. Raises RigError, with the cause, if that fails.

    Unless it is `whole`, the slow bias source is left alone where the drive can do its work.
    """
    calibration = _carry_out(partial(_calibrate, whole=whole), Experiment(bench))
    bench.control.emit(Notice(" ".join(calibration.sentences())))
    if not calibration.is_close:
        bench.control.emit(Notice(calibration.verdict(), warning=True))
    return calibration


def survey(bench: Bench) -> Survey:
    """Calibration's first shots alone, with every refusal that they can give."""
    return _carry_out(Survey, Experiment(bench))


def _carry_out(work: Callable[[Experiment], T], experiment: Experiment) -> T:
    with one_pool():
        try:
            result = work(experiment)
        except CalibrationError:
            # One shot that a generator missed looks like a dead channel. Blame only what repeats.
            result = work(experiment)
    experiment.bench.control.emit(Progress("Calibrating", experiment.shots, experiment.shots))
    return result


def _calibrate(experiment: Experiment, whole: bool) -> Calibration:
    bench, found = experiment.bench, Survey(experiment)
    found.refine()
    player, errors = Player(bench, found.transfer, margin=0), _uncertainties(found)
    if bench.settings.bias and (whole or not player.transfer.wraps(player.ports)):
        steps = [wrapped(step) for step in np.diff(found.best.model.phases)]
        scatter = math.hypot(math.sqrt(np.mean(np.square(steps))), math.sqrt(2) * errors["phase"])
        errors |= measure_bias(player, experiment, scatter)
    hold_at_quadrature(player)
    silence = found.silence / (player.transfer.gain * player.transfer.power)
    floor, noise = float(silence.std()), white_noise(silence, experiment.hold)
    errors["loop.noise"] = noise * math.sqrt(experiment.hold / (2 * silence.size))
    checks = []
    for _ in range(VALIDATION_SHOTS):
        checks.append(validate(player))
        experiment.count()
    transfer = changed(
        player.transfer, {"loop.noise": noise, "phase": wrapped(player.transfer.phase)}
    )
    if not transfer.room(player.ports) and not transfer.bias_v_pi:  # nothing can hold it
        transfer = replace(transfer, held=transfer.phase)
    return Calibration(
        transfer=transfer,
        twin=transfer.model(player.ports, bench.bias),
        uncertainties=errors,
        fits=(*_fits(found), *(check for check, _ in checks)),
        rig=bench.name,
        simulated=bench.simulated,
        created=datetime.now(UTC).isoformat(),
        sample_rate=bench.settings.loop.sample_rate,
        shots=experiment.shots,
        residual=math.sqrt(np.mean([check.residual**2 for check, _ in checks])),
        probe_residual=max(misfit for _, misfit in checks),
        floor=floor,
        feedback=bench.settings.loop.feedback,
        laser=bench.laser or 0.0,
    )


def _uncertainties(found: Survey) -> dict[str, float]:
    experiment, deviations = found.experiment, found.best.deviations
    errors = {
        k.removeprefix("transfer."): v for k, v in deviations.items() if k.startswith("transfer.")
    }
    for name in (name for name in errors if "delay" in name or "skew" in name):
        errors[name] = math.hypot(errors[name], GRID_ERROR * experiment.cell)
    unseen = LEAST_DROOP / (math.tau * experiment.samples * experiment.cell)
    # The phase and the offset come from a later shot's probes, which are shorter than a take.
    shorter = math.sqrt(experiment.samples / experiment.opening)
    return (
        {"loop.detector.high_pass": unseen}
        | errors
        | {
            "phase": shorter * deviations["phases.0"],
            "offset": shorter * math.sqrt(len(found.takes.takes)) * deviations["transfer.offset"],
            "latency": float(np.std(found.best.model.latencies)),  # the jitter from shot to shot
        }
    )


def _fits(found: Survey) -> list[Fitted]:
    takes, estimate = found.takes, found.best.model
    measured, model = (
        x[takes.unknown :].T for x in (takes.measured(estimate), takes.model(estimate))
    )
    return [
        Fitted(take.label, found.experiment.volts(take.swings), take.trace, *pair)
        for take, *pair in zip(takes.takes, measured, model, strict=True)
    ]
