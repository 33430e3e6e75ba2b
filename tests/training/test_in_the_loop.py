"""Training through simulated rigs."""

import numpy as np
import pytest

import labfit
from labfit.data.load import load
from labfit.errors import Stopped
from labfit.events import Control, Notice
from labfit.network.layers import Pass
from labfit.rig.events import Outputs, Shot
from labfit.training.events import Finished, Step, Validated
from labfit.training.learner import loss_of
from labfit.training.plants.plant import open_plant
from labfit.training.recipe import Recipe
from labfit.training.trained import Trained
from labfit_sim.serve import Server

QUICK = {"training.steps": 500, "in_loop.shots": 4, "in_loop.batch": 128}


def test_in_loop_gradient_follows_the_rigs_own_loss():
    """Each weight is moved along random directions, and the rig itself gives the differences."""
    recipe, rng = Recipe.resolve("digits"), np.random.default_rng(0)
    dataset = load(recipe.data)
    inputs, targets = dataset.train.inputs[:16], dataset.train.targets[:16].T
    with open_plant(recipe, "sim:ideal", Control()) as plant:
        plant = plant.started()
        network, how = plant.build(dataset.schema), Pass(medium=plant.medium)
        network.loop.M.value.clip(-2, 2, out=network.loop.M.value)

        def loss():
            return loss_of(dataset.schema, network.forward(inputs, how), targets)

        network.backward(loss()[1])
        parts = {"w_in": ("0.w", ...), "b": ("1.b", ...), "w_out": ("2.w", ...)}
        parts |= {f"M{d + 1}": ("1.M", np.s_[:, d]) for d in range(3)}
        for label, (name, part) in parts.items():
            values, gradient = (
                network.parameters[name].value[part],
                network.parameters[name].gradient[part],
            )
            centre, pairs = values.copy(), []
            for direction in rng.choice([-0.02, 0.02], (24, *values.shape)):
                values[:] = centre + direction
                above = loss()[0]
                values[:] = centre - direction
                pairs.append(((above - loss()[0]) / 2, np.sum(gradient * direction)))
            values[:] = centre
            measured, computed = np.array(pairs).T
            cosine = measured @ computed / np.linalg.norm(measured) / np.linalg.norm(computed)
            print(label, cosine)
            assert cosine > 0.99, label
            assert np.linalg.norm(measured) == pytest.approx(np.linalg.norm(computed), rel=0.05)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    events, path = [], tmp_path_factory.mktemp("runs") / "digits.h5"
    control = Control([events.append])
    return labfit.train("digits", "sim:bench:1", out=path, changes=QUICK, control=control), events


def test_default_flow_calibrates_pretrains_and_fine_tunes(run):
    result, events = run
    assert result.score > 0.95
    assert result.simulated
    assert 0 < result.calibration_shots <= 60
    assert result.training_shots == 4
    stages = [event.stage for event in events if isinstance(event, Step)]
    assert stages == sorted(stages)
    assert set(stages) == {"pretraining", "training"}
    assert [event.on for event in events if isinstance(event, Outputs)][-1] is False


def test_test_split_is_played_once_at_the_end(run):
    _, events = run
    last = max(k for k, event in enumerate(events) if isinstance(event, Validated))
    played = sum(event.signals.batch for event in events[last:] if isinstance(event, Shot))
    (finished,) = [event for event in events if isinstance(event, Finished)]
    assert played == len(finished.targets) == len(load(Recipe.find("digits").data).test)


def test_simulated_run_repeats_exactly(run, tmp_path):
    again = labfit.train("digits", "sim:bench:1", out=tmp_path / "again.h5", changes=QUICK)
    for name, weights in labfit.Trained(run[0].run).weights.items():
        assert np.array_equal(labfit.Trained(again.run).weights[name], weights)


@pytest.mark.parametrize(
    ("rig", "refitted"), [(None, False), ("model", False), ("sim:bench:2", True)]
)
def test_evaluating_refits_only_on_another_loop(run, rig, refitted):
    events = []
    result = labfit.evaluate(run[0].run, rig, control=Control([events.append]))
    assert result.score == pytest.approx(run[0].score, abs=0.02)
    assert result.training_shots == 0
    assert any("Re-fitting" in e.text for e in events if isinstance(e, Notice)) == refitted


def test_only_its_own_rig_plays_an_uncalibrated_run_uncalibrated(tmp_path):
    changes = QUICK | {"in_loop.calibrate": False}
    path = labfit.train("digits", "sim:ideal:1", out=tmp_path / "run.h5", changes=changes).run
    assert labfit.evaluate(path).calibration_shots == 5  # one for each channel's strength
    events = []
    assert labfit.evaluate(path, "sim:harsh:2", control=Control([events.append])).score > 0.95
    assert any("was not calibrated" in e.text for e in events if isinstance(e, Notice))
    unchanged = labfit.evaluate(path, "sim:ideal:2", changes={"in_loop.calibrate": False})
    assert unchanged.calibration_shots == 5


def test_a_dead_arm_is_named_without_a_calibration():
    with pytest.raises(labfit.LabFitError, match="M2 is dead"):
        labfit.train(
            "digits", "sim:bench:1:dead-arm", out=False, changes={"in_loop.calibrate": False}
        )


