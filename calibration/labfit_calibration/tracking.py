"""The rig as training sees it: a loop that obeys its twin, and is held there through drift."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from labfit.events import Notice
from labfit.model.kernels.simd import WIDTH
from labfit.model.loop import LoopModel
from labfit.model.signals import Array, Signals
from labfit.rig.bench import Bench
from labfit.rig.errors import RigError
from labfit.rig.events import Purpose, Shot
from labfit.shots.alignment import frames_x
from labfit.shots.player import ROUGH_MARGIN, Player
from labfit.shots.transfer import Transfer
from labfit_calibration.bias import recentre
from labfit_calibration.calibrating import survey
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated
from labfit_calibration.laser import gains_within_reach, set_gain
from labfit_calibration.store import renew
from labfit_calibration.twin.nulling import no_offsets, nulled, remaining_offsets
from labfit_calibration.twin.refitting import RecentShots

# A shot is repeated if, since the one before, the phase or the power has moved more than this.
PHASE_JUMP, POWER_JUMP = 0.15, 0.05
MISFIT = 1.6  # times the calibration's own, twice in a row, calls for a new one
ATTEMPTS = 6
NULL_SHOTS = 2
GAIN_DRIFT = 0.015  # that the laser's current then makes up for


class TrackedRig:
    """A `Medium`. Without a calibration it plays from the rig file's nominal values.

    With one and `tracking`, phase and power follow every shot's probes, and a rig that no
    longer fits is calibrated again. Shots that this spends count as "calibration".
    """

    def __init__(
        self,
        bench: Bench,
        calibration: Calibration | None,
        tracking: bool = True,
        refit: bool = True,
    ) -> None:
        self.bench, self.tracking, self.refits = bench, tracking, refit
        self.shots: Counter[str] = Counter(calibration=calibration.shots if calibration else 0)
        self.calibration, self._gain = calibration, 0.0
        self.offsets: Array | None = None  # taken off b, to null what the twin lacks
        if calibration:
            self._use(calibration)
        else:
            self.shots["calibration"] += survey(bench).experiment.shots  # it may be miswired
            self._player = Player(
                bench, Transfer.nominal(bench.settings), follow=False, margin=ROUGH_MARGIN
            )

    def _use(self, calibration: Calibration) -> None:
        self.calibration, self._recent = calibration, RecentShots()
        self.offsets = None
        self._player = Player(self.bench, calibration.transfer, follow=self.tracking)
        # What an imperfect twin misses depends on the signals, so their first shot sets the bar.
        bar = math.hypot(MISFIT * calibration.probe_residual, 0.01)
        self._misfit = bar if calibration.is_close else math.inf

    @property
    def model(self) -> LoopModel:
        return self._player.model

    @property
    def holds_phase(self) -> bool:
        transfer = self._player.transfer
        return bool(transfer.bias_v_pi or transfer.room(self._player.ports))

    @property
    def gains(self) -> tuple[float, float]:
        """The least and the greatest gain that the fibres can be given."""
        return gains_within_reach(self._player)

    def hold_gain(self, gain: float) -> bool:
        """From now on, with the laser's current. Returns whether that has had to change."""
        self._gain, shots = gain, 0
        if gain and self.model.fibres and abs(self.model.fibre_gain / gain - 1) > GAIN_DRIFT:
            follow, self._player.follow = self._player.follow, True
            self.shots["calibration"] += (shots := set_gain(self._player, gain))
            self._player.follow = follow
        return bool(shots)

    def refit(self) -> bool:
        """Fit the twin to the last training shots. Returns whether that made it better."""
        if not (self.refits and self.calibration and (found := self._recent.refit(self._player))):
            return False
        self._player.transfer, before, after = found
        text = (
            f"The twin is refitted on the training shots, which it missed by {before:.4f} rms "
            f"and now misses by {after:.4f}."
        )
        self.bench.control.emit(Notice(text))
        self.calibration = replace(self.calibration, transfer=self._player.transfer, shots=0)
        self.bench.control.emit(Calibrated(self.calibration))
        self.offsets = None
        self._misfit = math.inf
        return True

    def measure(self, signals: Signals, training: bool = True) -> Array:
        purpose: Purpose = "training" if training else "evaluation"
        parts, done, first = [], 0, self.calibration
        while done < signals.batch:
            rest = replace(signals, J=signals.J[..., done:])
            part = replace(rest, J=rest.J[..., : self._player.room(rest)])
            if self.refits and self.calibration and not self.calibration.is_close:
                shot = self._shoot_nulled(part, first, purpose)
            else:
                shot = self._shoot(part, first, purpose)
            self.shots[purpose] += 1
            self.bench.control.emit(shot)
            parts.append(frames_x(shot))
            done += part.batch
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _shoot_nulled(self, signals: Signals, first: Calibration | None, purpose: Purpose) -> Shot:
        """For an imperfect twin. The null is found once: training makes up for what it leaves."""
        if self.offsets is None and (offsets := no_offsets(signals)) is not None:
            few = replace(signals, J=signals.J[..., :WIDTH])
            for _ in range(NULL_SHOTS):
                shot = self._shoot(nulled(few, offsets, self.model), first, "calibration")
                self.shots["calibration"] += 1
                offsets += remaining_offsets(self.model, few, shot, offsets)
            self.offsets = offsets
        played = signals if self.offsets is None else nulled(signals, self.offsets, self.model)
        shot = self._shoot(played, first, purpose)
        if purpose == "training":
            self._recent.add(self._player, signals, shot)
        return shot

    def _shoot(self, signals: Signals, first: Calibration | None, purpose: Purpose) -> Shot:
        """Fire until the probes show a rig that is as its twin."""
        if not (self.calibration and self.tracking):
            return self._player.play(signals, purpose)
        misfits, repeated = 0, False
        for _ in range(ATTEMPTS):
            recentre(self._player)
            self.hold_gain(self._gain)
            power = self._player.transfer.power
            late = repeated or self.calibration is not first
            shot = self._player.play(self._playable(signals) if late else signals, purpose)
            reading, change = shot.reading, self._player.transfer.power / power - 1
            if abs(reading.error) <= PHASE_JUMP and abs(change) <= POWER_JUMP:
                if self._misfit == math.inf:
                    self._misfit = math.hypot(MISFIT * reading.residual, 0.01)
                if misfits == 2:  # it is these signals, not the rig, that the twin fits less well
                    self._misfit = max(self._misfit, 1.3 * reading.residual)
                if reading.residual <= self._misfit:
                    return shot
                if (misfits := misfits + 1) == 2:
                    self._recalibrate(reading.residual)
            self.shots["calibration"] += 1
            repeated = True
        raise RigError(
            f"The modulator's phase or the power keeps jumping between shots, last by "
            f"{reading.error:.2f} rad and {change:.0%}. Let the laser and the modulator settle."
        )

    def _recalibrate(self, residual: float) -> None:
        text = f"The twin misses x by {residual:.3f} rms, over {self._misfit:.3f}: recalibrating."
        self.bench.control.emit(Notice(text, warning=True))
        calibration = renew(self.bench)
        self.shots["calibration"] += calibration.shots
        self._use(calibration)

    def _playable(self, signals: Signals) -> Signals:
        """Signals that were accepted must finish, though the arms have since lost range."""
        least, most = self._player.transfer.reaches(self._player.ports).T[..., None]
        if np.all((least <= signals.M) & (most >= signals.M)):
            return signals
        text = "The arms have lost range, so this shot's largest weights play at the new limit."
        self.bench.control.emit(Notice(text, warning=True))
        M = signals.M.clip(0.999 * least, 0.999 * most)
        return replace(signals, M=M.astype(signals.M.dtype))
