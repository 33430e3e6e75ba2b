from dataclasses import replace

import pytest

from labfit.rig.errors import RigError
from labfit_calibration.calibrating import calibrate
from labfit_calibration.store import obtain
from labfit_calibration.tracking import TrackedRig

TIGHT = {"J": 2.5, "b": 1.5, "M1": 1.5}


def double(unit, name):
    """As a high impedance does where 50 ohm is stated."""
    unit.rewire(lambda drives: drives | {name: replace(drives[name], volts=2 * drives[name].volts)})


@pytest.mark.parametrize("way", ["calibrating", "reusing", "uncalibrated"])
@pytest.mark.parametrize("name", TIGHT)
def test_a_load_that_was_wrongly_confirmed_is_named(lab, tmp_path, name, way):
    limits = {
        f"channels.{name}.min": f"-{TIGHT[name]} V",
        f"channels.{name}.max": f"{TIGHT[name]} V",
    }
    unit = lab("sim:bench:0", limits, path=tmp_path / "rig.toml")  # its M1 is 19% weak
    if way == "reusing":
        obtain(unit.bench)
    double(unit, name)
    with pytest.raises(RigError, match=rf"^{name} acts .* times as strongly.* load"):
        TrackedRig(unit.bench, None) if way == "uncalibrated" else obtain(unit.bench)


def test_a_doubled_arm_whose_curve_hides_it_gives_no_calibration(lab):
    unit = lab("sim:bench:0")
    unit.change(gains=(0.7, 1, 1))
    double(unit, "M1")
    with pytest.raises(RigError, match=r"set channels.M1.volts_per_weight to (590|600) mV"):
        calibrate(unit.bench)


def test_a_J_that_rests_half_way_up_its_range_calibrates(lab):
    unit = lab("sim:bench:1", {"channels.J.min": 0, "channels.J.rest": "2.5 V"})
    calibration = calibrate(unit.bench)
    assert calibration.fits[0].volts["J"].min() >= 0 and calibration.residual < 0.008


def test_the_shots_that_survey_an_uncalibrated_rig_are_counted(lab, tmp_path):
    unit = lab("sim:harsh:1", path=tmp_path / "rig.toml")
    assert TrackedRig(unit.bench, None).shots == {"calibration": 5} and unit.sim.shots == 5
