"""An oscilloscope whose crystal is not the generator's."""

from dataclasses import replace

import numpy as np
import pytest

from labfit.events import Control
from labfit.model.solver import respond
from labfit.rig.connect import connect
from labfit.rig.settings import Nominal
from labfit.shots.alignment import frames_x
from labfit.shots.player import Player
from labfit_calibration.calibrating import calibrate
from labfit_calibration.validation import random_signals


def test_the_last_frames_of_a_long_shot_are_read_as_well_as_the_first():
    with connect("sim:harsh:1", Nominal(delays=(6.3e-6,)), Control()) as bench:
        calibration, scope = calibrate(bench), bench.instruments.scope
        true_read = scope.read
        for excess, frames, cycles in (0, 120, 3), (25e-6, 120, 3), (-200e-6, 2, 90):

            def read(read=true_read, excess=excess):
                trace = read()
                codes = np.pad(trace.codes, (0, 100), "edge")  # a slow clock records for longer
                return replace(trace, codes=codes, step=trace.step * (1 + excess))

            scope.read, player = read, Player(bench, calibration.transfer)
            signals = random_signals(player, 1)
            J = np.tile(signals.J[..., :2], (1, cycles // 3, frames // 2))
            signals = replace(signals, clock=replace(signals.clock, cycles=cycles), J=J)
            x = frames_x(player.play(signals, "evaluation"))
            assert player.clocks.excess == pytest.approx(excess, rel=0.04)
            misfit = (x - respond(player.model, signals))[-1, -3:]
            assert misfit.std() < 1.5 * calibration.residual
