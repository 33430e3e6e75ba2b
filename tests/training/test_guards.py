"""Settings and data that would give a misleading result, or exhaust the computer."""

import shlex

import numpy as np
import pytest

import labfit
from labfit.errors import LabFitError, SettingError, Stopped
from labfit.events import Notice, Progress
from labfit.network import chain
from labfit.training.events import Step, Validated
from labfit.training.scores import scoring

SHORT = {"training.steps": 60, "training.validations": 1}


def write(path, rows=200, pump=980.0):
    """A wavelength in metres, which follows the temperature."""
    temperature = np.random.default_rng(0).normal(20, 3, rows)
    columns = np.c_[temperature, np.full(rows, pump), 1.55e-6 + 1e-11 * temperature]
    np.savetxt(path, columns, delimiter=",", header="temperature,pump,wavelength", comments="")
    return path


@pytest.fixture
def train(tmp_path):
    def train(changes=None, rig="model", rows=200, **options):
        options = {"data": write(tmp_path / "data.csv", rows), "out": tmp_path / "run.h5"} | options
        return labfit.train("table", rig, changes=SHORT | (changes or {}), **options)

    return train


def notices(work):
    events = []
    work(control=labfit.Control([events.append]))
    return " ".join(event.text for event in events if isinstance(event, Notice))


def test_nmse_of_one_row_does_not_depend_on_the_units(train, tmp_path):
    run = train().run
    (tmp_path / "one.csv").write_text("temperature,pump,wavelength\n20,980,1.5505e-6\n")
    # That is ten standard deviations too long.
    assert labfit.evaluate(run, data=tmp_path / "one.csv").score == pytest.approx(100, rel=0.3)


def test_a_column_that_was_constant_does_not_sway_predictions(train, tmp_path):
    run = train().run
    same, other = (labfit.predict(run, write(tmp_path / f"{p}.csv", 5, p)) for p in (980, 1480))
    np.testing.assert_array_equal(same["wavelength"], other["wavelength"])


def test_a_tiny_test_split_is_pointed_out(train):
    assert "only 2," in notices(lambda control: train(rows=10, out=False, control=control))
    assert "chance" not in notices(lambda control: train(out=False, control=control))


def test_evaluate_refuses_changes_that_training_has_fixed(train):
    run = train().run
    fixed = {
        "data.seed": 4,  # would test on rows that were trained on
        "data.test": 0.9,
        "network.weight_basis": "fourier",
        "network.max_weight": 0,
        "network.recurrent": True,
        "network.layers": [{"kind": "n"}, {"kind": "n"}],
        "network.node_time": "120 ns",
    }
    for key, value in fixed.items():
        with pytest.raises(SettingError, match=r"fixed this|must stay"):
            labfit.evaluate(run, changes={key: value})


def test_a_change_that_would_do_nothing_is_refused(train):
    run = train().run
    with pytest.raises(SettingError, match="--rig"):
        labfit.evaluate(run, changes={"rig": "sim:harsh"})
    with pytest.raises(SettingError, match="has its own"):
        labfit.evaluate(run, "sim:ideal", changes={"network.noise": 0.5})
    for key, value in ("0.size", 7), ("1.basis", "spline"), ("1.init", 2), ("2.basis", "spline"):
        with pytest.raises(SettingError, match="leave it out"):
            labfit.Recipe.resolve("digits", {f"network.layers.{key}": value})


def test_changes_to_the_loop_reach_a_twin_and_cause_a_refit(train, tmp_path):
    delays = {"network.delays": ["5 us", "9 us", "11 us"]}
    run = train({"in_loop.shots": 0}, "sim:ideal").run
    own = labfit.evaluate(run, "model").score
    for changes in delays, {"network.response_time": "1 us"}, {"network.cells_per_node": 1}:
        assert labfit.evaluate(run, "model", changes=changes).score != own
    run = train(out=tmp_path / "model.h5").run
    said = notices(
        lambda control: labfit.evaluate(run, "sim:ideal", changes=delays, control=control)
    )
    assert "a delay differs" in said


