"""What surrounds a measurement: its command, its file, its twin and the rig's state."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import labfit
from labfit.cli.main import main
from labfit.errors import LabFitError, Stopped
from labfit.events import Progress
from labfit.measurements.record import Measurement
from labfit.rig.connect import connect
from labfit.rig.settings import Nominal
from labfit_calibration.store import renew

HOST = "sim:host:3"


def test_the_command_prints_what_both_kinds_of_file_hold(tmp_path, capsys):
    for name in "a.h5", "a.csv":
        with pytest.raises(SystemExit) as ended:
            main(["measure", "response", "--rig", HOST, "--out", str(tmp_path / name), "--json"])
        assert ended.value.code == 0
    printed = json.loads(capsys.readouterr().out.splitlines()[-1])
    made, table = Measurement.load(tmp_path / "a.h5"), pd.read_csv(tmp_path / "a.csv")
    assert printed["simulated"] and made.simulated and made.finished and table["simulated"][0]
    for key, heading in ("frequency", "frequency (Hz)"), ("magnitude", "magnitude (V/V)"):
        np.testing.assert_allclose(made[key], printed[key])
        np.testing.assert_allclose(table[heading], printed[key])
    assert sorted(path.name for path in tmp_path.glob("*a.*")) == ["a.csv", "a.h5"]


@pytest.mark.parametrize(
    ("kind", "rig", "changes", "words"),
    [
        ("noise", HOST, {}, "no measurement"),
        ("curve", "model", {}, "no instruments"),
        ("curve", HOST, {"tones": 3}, "tones"),
        ("curve", "sim:lab:1:bias=false", {"against": "bias"}, "no bias source"),
        ("response", HOST, {"lowest": "1 Hz"}, "lowest must be"),
        ("bifurcation", "sim:fixed", {"current": "1 A"}, "max_current"),
        ("bifurcation", "sim:fixed", {"gain": 2}, "set by its laser"),
        ("capacity", "sim:bench", {"arm": 4}, "no arm 4"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_on(kind, rig, changes, words, tmp_path):
    events = []
    with pytest.raises(LabFitError, match=words):
        labfit.measure(
            kind, rig, tmp_path / "a.h5", changes=changes, control=labfit.Control([events.append])
        )
    assert not any(getattr(event, "on", False) for event in events)
    assert not list(tmp_path.glob("*.h5"))


@pytest.mark.parametrize(
    ("kind", "rig", "words"),
    [
        ("curve", "sim:bench:1:laser-off", "does not answer"),
        ("bifurcation", "sim:bench:0:dead-arm", "M1 feeds nothing back"),
        ("response", "sim:fixed:1:ac_coupling=20kHz", "does not keep still"),
    ],
)
def test_a_bench_that_cannot_be_measured_gets_a_cause_and_no_figure(kind, rig, words):
    with pytest.raises(LabFitError, match=words):
        labfit.measure(kind, rig)


def test_a_rig_files_last_calibration_predicts_and_the_set_points_come_back(tmp_path):
    with connect(HOST, Nominal(), labfit.Control()) as bench:
        bench.path = tmp_path / "rig.toml"  # under which its calibrations are kept
        calibration, live = renew(bench), bench.instruments.scope.bench
        labfit.measure("response", bench, tmp_path / "a.h5", changes={"shots": 1})
        dark = labfit.measure("spectrum", bench, changes={"shots": 1})
        assert dark["dark_noise"] > 0 and live.power == pytest.approx(1)
    made = Measurement.load(tmp_path / "a.h5")
    for key in "gain", "bandwidth":
        assert made.twin[key] == pytest.approx(made[key], rel=0.02)
    with pytest.raises(LabFitError, match="other channels"):
        labfit.measure("curve", "sim:bench", calibration=calibration)
    other = labfit.measure("curve", "sim:host:4", calibration=calibration)  # it is no copy
    assert other.twin["v_pi"] == pytest.approx(calibration.transfer.v_pi, rel=0.005)
    assert other.twin["v_pi"] != pytest.approx(other["v_pi"], rel=0.005)


def test_a_stop_in_a_sweep_keeps_its_points_and_the_set_point(tmp_path):
    def stop(event):
        if event == Progress("Sweeping the bias", 6, 15):
            control.stop()

    control, changes = labfit.Control([stop]), {"against": "bias"}
    with connect("sim:host:3:bias=true", Nominal(), labfit.Control()) as bench:
        with pytest.raises(Stopped):
            labfit.measure("curve", bench, tmp_path / "a.h5", changes=changes, control=control)
        assert bench.bias == 8
    made = Measurement.load(tmp_path / "a.h5")
    assert len(made["bias"]) == 6 and not made.finished


def test_drift_survives_a_kill(tmp_path):
    out = tmp_path / "drift.h5"
    command = ["measure", "drift", "--rig", HOST, "--out", out, "--set", "interval=50ms"]
    with subprocess.Popen([sys.executable, "-m", "labfit", *command]) as process:
        try:
            while not (out.exists() and (seen := len(Measurement.load(out)["time"])) > 3):
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.kill()
    made = Measurement.load(out)
    assert len(made["phase"]) >= seen and len(made["phase_allan"]) and not made.finished
