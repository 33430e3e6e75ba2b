import math
from dataclasses import replace

import numpy as np
import pytest

from labfit.rig.errors import RigError
from labfit.rig.events import Shot
from labfit_calibration.events import Calibrated


@pytest.mark.parametrize("without", [(), ("bias",)])
def test_the_phase_is_held_through_many_periods(lab, without):
    unit = lab("sim:bench:1", without=without)
    rig, start = unit.calibrated(), unit.sim.phase_drift
    signals = unit.signals(rig, batch=1)
    for _ in range(200):
        unit.sim.phase_drift += 0.06
        rig.measure(signals)
    assert unit.misfit(rig) < 0.01
    readings = [shot.reading for shot in unit.of(Shot)]
    assert max(abs(reading.error) for reading in readings) < 0.15
    drift = readings[-1].phase - rig.calibration.transfer.phase
    assert drift == pytest.approx(unit.sim.phase_drift - start, abs=0.05)
    assert ("stepped back a period" in unit.log) == (not without)
    assert without or abs(math.remainder(unit.sim.phase, math.tau)) < 0.6


def test_without_tracking_drift_shows(lab):
    unit = lab("sim:bench:1")
    rig = unit.calibrated(tracking=False)
    unit.sim.phase_drift += 0.4
    assert min(unit.misfit(rig), unit.misfit(rig)) > 0.2


@pytest.mark.parametrize(("phase", "power"), [(2.5, 1), (0, 0.7)])
def test_a_shot_after_a_jump_is_repeated_and_not_used(lab, phase, power):
    unit = lab("sim:bench:2")
    rig = unit.calibrated()
    before = np.array(rig.model.max_weights)
    unit.sim.phase_drift += phase
    unit.sim.power_drift *= power
    assert unit.misfit(rig) < 0.013
    assert rig.shots == {"training": 1, "calibration": rig.calibration.shots + 1}
    np.testing.assert_allclose(rig.model.max_weights, power * before, rtol=0.01)


def test_a_rig_that_changes_is_recalibrated_and_the_shot_in_flight_finishes(lab):
    unit = lab("sim:bench:3")
    rig, truth = unit.calibrated(), unit.sim.truth
    first = rig.calibration.shots
    signals = unit.signals(rig)
    signals = replace(signals, M=signals.M * np.array(rig.model.max_weights)[:, None])
    delays = (truth.delays[0] + 80e-9, *truth.delays[1:])
    unit.change(delays=delays, gains=(truth.gains[0], 0.7 * truth.gains[1], truth.gains[2]))

    assert rig.measure(signals).shape == (4, 3, 400)

    (event,) = unit.of(Calibrated)
    assert event.calibration is rig.calibration and len(unit.of(Shot)) == 1
    assert "recalibrating" in unit.log and "new limit" in unit.log
    assert rig.shots["calibration"] == first + 2 + rig.calibration.shots
    assert rig.model.delays == pytest.approx(delays, abs=2e-9)
    assert unit.misfit(rig) < 0.01


def test_a_phase_that_cannot_be_followed_is_an_error(lab):
    unit = lab("sim:bench:3")
    rig = unit.calibrated()

    def jump(drives):
        unit.sim.phase_drift += 1
        return drives

    unit.rewire(jump)
    with pytest.raises(RigError, match="keeps jumping"):
        rig.measure(unit.signals(rig))