@pytest.mark.parametrize("stop_at", [Step, Validated])
def test_an_unfinished_run_does_not_pass_for_a_trained_one(train, tmp_path, stop_at):
    control = labfit.Control([lambda event: isinstance(event, stop_at) and control.stop()])
    with pytest.raises(Stopped):
        train({"training.steps": 200, "training.validations": 2}, control=control)
    run = tmp_path / "run.h5"
    if stop_at is Step:
        with pytest.raises(LabFitError, match="no trained weights"):
            labfit.predict(run, tmp_path / "data.csv")
    else:
        assert "not finished" in notices(lambda control: labfit.evaluate(run, control=control))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.delays": []}, "cycles: without feedback"),
        ({"network.max_weight": 0}, "cycles: without feedback"),
        ({"network.weight_basis": "fourier:20000"}, "weight_basis: 20,000 fourier"),
        ({"network.bias_basis": "spline:20000"}, "bias_basis: 20,000 spline"),
        ({"network.layers.0.basis": "polynomial:20000"}, "layers.0.basis"),
        ({"network.nodes": 20000, "network.bandwidth": "1 MHz"}, "20,000 step"),
        ({"network.nodes": 20000, "network.layers.2.input_basis": "fourier"}, "2.input_basis"),
        ({"network.layers": [{"kind": "n", "size": 20000}] * 3}, "weights are over"),
        ({"network.cycles": 10000, "network.weight_basis": "step:20000"}, "weights are over"),
        ({"network.nodes": 20000, "training.optimiser": "descent"}, "invert"),
        ({"network.nodes": 20000, "training.optimiser": "ridge"}, "invert"),
        (
            {"training.optimiser": "ridge", "training.tune_reservoir": False}
            | {"training.ridge": 1e-300, "network.layers.0.init": 0},
            "ridge: is too small",
        ),
    ],
)
def test_what_cannot_train_is_refused_by_name(train, changes, message):
    with pytest.raises(SettingError, match=message):
        train(changes, out=False)


def test_the_limit_counts_every_weight(monkeypatch):
    changes = {"training.steps": 1, "network.layers.0": {"kind": "o", "input_basis": "spline:6"}}
    count = 100 * 37 + 2 * 4 * 100 + 10 * 101
    monkeypatch.setattr(chain, "MAX_WEIGHTS", count - 1)
    with pytest.raises(SettingError, match=f"{count:,} weights"):
        labfit.train("digits", "model", out=False, changes=changes)


def test_long_frames_are_scored_in_smaller_batches(train, monkeypatch):
    run, events = train().run, []
    whole = labfit.evaluate(run).score
    monkeypatch.setattr(scoring, "MODEL_BATCH_CELLS", 20 * 1200)
    assert labfit.evaluate(run, control=labfit.Control([events.append])).score == pytest.approx(
        whole
    )
    assert [event.done for event in events if isinstance(event, Progress)] == [20, 40]


def test_python_takes_numpy_numbers_and_paths_in_the_home_folder(train, tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    run = labfit.Run(train({"network.cycles": np.int64(6)}).run)
    assert "network.cycles=6" in shlex.split(run.header.command)
    labfit.predict("~/run.h5", "~/data.csv", out="~/out.csv")
    labfit.discretise("~/run.h5", out="~/out.npz")
    assert {path.name for path in tmp_path.glob("out.*")} == {"out.csv", "out.npz"}
    for wrong, message in [
        (lambda: labfit.discretise(run.path, 0), "from 1 to"),
        (lambda: labfit.discretise(run.path, 5000), "5 matrices"),
        (lambda: labfit.plan_delays("digits", trials=0), "one trial"),
        (lambda: run.curve("valid"), "no curve"),
    ]:
        with pytest.raises(LabFitError, match=message):
            wrong()
