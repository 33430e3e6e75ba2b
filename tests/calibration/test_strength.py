import pytest

from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.settings import Nominal
from labfit_calibration.identify import calibrate
from labfit_sim.serve import Server


def test_doubled_volts_into_a_high_impedance_stop_calibration_at_the_first_shot():
    with Server("sim:bench:7", Nominal(), load=1e6) as server:
        wrong = server.rig.changed({f"channels.{c}.load": "50 ohm" for c in server.rig.channels})
        with (
            pytest.raises(RigError, match=r"J acts .* times as strongly.* load"),
            connect(wrong, Nominal(), Control()) as bench,
        ):
            calibrate(bench)
        assert not server.outputs_on()


def test_an_arm_that_acts_too_strongly_is_not_driven_over_its_range():
    with Server("sim:bench:7", Nominal()) as server:
        stated = 3 * server.rig.channels["M2"].volts_per_weight
        wrong = server.rig.changed({"channels.M2.volts_per_weight": f"{stated} V"})
        with (
            pytest.raises(RigError, match=r"M2 acts .* times as strongly"),
            connect(wrong, Nominal(), Control()) as bench,
        ):
            calibrate(bench)
