import csv
import json
import pickle
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import labfit
from labfit.data.load import load
from labfit.errors import Stopped
from labfit.events import Control, Notice, Progress
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.settings import RigSettings
from labfit.settings import parse_choices
from labfit.training.plants.adapting import settings_of
from labfit_sim.serve import Server

QUICK = {"training.steps": 600, "training.validations": 1}


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, started as a user would, in a folder of their own."""
    file, home = tmp_path / "scheduler.json", tmp_path / "elsewhere"
    home.mkdir()
    common = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, *common]
            process = stack.enter_context(subprocess.Popen(command, cwd=home))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        from distributed import Client

        with Client(scheduler_file=file, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"], scheduler, workers


def test_sweep_survives_a_killed_worker_and_equals_single_runs(cluster, tmp_path):
    address, _, workers = cluster

    def kill_one(event):
        if isinstance(event, Progress) and event.done == 1:
            time.sleep(0.1)
            workers[0].kill()

    vary = {"seed": [0, 1, 2], "network.cycles": [2, 3]}
    options = {"vary": vary, "rigs": ["model"], "scheduler": address, "changes": QUICK}
    swept = labfit.sweep("digits", tmp_path / "out", control=Control([kill_one]), **options)
    assert workers[0].wait(10) != 0
    assert not swept.failures
    assert len(swept.points) == 6
    for number, point in enumerate(swept.points):
        alone = tmp_path / f"{number}.h5"
        result = labfit.train("digits", "model", out=alone, changes=QUICK | point.varied)
        assert swept.results[point.label]["test_accuracy"] == result.score
        for name, weights in labfit.Trained(alone).weights.items():
            assert np.array_equal(labfit.Trained(point.path).weights[name], weights)


def summary(folder):
    return list(csv.DictReader((folder / "summary.csv").read_text().splitlines()))


def test_a_lost_scheduler_costs_only_the_unfinished_points(cluster, tmp_path):
    address, scheduler, _ = cluster
    control = Control([lambda event: event == Progress("Sweep", 1, 4) and scheduler.kill()])
    options = {"vary": {"seed": [0, 1, 2, 3]}, "rigs": ["model"]}
    labfit.sweep("digits", tmp_path, scheduler=address, control=control, **options)
    errors = [row["error"] for row in summary(tmp_path)]
    assert "" in errors and "The scheduler was lost. Start the sweep again to go on." in errors


def test_a_signal_stops_a_sweep_and_keeps_its_summary(tmp_path):
    def terminate(event):
        if event == Progress("Sweep", 1, 2):
            signal.raise_signal(signal.SIGTERM)
            time.sleep(0.1)

    options = {"vary": {"seed": [0, 1]}, "rigs": ["model"], "workers": 1}
    with pytest.raises(Stopped):
        labfit.sweep("digits", tmp_path, control=Control([terminate]), **options)
    assert sorted(row["error"] for row in summary(tmp_path)) == ["", "The sweep was stopped first."]


def test_the_validation_score_is_that_of_the_kept_weights(on_a_rig):
    swept = on_a_rig[0](steps=400)
    scores = labfit.Run(swept.points[0].path).curve("validation")["score"]
    assert swept.as_json()["runs"][0]["validation"] == scores.min() < scores[-1]


def test_failed_point_loses_nothing_and_finished_points_are_skipped(tmp_path):
    options = {"rigs": ["model", "sim:bench:1:laser-off"], "changes": QUICK, "workers": 1}
    first = labfit.sweep("digits", tmp_path, vary={"seed": [0]}, **options)
    assert list(first.failures) == ["seed=0, sim:bench:1:laser-off"]
    rows = summary(tmp_path)
    assert float(rows[0]["test_accuracy"]) > 0.9
    assert "No light" in rows[1]["error"]
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")

    events = []
    again = labfit.sweep(
        "digits", tmp_path, rigs=["model"], changes=QUICK, control=Control([events.append])
    )
    assert Notice("1 of 1 points are finished already.") in events
    assert again.as_json()["runs"][0]["seconds"] == first.as_json()["runs"][0]["seconds"]


def test_points_on_a_rig_file_run_here_in_turn(quick_supply, tmp_path):
    changes = {"training.steps": 300, "in_loop.shots": 2, "in_loop.batch": 128}
    with Server("sim:bench:1", labfit.Recipe.find("digits").nominal()) as server:
        (rig := tmp_path / "rig.toml").write_text(server.rig.to_toml())
        vary = {"seed": [0, 1]}
        swept = labfit.sweep(
            "digits", tmp_path / "out", vary=vary, rigs=[str(rig)], changes=changes
        )
        assert not server.outputs_on()
    first, second = swept.as_json()["runs"]
    assert min(first["test_accuracy"], second["test_accuracy"]) > 0.9
    assert second["calibration_shots"] < first["calibration_shots"]


@pytest.fixture
def on_a_rig(monkeypatch, tmp_path):
    """A sweep of one short point on a stand-in for a rig file, and whether that is open."""
    state = {"open": False, "stuck": False}

    @contextmanager
    def stand_in(rig, nominal, control):
        try:
            with connect("sim:ideal", nominal, control) as bench:
                state["open"] = True
                yield bench
        finally:
            state["open"] = False
        if state["stuck"]:
            raise RigError("The laser may be on.")

    def sweep(seed=0, steps=1, **options):
        np.save(data := tmp_path / "table.npy", np.random.default_rng(seed).normal(size=(40, 3)))
        options["changes"] = {
            "training.steps": steps,
            "in_loop.shots": 0,
            "in_loop.calibrate": False,
        }
        return labfit.sweep("table", tmp_path / "out", rigs=[str(rig)], data=data, **options)

    rig = tmp_path / "rig.toml"
    rig.write_text(settings_of("sim:ideal", labfit.Recipe.find("table")).to_toml())

    monkeypatch.setattr("labfit.sweeps.run.connect", stand_in)
    return sweep, state


def test_changed_data_do_not_reuse_a_point(on_a_rig):
    first, same, changed = (on_a_rig[0](seed).as_json()["runs"] for seed in (0, 0, 1))
    assert first == same
    assert first[0]["run"] != changed[0]["run"]


def test_a_changed_rig_file_does_not_reuse_a_point(on_a_rig, tmp_path):
    first, rig = on_a_rig[0]().points[0].path, tmp_path / "rig.toml"
    rig.write_text(RigSettings.read(rig).changed({"laser.current": "8 mA"}).to_toml())
    assert on_a_rig[0]().points[0].path != first


def test_a_rig_files_own_values_cannot_be_varied(on_a_rig):
    with pytest.raises(labfit.LabFitError, match="has its own"):
        on_a_rig[0](vary={"network.delays": [["6 us"], ["7 us"]]})


def test_a_varied_setting_without_effect_is_named(tmp_path):
    events, changes = [], {"training.steps": 2, "network.delay_count": 3}
    vary = {"network.delays": [["6 us"], ["7 us"]], "seed": [0, 1]}
    options = {"vary": vary, "rigs": ["model"], "changes": changes, "workers": 1}
    labfit.sweep("digits", tmp_path, control=Control([events.append]), **options)
    assert "['6 us'], seed=0, model; and network.delays=['7 us'], seed=0" in events[-1].text


def test_a_rig_that_stays_on_after_the_last_point_is_reported(on_a_rig):
    sweep, state = on_a_rig
    state["stuck"] = True
    with pytest.raises(RigError, match="may be on"):
        sweep()


def test_an_error_between_points_closes_the_rig(on_a_rig):
    sweep, state = on_a_rig
    control = Control([lambda event: event == Progress("Sweep", 1, 1) and 1 / 0])
    with pytest.raises(ZeroDivisionError) as held:  # as a notebook holds a traceback
        sweep(control=control)
    assert held.traceback and not state["open"]


@pytest.mark.parametrize("name", ["summary.csv", "summary.png"])
def test_a_summary_of_the_users_own_is_kept(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(labfit.LabFitError, match="not from a sweep"):
        labfit.sweep("digits", tmp_path)


def test_a_series_travels_without_its_overlapping_windows():
    train = load(labfit.Recipe.find("narma10").data).train
    assert len(sent := pickle.dumps(train)) < 1e6
    assert np.array_equal(pickle.loads(sent).inputs, train.inputs)
    assert np.array_equal(pickle.loads(sent).targets, train.targets)


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"network.nodes": [100, 0]}, "network.nodes"),
        ({"network.max_weight": [2, 0]}, "without feedback"),
        ({"network.nonlinearity": ["sin", "tanh"]}, "modulator gives sin"),
        ({"network.noise": [0, 0.1]}, "has its own"),
        ({"rig": ["model", "sim:bnch"]}, "bnch"),
        ({"rig": ["model", "none.toml"]}, "none.toml"),
    ],
)
def test_bad_point_is_refused_before_any_runs(tmp_path, vary, cause):
    with pytest.raises(labfit.LabFitError, match=cause):
        labfit.sweep("digits", tmp_path / "out", vary=vary)
    assert not (tmp_path / "out").exists()


def test_scores_of_different_kinds_are_refused(tmp_path):
    rows = [f"{n * 0.37},{n % 7 * 0.1},{'ab'[n % 2]}" for n in range(60)]
    (data := tmp_path / "data.csv").write_text("\n".join(["x,y,grade", *rows]))
    with pytest.raises(labfit.LabFitError, match="accuracy and by nmse"):
        labfit.sweep("table", tmp_path / "out", vary={"data.target": ["y", "grade"]}, data=data)


def test_choices_as_typed():
    assert parse_choices(["seed=0, 1", "network.delays=[6 us,7us],[9 us]", "a=5 ns", "a=x"]) == {
        "seed": [0, 1],
        "network.delays": [["6 us", "7us"], ["9 us"]],
        "a": ["5 ns", "x"],
    }


def test_a_sweep_marks_a_digital_recurrence_and_a_rig_that_falls_short(tmp_path):
    changes = {"training.steps": 150, "in_loop.shots": 0, "in_loop.calibrate": False}
    rigs = ["sim:host:5", "sim:harsh:5"]
    lines = str(labfit.sweep("digits", tmp_path, rigs=rigs, changes=changes, workers=1)).split("\n")
    assert "digital recurrence" in lines[1] and lines[2].endswith("d  far short of its twin")
    assert "digital_recurrence,short_of_twin" in (tmp_path / "summary.csv").read_text()