def test_another_rig_is_refused_without_the_training_data(tmp_path):
    rows = np.random.default_rng(0).normal(size=(80, 3))
    for name in "train.csv", "new.csv":
        np.savetxt(tmp_path / name, rows, delimiter=",", header="a,b,y", comments="")
        rows = rows[:20] + 1
    changes = {"training.steps": 50, "training.validations": 1}
    path = labfit.train(
        "table", "model", data=tmp_path / "train.csv", out=tmp_path / "run.h5", changes=changes
    ).run
    moved, other = (tmp_path / "train.csv").rename(tmp_path / "moved.csv"), tmp_path / "other.csv"
    np.savetxt(other, np.tile(rows, (4, 1)), delimiter=",", header="a,b,y", comments="")
    with pytest.raises(labfit.LabFitError, match="not the data"):
        labfit.evaluate(path, "sim:bench:3", data=other)  # or it would be fitted to its own test
    with pytest.raises(labfit.LabFitError, match="not the data"):
        labfit.Trained(path).training_data(other)  # as for resuming, and for a report
    assert len(labfit.predict(path, tmp_path / "new.csv", "sim:bench:3", data=moved)["y"]) == 20
    assert len(labfit.predict(path, tmp_path / "new.csv")["y"]) == 20
    with pytest.raises(labfit.LabFitError, match="Re-fitting the weights needs the training data"):
        labfit.predict(path, tmp_path / "new.csv", "sim:bench:3")


def test_training_from_scratch_in_the_loop():
    changes = {"in_loop.pretrain": False, "in_loop.shots": 80, "in_loop.batch": 64}
    assert labfit.train("digits", "sim:bench:4", out=False, changes=changes).score > 0.9


@pytest.mark.parametrize(
    "changes",
    [
        {"network.nonlinearity": "sin2"},
        {"network.weight_basis": "spline:25", "network.bias_basis": "fourier:21"},
        {"network.non_negative": True, "network.bandwidth": "2 MHz"},
        {"network.cycles": 1},
    ],
    ids=str,
)
def test_rig_plays_what_its_twin_learnt(changes):
    events, changes = [], QUICK | {"training.steps": 200} | changes
    labfit.train(
        "digits", "sim:bench:5", out=False, changes=changes, control=Control([events.append])
    )
    checks = [event for event in events if isinstance(event, Validated)]
    twin = [event for event in checks if event.stage == "pretraining"][-1]
    rig = next(event for event in checks if event.stage == "training")
    assert rig.score > 0.8
    assert rig.loss == pytest.approx(twin.loss, rel=0.05)


def test_stopped_run_resumes_on_its_rig(tmp_path):
    control, path = Control(), tmp_path / "run.h5"
    control.listeners.append(lambda e: isinstance(e, Step) and e.step == 502 and control.stop())
    with pytest.raises(Stopped):
        labfit.train("digits", "sim:bench:1", out=path, changes=QUICK, control=control)
    assert labfit.Run(path).status == "stopped"
    for other in "model", "sim:bench:2":
        with pytest.raises(labfit.LabFitError, match="Resume it on that rig"):
            labfit.resume(path, other)
    result = labfit.resume(path)
    assert result.training_shots == 4
    assert result.score > 0.95


def test_a_run_resumes_through_a_moved_rig_file_but_not_on_another_loop(tmp_path, quick_supply):
    control, path = Control(), tmp_path / "run.h5"
    control.listeners.append(lambda e: isinstance(e, Step) and e.step == 502 and control.stop())
    nominal = labfit.Recipe.find("digits").nominal()
    with Server("sim:bench:1", nominal) as own, Server("sim:bench:2", nominal) as other:
        for name, server in ("a", own), ("moved", own), ("other", other):
            (tmp_path / f"{name}.toml").write_text(server.rig.to_toml())
        with pytest.raises(Stopped):
            labfit.train("digits", tmp_path / "a.toml", out=path, changes=QUICK, control=control)
        first = Trained(path).calibration().transfer
        with pytest.raises(labfit.LabFitError, match="not the loop that the run began on"):
            labfit.resume(path, tmp_path / "other.toml")
        assert Trained(path).calibration().transfer == first
        assert not other.outputs_on()
        assert labfit.resume(path, tmp_path / "moved.toml").score > 0.95


@pytest.mark.parametrize(("rig", "warned"), [("model", False), ("sim:ideal", True)])
def test_a_change_that_the_rig_overrides_is_named(rig, warned):
    control, events = Control(), []
    control.listeners.append(events.append)
    changes = QUICK | {"network.noise": 0.01}
    labfit.train("digits", rig, out=False, changes=changes, control=control)
    texts = [event.text for event in events if isinstance(event, Notice)]
    assert any("has its own network.noise" in text for text in texts) == warned


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.nodez": 3}, "'nodez' is not a setting; use 'nodes'"),
        ({"network.node_time": "100 V"}, "network.node_time: '100 V' needs a value in s"),
        ({"network.delays": ["20 us"]}, "delays must lie between 0 and two clock cycles"),
        ({"network.delays": ["0 us"]}, "delays must lie between 0 and two clock cycles"),
        (
            {
                "network.nodes": 20_000,
                "network.cycles": 300,
                "training.batch": 8,
                "in_loop.batch": 8,
            },
            "the instruments' memory holds",
        ),
        ({"in_loop.batch": 10**7}, "in_loop.batch: must be at most"),
        ({"data.kind": "table"}, "data.path: table needs data"),
        ({"data.kind": "narma10"}, "network.recurrent: must be true"),
        ({"network.nonlinearity": "tanh"}, "use the rig `model`"),
        ({"in_loop.pretrain": False, "in_loop.shots": 0}, "nothing would train"),
    ],
)
def test_bad_input_is_refused_before_any_output_is_on(changes, message, tmp_path):
    events, out = [], tmp_path / "run.h5"
    with pytest.raises(labfit.LabFitError, match=message):
        labfit.train(
            "digits", "sim:bench", out=out, changes=changes, control=Control([events.append])
        )
    assert Outputs(True) not in events
    assert not out.exists()
