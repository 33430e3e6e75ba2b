"""Every training shot is also identification data, of exactly the signals that matter."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from labfit.model.kernels.simd import WIDTH
from labfit.model.parameters import changed
from labfit.model.signals import Signals
from labfit.rig.events import Shot
from labfit.rig.frames import frame_samples
from labfit.shots.locating import Response
from labfit.shots.player import Player
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Transfer
from labfit_calibration.experiment import Take
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.fitting.search import grow
from labfit_calibration.twin.moves import Moves
from labfit_calibration.twin.takes import Estimate, Takes

RESPONSE_TIMES = 800  # that are fitted of each shot
GAIN = 0.05  # by which a new block, or the whole refit, must cut the misfit
# What volts do stays as it is, so that a network that was tuned in the loop still plays the same.
PREDISTORTION = r"transfer\.(b_v_pi|b_skew|arms)"


class RecentShots:
    """A stretch of the examples' frames from each of the last few shots."""

    def __init__(self) -> None:
        self._kept: deque[tuple[Take, Response]] = deque(maxlen=WIDTH)
        self._unknown = 0

    def add(self, player: Player, wanted: Signals, shot: Shot) -> None:
        """Straight after the player has played it. A null's part in it is left out."""
        rig, transfer, trace, clock = (
            player.bench.settings,
            player.transfer,
            shot.trace,
            shot.signals.clock,
        )
        frame, layout = frame_samples(clock, shot.layout), shot.layout
        if not self._kept:
            self._unknown = math.ceil(
                (1.1 * max(rig.loop.delays, default=0) + transfer.loop.settling) / clock.cell
            )
        length = self._unknown + math.ceil(RESPONSE_TIMES * rig.loop.response_time / clock.cell)
        first, last = (
            layout.probes * frame + layout.guard - self._unknown,
            (layout.probes + shot.signals.batch) * frame - length,
        )
        if last < max(first, 0):
            return
        first = int(np.random.default_rng(layout.code).integers(max(first, 0), last + 1))
        played = player.played_through.waveforms(player.ports, wanted, layout, player.bench.bias)
        places = first + np.arange(length)
        swings = {
            name: record.volts.take(places, mode="wrap").astype(float) - rig.channels[name].rest
            for name, record in played.items()
        }
        begin = max(
            int((shot.reading.latency + (first - 8) * clock.cell - trace.start) / trace.step), 0
        )
        codes = trace.codes[
            begin : begin + math.ceil((length + 16) * clock.cell / trace.step)
        ].copy()
        piece = replace(
            trace, codes=codes, start=trace.start + begin * trace.step - first * clock.cell
        )
        seen = Response(
            shot.reading.latency, transfer.power, 0, transfer.phase_at(player.bench.bias), 1
        )
        self._kept.append((Take("Training", swings, piece), seen))

    def refit(self, player: Player) -> tuple[Transfer, float, float] | None:
        """A transfer that fits them clearly better, with the rms misfit in x before and after."""
        if len(self._kept) < 2:
            return None
        rig, old = player.bench.settings, player.transfer
        rests = [rig.channels[name].rest for name in rig.arms]
        takes = Takes(
            [take for take, _ in self._kept], 1 / rig.loop.sample_rate, rests, self._unknown
        )
        start = Estimate(old)
        for _, seen in self._kept:
            start = start.joined(seen, seen.gain)

        def fit(start: Estimate, steps: int) -> Fit[Estimate]:
            player.bench.control.check()
            return takes.fit(start, steps, PREDISTORTION)

        before = fit(start, 0).judged
        moves = Moves(takes, rig.loop.response_time)
        best = grow(fit(start, 12), moves.usual(), fit, 1.1 * old.loop.noise * old.gain, GAIN)
        if best.judged > (1 - GAIN) * before:
            return None
        shift = float(
            np.mean([wrapped(b - a) for a, b in zip(start.phases, best.model.phases, strict=True)])
        )
        power = float(np.mean(np.divide(best.model.powers, start.powers)))
        new = changed(best.model.transfer, {"phase": old.phase + shift, "power": old.power * power})
        return new, before / old.gain, best.judged / old.gain
