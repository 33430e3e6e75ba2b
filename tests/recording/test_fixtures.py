"""Files that earlier versions wrote. They are never made again: later versions must open them."""

import shutil
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest

import labfit
from labfit.events import Control, Notice
from labfit.model.solver import respond
from labfit.recording.access import VERSION
from labfit.report.export import recorded_shot
from labfit.rig.settings import RigSettings
from labfit.shots.alignment import frames_x
from labfit.shots.probes import Probes
from labfit.training.trained import Trained
from labfit_calibration.calibration import Calibration
from labfit_sim.serve import Server

FOLDER = Path(__file__).parents[1] / "fixtures" / "version-1"


def test_the_recipe_and_the_rig_file():
    recipe, rig = labfit.Recipe.find(FOLDER / "recipe.toml"), RigSettings.read(FOLDER / "rig.toml")
    assert recipe.network.delays == rig.loop.delays == pytest.approx((0.5e-6, 1e-6))
    assert set(rig.channels) == {"J", "b", "M1", "M2"}


def test_the_calibration():
    calibration = Calibration.load(FOLDER / "calibration.h5")
    assert calibration.twin.delays[0] == pytest.approx(0.5e-6, abs=0.11e-6)
    assert calibration.fits[0].residual < 0.02
    assert calibration.table() == [
        pytest.approx(row, abs=0.05) for row in Trained(FOLDER / "run.h5").calibration().table()
    ]


def test_the_run_opens_whole():
    run = labfit.Run(FOLDER / "run.h5")
    outputs, targets = run.test_outputs()
    assert run.result["test_accuracy"] == np.mean(outputs.argmax(-1) == targets.argmax(-1))
    assert run.curve("training")["step"][-1] == run.checkpoint()[1]["step"] == 604
    assert (run.status, len(run.readings()["phase"])) == ("finished", 7)
    assert [note.text for note in run.notes()] == ["Vπ was checked before this run."]
    shot, model = recorded_shot(run, 0)
    assert np.std(frames_x(shot) - respond(model, shot.signals)) < 0.02


def test_the_run_still_works(tmp_path):
    run = shutil.copy(FOLDER / "run.h5", tmp_path)
    recorded = labfit.Run(run).result["test_accuracy"]
    assert labfit.evaluate(run, "model").score == pytest.approx(recorded, abs=0.06)
    labfit.Run(run).add_note("And it can be added to.")
    assert labfit.write_report(run, tmp_path / "report.pdf", baselines=False) >= 3
    # The probe frames are rebuilt from their code, so they must still match what was measured.
    shot = labfit.export(run, tmp_path / "shot.npz")
    layout = labfit.Run(run).shot().layout
    probe = slice(layout.start, layout.start + layout.stretch)
    slope = np.diff(shot["x"])[probe] * shot["response_time"] / shot["t"][1]
    assert np.corrcoef(slope + shot["x"][probe], np.sin(shot["J"][probe]))[0, 1] > 0.9


def test_a_stopped_run_resumes_and_keeps_all_that_it_held(tmp_path):
    """The release stopped it in the loop on sim:harsh:7. Its own resume scored 15 of 18."""
    path = shutil.copy(FOLDER.with_name("version-1-stopped") / "run.h5", tmp_path)
    run, events = labfit.Run(path), []
    shot, readings, log = run.shot(0), run.readings(), run.log()
    result = labfit.resume(path, control=Control([events.append]))
    assert any(isinstance(event, Notice) and "still holds" in event.text for event in events)
    assert (run.status, result.score) == ("finished", pytest.approx(15 / 18, abs=0.12))
    np.testing.assert_equal(asdict(run.shot(0)), asdict(shot))
    assert run.log()[: len(log)] == log
    for name, values in readings.items():
        np.testing.assert_equal(run.readings()[name][: len(values)], values)
    assert labfit.evaluate(path).score == pytest.approx(result.score, abs=0.12)
    with h5py.File(path) as file:  # so that the release refuses what it could not add to
        assert file.attrs["format_version"] == VERSION


def test_the_rig_file_and_the_calibration_still_drive_their_bench(quick_supply):
    old = RigSettings.read(FOLDER / "rig.toml")
    with Server("sim:bench", old.loop) as server:
        # The emulated generators have two outputs each, and their addresses are new every time.
        values, served = old.as_written(), server.rig.as_written()
        values["generators"] = served["generators"]
        for table in "scope", "bias", "laser":
            values[table]["address"] = served[table]["address"]
        for name, channel in values["channels"].items():
            channel |= {key: served["channels"][name][key] for key in ("generator", "output")}
        rig, calibration = RigSettings.parse(values), FOLDER / "calibration.h5"
        result = labfit.evaluate(FOLDER / "run.h5", rig, calibration=calibration)
    recorded = labfit.Run(FOLDER / "run.h5").result["test_accuracy"]
    assert (result.score, result.calibration_shots) == (pytest.approx(recorded, abs=0.06), 2)


def test_version_2_keeps_a_twin_with_blocks(tmp_path):
    """From a bench with a third-order Bessel filter and a driver that saturates."""
    folder = FOLDER.with_name("version-2")
    trained = Trained(path := shutil.copy(folder / "run.h5", tmp_path))
    run, calibration = trained.run, trained.calibration()
    assert labfit.Recipe.find(folder / "recipe.toml").network.delays == pytest.approx((5e-7, 1e-6))
    assert RigSettings.read(folder / "rig.toml").arms == ["M1", "M2"]
    assert calibration.twin.detector.order == trained.model.detector.order == 3
    assert calibration.twin.curve.limit > 0 and calibration.table()
    assert [note.text for note in run.notes()] == ["Vπ was checked before this run."]
    result = labfit.resume(path)  # it is finished, so this only reads its result
    assert result.baselines == run.result["baselines"]
    assert labfit.evaluate(path, "model").score == pytest.approx(result.score, abs=0.12)
    shot, model = recorded_shot(run, 0)
    assert np.std(frames_x(shot) - respond(model, shot.signals)) < 0.03
    probes = Probes(shot.trace, shot.signals, shot.layout, model)  # rebuilt from their code
    assert probes.read(shot.reading.gain, shot.reading.offset).match > 0.99
