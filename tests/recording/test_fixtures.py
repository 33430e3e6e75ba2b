"""Files that earlier versions wrote. They are never made again: later versions must open them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import labfit
from labfit.model.solver import respond
from labfit.report.export import recorded_shot
from labfit.rig.settings import RigSettings
from labfit.shots.alignment import frames_x
from labfit.training.trained import Trained
from labfit_calibration.calibration import Calibration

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
