"""Training on benches that the paper's equation misses, and on the three kinds of loop."""

import json

import numpy as np
import pytest

import labfit
from labfit.cli.main import main
from labfit.events import Control, Notice
from labfit.rig.connect import connect
from labfit.rig.settings import Nominal
from labfit.training import reservoir
from labfit.training.events import Validated
from labfit.training.optimisers import readout
from labfit_calibration.calibrating import calibrate
from labfit_sim import in_process

DIGITS = {"training.steps": 400, "training.validations": 1}
NARMA = {"training.steps": 500, "training.starts": 1, "training.validations": 1}
NARMA |= {"data.validation": 1000, "data.test": 1000, "in_loop.validations": 1}


def train(recipe, rig, changes, **options):
    events = []
    options = {"out": False, "control": Control([events.append])} | options
    result = labfit.train(recipe, rig, changes=changes, **options)
    return result, events


def said(events):
    return " ".join(event.text for event in events if isinstance(event, Notice))


def test_a_fixed_fibre_gets_its_clock_and_gain_and_keeps_them(tmp_path):
    changes = NARMA | {"in_loop.shots": 8, "in_loop.gain": 1.65}
    result, events = train("narma10", "sim:fixed:1:fibre=15us", changes, out=tmp_path / "run.h5")
    assert result.score < 0.1 and not result.caveats()
    assert "for a loop gain of 1.6" in said(events)
    trained = labfit.Trained(result.run)
    assert 13.5e-6 < trained.recipe.network.period < 14.7e-6
    assert trained.model.fibre_gain == pytest.approx(1.65, rel=0.02)
    assert labfit.evaluate(result.run).score == pytest.approx(result.score, rel=0.3)
    hidden = labfit.discretise(result.run)["hidden"][0]
    assert hidden.sum(1) == pytest.approx(trained.model.fibre_gain)


def test_the_reservoir_mode_finds_a_design_as_good_as_published_ones(monkeypatch):
    monkeypatch.setattr(reservoir, "GENERATIONS", 5)
    monkeypatch.setattr(reservoir, "ROWS", 900)
    changes = NARMA | {"training.optimiser": "ridge", "training.steps": 20, "in_loop.shots": 0}
    tuned = train("narma10", "sim:fixed:1", changes)[0].score
    assert tuned < 0.25
    assert tuned < train("narma10", "model", changes | {"training.tune_reservoir": False})[0].score


def test_the_readout_finds_a_class_that_lies_between_two_others():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=2000)
    features = np.vstack([labels + rng.normal(0, 0.1, 2000), np.ones(2000)])
    weights = readout(features @ features.T, features @ np.eye(4)[labels], 1e-9, classes=True)
    assert np.array_equal((weights @ features).argmax(0), labels)


def test_the_host_closes_the_loop_and_says_so():
    result, _ = train("digits", "sim:host:2", DIGITS)
    assert result.score > 0.95 and result.evaluation_shots % 3 == 0
    assert result.as_json()["digital_recurrence"] and "recurrence was digital" in str(result)


def test_a_weak_ac_coupled_drive_with_one_channel_trains():
    rig = "sim:lab:4:drive=0.5,ac_coupling=50kHz,b=false,bias=false"
    result, events = train("digits", rig, DIGITS)
    assert result.score > 0.95 and result.twin_score == pytest.approx(result.score, abs=0.02)
    assert result.training_shots == 0 and "no shots are spent" in said(events)


def test_shots_in_the_loop_make_up_for_what_the_twin_lacks(tmp_path):
    changes = NARMA | {"in_loop.shots": 12}
    result, events = train("narma10", "sim:odd:4", changes, out=tmp_path / "run.h5")
    assert "something that the twin lacks" in said(events) and "refitted" in said(events)
    first, last = (e.score for e in events if isinstance(e, Validated) and e.stage == "training")
    assert last < first and result.score < 0.03
    assert labfit.Trained(result.run).state["offsets"]
    assert labfit.evaluate(result.run).score < 1.5 * result.score


def test_a_network_that_is_trained_at_a_desk_plays_on_its_rig(tmp_path):
    with connect("sim:lab:15", Nominal(), Control()) as bench:
        calibrate(bench).save(file := tmp_path / "twin.h5")
    desk, _ = train("digits", "model", DIGITS, calibration=file, out=tmp_path / "run.h5")
    assert desk.simulated and desk.calibration_shots == 0
    events = []
    played = labfit.evaluate(
        desk.run, "sim:lab:15", calibration=file, control=Control([events.append])
    )
    assert played.score == pytest.approx(desk.score, abs=0.015) and played.score > 0.95
    assert "Re-fitting" not in said(events)


def test_sin2_follows_the_measured_loop_and_not_the_stated_one(monkeypatch):
    def without_high_pass(*arguments, open_bench=in_process.open_bench):
        settings, instruments = open_bench(*arguments)
        assert settings.loop.high_pass
        return settings.changed({"loop.high_pass": 0}), instruments

    monkeypatch.setattr(in_process, "open_bench", without_high_pass)
    changes = DIGITS | {"network.nonlinearity": "sin2"}
    assert train("digits", "sim:harsh:7", changes)[0].score > 0.93


def test_a_rig_far_below_its_twin_is_no_success(tmp_path, capsys):
    changes = ("training.steps=200", "in_loop.calibrate=false", "in_loop.shots=0")
    command = ["train", "digits", "--rig", "sim:harsh:5", "--json", "--out", str(tmp_path / "r.h5")]
    with pytest.raises(SystemExit, match="3"):
        main([*command, *(f"--set={change}" for change in changes)])
    out, err = capsys.readouterr()
    assert json.loads(out)["short_of_twin"] and "falls far short of its twin" in err


def test_soap_learns_faster_than_adam_with_several_groups_of_weights():
    changes = NARMA | {"training.steps": 1000, "network.nodes": 70, "network.node_time": "145 ns"}
    soap, adam = (
        train("narma10", "model", changes | {"training.optimiser": name})[0].score
        for name in ("soap", "adam")
    )
    assert soap < adam / 1.5


def test_a_few_validation_examples_do_not_decide_against_the_loop():
    result, _ = train("digits", "sim:bench:1", DIGITS | {"data.validation": 10})
    assert (result.training_shots, result.evaluation_shots) == (0, 1 + 1 + 2)
