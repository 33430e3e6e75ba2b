import numpy as np
import pytest

import labfit
from labfit.data.dataset import Schema
from labfit.events import Control
from labfit.network.bases import Basis
from labfit.training.events import Checkpoint, Validated
from labfit.training.learner import Learner, score_of
from labfit.training.optimisers import scheduled
from labfit.training.plants.plant import build
from labfit.training.recipe import Recipe, Training

SCHEMA = Schema(task="regression", inputs=3, outputs=2)


def learner_and_batch(**changes):
    recipe = Recipe.parse({"data": {}}).changed(
        {k.replace("__", "."): v for k, v in changes.items()}
    )
    rng = np.random.default_rng(0)
    learner = Learner(build(recipe, SCHEMA, dtype=float), recipe.training, SCHEMA, 0)
    return learner, rng.normal(size=(200, 1, 3)), rng.normal(size=(200, 1, 2))


def test_adam_is_the_published_rule_with_decoupled_decay():
    learner, inputs, targets = learner_and_batch(training__weight_decay=0.3, training__loop_rate=2)
    parameters = learner.network.parameters
    expected = {name: [p.value.copy(), 0, 0] for name, p in parameters.items()}
    for count in 1, 2, 3:
        learner.step(inputs, targets, 0.01)
        for name, (w, m, v) in expected.items():
            g, rate = parameters[name].gradient, 0.02 if name.startswith("1.") else 0.01
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            move = m / (1 - 0.9**count) / (np.sqrt(v / (1 - 0.999**count)) + 1e-8)
            w = w - rate * (move + 0.3 * w * name.endswith((".w", ".M")))
            np.testing.assert_allclose(parameters[name].value, w, atol=1e-9)
            expected[name] = [w, m, v]


def test_descent_moves_the_function_and_not_its_coefficients():
    """Legendre functions and one-piece cubic splines span the same space, so b moves alike."""
    moved = []
    for kind in "polynomial", "spline":
        changes = {"training__optimiser": "descent", "network__bias_basis": f"{kind}:4"}
        learner, inputs, targets = learner_and_batch(**changes)
        first = learner.step(inputs, targets, 1e-3)[0]
        moved.append(Basis(kind, 4).on_cells(50) @ learner.network.loop.b.value.T)
        assert learner.step(inputs, targets, 1e-3)[0] < first
    assert np.abs(moved[0]).max() > 1e-5
    np.testing.assert_allclose(*moved, atol=1e-12)


def test_reservoir_mode_is_ridge_regression_of_the_readout_alone():
    from sklearn.linear_model import Ridge

    learner, inputs, targets = learner_and_batch(training__optimiser="ridge", training__ridge=0.01)
    before, readout = learner.network.weights(), learner.network.layers[-1]
    learner.step(inputs, targets, 1)
    learner.optimiser.settle()
    expected = Ridge(0.01 * 200).fit(readout.seen.T, targets[:, 0])
    np.testing.assert_allclose(readout.w.value, expected.coef_, atol=1e-9)
    for name in "0.w", "1.M":
        assert np.array_equal(learner.network.parameters[name].value, before[name])


def test_every_step_ends_within_the_limits():
    learner, inputs, targets = learner_and_batch(network__max_weight=0.4, network__max_bias=0.1)
    learner.step(inputs, targets, 1.0)
    assert np.abs(learner.network.loop.M.value).max() == 0.4
    assert np.abs(learner.network.loop.b.value).max() == 0.1


def test_schedule_warms_up_and_falls_to_zero():
    rates = np.array([scheduled(Training(), done, 1000) for done in range(1000)])
    assert 0 < rates[0] < 0.05
    assert rates.argmax() == 29
    assert rates[500] == pytest.approx(0.5)
    assert 0 < rates[-1] < 1e-4


def test_nmse_ignores_padding_and_units():
    targets = np.array([[[0.0], [2.0], [np.nan]]])
    outputs = np.array([[[0.5], [2.5], [99.0]]])
    assert score_of("nmse", outputs, targets) == score_of("nmse", 9 * outputs, 9 * targets) == 0.25


def test_kept_weights_are_those_of_the_best_validation(tmp_path):
    """Targets that are pure noise can only be overfitted, so an early validation wins."""
    table = np.random.default_rng(0).normal(size=(60, 6))
    np.savetxt(tmp_path / "noise.csv", table, delimiter=",", header="a,b,c,d,e,y", comments="")
    events, changes = [], {"training.steps": 1000, "training.weight_decay": 0}
    options = {"data": tmp_path / "noise.csv", "out": tmp_path / "run.h5", "changes": changes}
    labfit.train("table", "model", control=Control([events.append]), **options)
    best = min((e for e in events if isinstance(e, Validated)), key=lambda e: e.score)
    then = next(e for e in events if isinstance(e, Checkpoint) and e.state["step"] == best.step)
    assert best.step < 1000
    assert np.array_equal(labfit.Trained(options["out"]).weights["0.w"], then.arrays["weights/0.w"])


def test_divergence_is_an_error_with_a_remedy():
    changes = {"training.optimiser": "descent", "training.rate": 1e9, "training.steps": 200}
    with pytest.raises(labfit.LabFitError, match=r"diverged\. Lower training\.rate"):
        labfit.train("antiderivative", out=False, changes=changes)
