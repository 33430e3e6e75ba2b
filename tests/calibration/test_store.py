import io
from dataclasses import replace

import h5py
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from labfit.cli.calibrate import calibrate
from labfit.errors import LabFitError
from labfit.events import Control
from labfit.rig.settings import Nominal
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated
from labfit_calibration.plots import arm_plot, history_plots, shot_plots
from labfit_calibration.store import calibrate_to_file, history, obtain
from labfit_calibration.tracking import TrackedRig


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "calibration.h5"
    return path, calibrate_to_file("sim:bench:1", Nominal(), path, Control())


def test_a_file_gives_back_the_values_and_the_raw_shots(saved):
    path, made = saved
    loaded = Calibration.load(path)
    assert replace(loaded, fits=()) == replace(made, fits=()) and loaded.table() == made.table()
    for before, after in zip(made.fits, loaded.fits, strict=True):
        np.testing.assert_array_equal(after.trace.volts(), before.trace.volts())
        np.testing.assert_array_equal(after.volts["M2"], before.volts["M2"])
        assert after.residual == pytest.approx(before.residual, rel=1e-3)
    loaded.save(image := io.BytesIO())
    assert Calibration.load(image).transfer == made.transfer
    assert path.stat().st_size < 1_000_000


def test_a_file_is_never_overwritten_and_a_failure_leaves_none(saved, tmp_path):
    (path, made), events = saved, []
    before = path.read_bytes()
    with pytest.raises(LabFitError, match="never overwrites"):
        made.save(path)
    with pytest.raises(LabFitError, match="never overwrites"):
        calibrate_to_file("sim:bench", Nominal(), path, Control([events.append]))
    assert path.read_bytes() == before and not events
    with pytest.raises(LabFitError, match="No light"):
        calibrate_to_file("sim:bench:0:laser-off", Nominal(), tmp_path / "new.h5", Control())
    assert not (tmp_path / "new.h5").exists()


def test_a_newer_damaged_or_missing_file_is_refused(saved):
    path, _ = saved
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 3
    with pytest.raises(LabFitError, match="newer LabFit"):
        Calibration.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(LabFitError, match="not a calibration"):
        Calibration.load(path)
    with pytest.raises(LabFitError, match="does not exist"):
        Calibration.load(path.with_name("other.h5"))


def test_a_named_file_must_be_of_this_rig(lab, saved):
    path, made = saved
    assert obtain(lab("sim:bench:1").bench, path).transfer.arms == made.transfer.arms
    with pytest.raises(LabFitError, match="no longer predicts"):
        obtain(lab("sim:bench:2").bench, path)
    with pytest.raises(LabFitError, match="other channels"):
        obtain(lab("sim:bench:1", delays=(5e-6,)).bench, path)


@pytest.mark.parametrize("name", ["sim:bench:5", "sim:harsh:5"])
def test_a_rig_files_calibration_is_reused_while_it_agrees(lab, tmp_path, name):
    unit = lab(name, path=tmp_path / "rig.toml")
    first = obtain(unit.bench)
    unit.sim.phase_drift += 2
    unit.sim.power_drift *= 0.9
    second = obtain(unit.bench)
    assert (second.created, second.shots) == (first.created, 2)
    assert unit.misfit(rig := TrackedRig(unit.bench, second)) < 0.04
    assert rig.shots["calibration"] == 2

    unit.change(v_pi=1.1 * unit.sim.truth.v_pi)
    fired = unit.sim.shots
    third = obtain(unit.bench)
    assert third.transfer.v_pi == pytest.approx(unit.sim.truth.v_pi, rel=0.002)
    assert third.shots == unit.sim.shots - fired and len(unit.of(Calibrated)) == 3
    history(unit.bench.path)[0].with_name(".draft-0.h5").touch()  # as a killed writer leaves it
    stored = [Calibration.load(path) for path in history(unit.bench.path)]
    (v_pi,) = history_plots(stored)[0].lines
    assert list(v_pi.y) == [first.transfer.v_pi, third.transfer.v_pi] and v_pi.x[1] > 0


def test_a_simulated_rig_calibrates_afresh_and_repeats_exactly(lab):
    first, second = (obtain(lab("sim:harsh:1").bench) for _ in range(2))
    assert first.transfer == second.transfer and first.shots == second.shots > 10


def test_plots_show_each_fit_over_its_data(saved):
    _, made = saved
    fit, residual = shot_plots(made)[0]
    measured, model = fit.lines
    np.testing.assert_array_equal(measured.y - model.y, residual.lines[0].y)
    assert [curve.label for curve in arm_plot(made).lines] == ["M1", "M2", "M3"]


def test_the_command_prints_the_table_and_writes_the_file(tmp_path):
    app, out = typer.Typer(), tmp_path / "new.h5"
    app.command()(calibrate)
    text = CliRunner().invoke(app, ["--rig", "sim:bench:1", "--out", str(out)]).stdout
    assert "(simulated)" in text
    for row in Calibration.load(out).table():
        assert row.name in text and " ± ".join(row.texts()) in text
