"""A rig file's past calibrations, and choosing the one to use."""

import hashlib
import math
import os
from dataclasses import replace
from pathlib import Path

from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.files import HDF5, check_new, new_file
from labfit.folders import folder
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.errors import BadTrace, LimitError
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal
from labfit.shots.player import Player
from labfit.shots.transfer import Transfer
from labfit_calibration.bias import hold_at_quadrature, recentre
from labfit_calibration.calibrating import calibrate
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated
from labfit_calibration.validation import random_signals, validate

CHECK_SHOTS = 2  # one to find the phase, and one to compare with the twin


def history(rig_file: Path) -> list[Path]:
    """The calibrations that were made of a rig file, oldest first."""
    return sorted(_shelf(rig_file).glob("[0-9]*.h5"))  # not a killed writer's draft


def _shelf(rig_file: Path) -> Path:
    key = hashlib.sha256(os.fsencode(os.path.normcase(rig_file.resolve()))).hexdigest()
    return folder(f"calibrations/{key[:16]}")


def renew(bench: Bench, whole: bool = True) -> Calibration:
    """Calibrate afresh, add the result to the rig file's history, and announce it."""
    calibration = calibrate(bench, whole)
    if bench.path:
        name = "".join(filter(str.isdigit, calibration.created.split("+")[0]))
        try:
            calibration.save(_shelf(bench.path) / f"{name}.h5")
        except (LabFitError, OSError) as error:  # no reason to lose the run that needs it
            bench.control.emit(Notice(f"The calibration is not kept for reuse. {error}", True))
    bench.control.emit(Calibrated(calibration))
    return calibration


def calibrate_to_file(rig: str, nominal: Nominal, out: Path, control: Control) -> Calibration:
    """Open a rig, calibrate it and turn it off. A bad `out` is refused before anything is on."""
    if RigName(rig).is_model:
        raise LabFitError("The model needs no calibration. Name a rig file, or sim:bench.")
    check_new(out, *HDF5)
    with new_file(out) as draft, draft.open("xb") as file, connect(rig, nominal, control) as bench:
        calibration = renew(bench)
        calibration.save(file)
    return calibration


def obtain(bench: Bench, file: Path | Calibration | None = None) -> Calibration:
    """The calibration to use, whose `shots` are those that this call fired.

    A file that the operator names must agree with the rig. A `Calibration`, or else the rig
    file's last one, is used if it still agrees and redone if not.
    """
    old = Calibration.load(file) if isinstance(file, Path) else file or latest(bench)
    if old is None:
        return renew(bench, whole=False)
    fits = same_wiring(bench, old)
    shots = CHECK_SHOTS * fits
    if fits and (transfer := _checked(bench, old)):
        current = replace(old, transfer=transfer, shots=shots, laser=bench.laser or 0.0)
        bench.control.emit(Notice(f"The calibration of {old.when} still holds."))
        bench.control.emit(Calibrated(current))
        return current
    if isinstance(file, Path):
        cause = "no longer predicts this rig" if fits else "has other channels or another rate"
        raise LabFitError(
            f"The calibration {file}, of {old.rig}, {cause}. Leave it out to calibrate afresh."
        )
    bench.control.emit(Notice("The last calibration no longer agrees with the rig: redoing it."))
    fresh = renew(bench, whole=False)
    return replace(fresh, shots=fresh.shots + shots)


def latest(bench: Bench) -> Calibration | None:
    try:
        return Calibration.load(history(bench.path)[-1]) if bench.path else None
    except (IndexError, LabFitError):  # none yet, or one that cannot be read
        return None


def same_wiring(bench: Bench, calibration: Calibration) -> bool:
    rig = bench.settings
    return (
        len(rig.arms) == len(calibration.transfer.arms)
        and ("b" in rig.channels) == bool(calibration.transfer.b_v_pi)
        and rig.loop.feedback == calibration.feedback
        and math.isclose(rig.loop.sample_rate, calibration.sample_rate)
    )


def _checked(bench: Bench, old: Calibration) -> Transfer | None:
    """The transfer at today's phase and power, if it predicts a fresh shot as it did then."""
    player = Player(bench, old.transfer, margin=0)  # a dead arm is for calibration to name

    def find_phase() -> bool:
        try:
            player.attempt(random_signals(player, 0), "calibration")
        except (BadTrace, LimitError):  # the latter if it was made for wider limits
            return False
        return True

    allowed = math.hypot(1.3 * old.residual, 0.003)
    if not bench.retry(find_phase):
        return None
    if not recentre(player) and player.model.phase != old.transfer.held:
        hold_at_quadrature(player)  # it has drifted further than the drive can make up for
    return player.transfer if validate(player)[0].residual < allowed else None
