"""The rig as training sees it: a loop that obeys its twin, and is held there through drift."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from labfit.events import Notice
from labfit.model.loop import LoopModel
from labfit.model.signals import Array, Signals
from labfit.rig.bench import Bench
from labfit.rig.errors import RigError
from labfit.rig.events import Layout, Purpose, Shot
from labfit.shots.alignment import frames_x
from labfit.shots.player import ROUGH_MARGIN, Player
from labfit.shots.transfer import Transfer
from labfit_calibration.bias import recentre
from labfit_calibration.calibration import Calibration
from labfit_calibration.identify import prove_channels
from labfit_calibration.store import renew

# A shot is repeated if, since the one before, the phase or the power has moved more than this.
PHASE_JUMP, POWER_JUMP = 0.15, 0.05
MISFIT = 1.6  # times the calibration's own, twice in a row, calls for a new one
ATTEMPTS = 6


class TrackedRig:
    """A `Medium`. Without a calibration it plays from the rig file's nominal values.

    With one and `tracking`, phase and power follow every shot's probes, and a rig that no
    longer fits is calibrated again. Shots that this spends count as "calibration".
    """

    def __init__(
        self, bench: Bench, calibration: Calibration | None, tracking: bool = True
    ) -> None:
        self.bench, self.tracking = bench, tracking
        self.purpose: Purpose = "training"
        self.shots: Counter[str] = Counter()
        self.calibration = calibration
        if calibration:
            self._use(calibration)
        else:
            self.shots += Counter(calibration=prove_channels(bench))
            self._player = Player(bench, Transfer.nominal(bench), follow=False, margin=ROUGH_MARGIN)

    def _use(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self._player = Player(self.bench, calibration.transfer, follow=self.tracking)
        self._misfit = math.hypot(MISFIT * calibration.probe_residual, 0.01)

    @property
    def model(self) -> LoopModel:
        return self._player.transfer.model(self.bench)

    def volts(self, signals: Signals) -> tuple[dict[str, Array], Layout]:
        """Each channel's volts at the modulator over a whole shot. Nothing is fired."""
        layout = self._player.layout(signals)
        records = self._player.transfer.waveforms(self.bench, signals, layout, self.bench.bias)
        return {name: np.tile(r.volts, r.repeats) for name, r in records.items()}, layout

    def measure(self, signals: Signals) -> Array:
        parts, done, first = [], 0, self.calibration
        while done < signals.batch:
            rest = replace(signals, J=signals.J[..., done:])
            part = replace(rest, J=rest.J[..., : self._player.room(rest)])
            shot = self._shoot(part, first)
            self.shots[self.purpose] += 1
            self.bench.control.emit(shot)
            parts.append(frames_x(shot))
            done += part.batch
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _shoot(self, signals: Signals, first: Calibration | None) -> Shot:
        """Fire until the probes show a rig that is as its twin."""
        if not (self.calibration and self.tracking):
            return self._player.play(signals, self.purpose)
        misfits, repeated = 0, False
        for _ in range(ATTEMPTS):
            recentre(self._player)
            power = self._player.transfer.power
            late = repeated or self.calibration is not first
            shot = self._player.play(self._playable(signals) if late else signals, self.purpose)
            reading, change = shot.reading, self._player.transfer.power / power - 1
            if abs(reading.error) <= PHASE_JUMP and abs(change) <= POWER_JUMP:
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
        least, most = self._player.transfer.reaches(self.bench).T[..., None]
        if np.all((least <= signals.M) & (most >= signals.M)):
            return signals
        text = "The arms have lost range, so this shot's largest weights play at the new limit."
        self.bench.control.emit(Notice(text, warning=True))
        M = signals.M.clip(0.999 * least, 0.999 * most)
        return replace(signals, M=M.astype(signals.M.dtype))
