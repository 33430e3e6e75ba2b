import json
from pathlib import Path
from shutil import copy

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score

import labfit
from labfit.data.dataset import Dataset, Schema, Split
from labfit.data.load import load
from labfit.events import Control, Notice
from labfit.training.events import Result
from labfit.training.learner import score_of
from labfit.training.scores import linear
from labfit.training.scores.baselines import (
    judged,
    linear_baseline,
    standard_error,
    trivial_baseline,
    verdict,
)

QUICK = {"training.steps": 200}


def dataset(x, y, task):
    x, y = (np.asarray(a, "f4").reshape(len(a), -1, a.shape[-1]) for a in (x, y))
    schema = Schema(task=task, inputs=x.shape[2], outputs=y.shape[2])
    return Dataset(schema, *(Split(x[i::3], y[i::3]) for i in range(3)))


def table(path, x, labels):
    rows = (f"{a},{b},{label}\n" for (a, b), label in zip(x, labels, strict=True))
    path.write_text("a,b,kind\n" + "".join(rows))
    return path


def test_a_rare_class_is_not_mistaken_for_success(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    data = table(tmp_path / "rare-class.csv", x, ["ok"] * 392 + ["fault"] * 8)
    result = labfit.train("table", "model", data=data, out=tmp_path / "run.h5", changes=QUICK)
    assert result.score > 0.9 and result.balanced_accuracy <= 0.5
    assert "no better than always answering “ok”" in str(result)
    assert "balanced accuracy" in str(result)
    assert labfit.Run(result.run).result == json.loads(json.dumps(result.as_json()))
    assert labfit.resume(result.run) == result
    assert labfit.evaluate(result.run).baselines == result.baselines


def test_other_test_data_get_their_own_baselines(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    labels = np.where(x[:, 0] > 0, "up", "down")
    old = table(tmp_path / "old.csv", x[:300], labels[:300])
    new = table(tmp_path / "new.csv", x[300:], ["up"] * 100)
    run = labfit.train("table", "model", data=old, out=tmp_path / "run.h5", changes=QUICK)
    assert run.baselines["linear"] > 0.95
    found = labfit.evaluate(run.run, data=new).baselines
    assert found == {"trivial": 1, "linear": pytest.approx(np.mean(x[300:, 0] > 0), abs=0.03)}
    old.unlink()
    events = []
    result = labfit.evaluate(run.run, data=new, control=Control([events.append]))
    assert result.baselines == {"trivial": 1, "linear": None}
    assert any(isinstance(e, Notice) and "needs the training data" in e.text for e in events)


def test_a_run_without_stored_baselines_is_given_them(tmp_path):
    from pypdf import PdfReader

    run = copy(Path(__file__).parents[1] / "fixtures/version-1/run.h5", tmp_path)
    assert str(labfit.resume(run)).startswith("Test accuracy")
    assert labfit.evaluate(run, "model").baselines["linear"] > 0.9
    labfit.write_report(run, tmp_path / "report.pdf", baselines=True)
    assert "Linear model" in PdfReader(tmp_path / "report.pdf").pages[0].extract_text()


@pytest.mark.parametrize(("walk", "method"), [(True, "last value"), (False, "mean")])
def test_the_trivial_forecast_is_the_better_of_last_value_and_mean(tmp_path, walk, method):
    y = np.random.default_rng(0).normal(size=500)
    y = 50 + (y.cumsum() if walk else y)
    np.savez(tmp_path / "series.npz", y=y)
    changes = {"data.test": 100}
    data = load(labfit.Recipe.resolve("series", changes, tmp_path / "series.npz").data)
    score, words = trivial_baseline(data.schema, data.test)
    expected = np.mean(np.diff(y)[-100:] ** 2) / y[-100:].var() if walk else 1
    assert score == pytest.approx(expected, rel=1e-3) and method in words


@pytest.mark.parametrize(
    ("metric", "score", "expected"),
    [
        ("accuracy", 0.99, "is better than guessing, and than a line"),
        ("accuracy", 0.905, "lead over a line is within two standard errors"),
        ("accuracy", 0.9, "no better than a line."),
        ("nmse", 0.6, "no better than guessing."),
        ("nmse", 0.1, "is better"),
    ],
)
def test_a_lead_counts_only_beyond_its_uncertainty(metric, score, expected):
    assert expected in verdict(metric, score, 0.004, [(0.5, "guessing"), (0.9, "a line")])


@pytest.mark.parametrize("metric", ["accuracy", "nmse", "mse"])
@pytest.mark.parametrize("repeats", [1, 5])
def test_the_standard_error_is_the_scatter_between_test_splits(metric, repeats):
    rng, scores, errors = np.random.default_rng(0), [], []
    clusters = np.arange(200).repeat(repeats)
    for _ in range(300):
        targets = rng.normal(size=(200, 2))
        outputs, targets = (targets + 0.7 * rng.normal(size=(200, 2)))[clusters], targets[clusters]
        scores.append(score_of(metric, outputs, targets))
        errors.append(standard_error(metric, outputs, targets, clusters))
    assert np.mean(errors) == pytest.approx(np.std(scores), rel=0.12)


@pytest.mark.parametrize("shares", [(0.8, 0.15, 0.05), (0.34, 0.33, 0.33)])
def test_the_balanced_accuracy_is_given_where_classes_are_uneven(shares):
    rng = np.random.default_rng(0)
    targets = np.eye(3)[rng.choice(3, 900, p=shares)]
    data = dataset(targets + rng.normal(size=targets.shape), targets, "classification")
    outputs, bare = data.test.inputs, Result(None, "model", True, "accuracy", 0.6, *[0] * 6)
    found = judged(bare, data.schema, data.test, outputs, None).balanced_accuracy
    peer = balanced_accuracy_score(data.test.targets.argmax(2), outputs.argmax(2))
    assert found == (pytest.approx(peer) if shares[0] > 0.5 else None)


def test_the_linear_model_remembers_but_does_not_multiply():
    u = np.random.default_rng(0).normal(size=(3600, 30, 1))

    def baseline(targets):
        return linear_baseline(dataset(u, targets[:, 10:], "forecast"), Control())

    assert baseline(np.roll(u, 7, axis=1) + 2)[0] < 1e-6
    assert baseline(np.roll(u, 7, axis=1) * u)[0] > 0.9
    assert baseline(np.roll(u, -1, axis=1))[0] > 0.9  # nor does it see the future


def test_a_signal_played_step_by_step_is_seen_whole():
    x = np.random.default_rng(0).normal(size=(1200, 80, 1))
    data = dataset(x, np.eye(2)[(x[:, 0, 0] > 0).astype(int)], "classification")
    assert linear_baseline(data, Control())[0] > 0.9


@pytest.mark.parametrize("classes", [[0, 1], [0, 2], [0, 1, 2, 2]])
def test_the_linear_model_parts_what_a_line_can(classes):
    labels = np.resize(classes, 60)
    data = dataset(labels[:, None], np.eye(3)[labels], "classification")
    assert linear_baseline(data, Control())[0] == 1


@pytest.mark.parametrize("classes", [True, False])
@pytest.mark.parametrize(("rows", "inputs"), [(300, 8), (45, 80), (300, 80)])
def test_the_fits_are_those_of_scikit_learn(monkeypatch, classes, rows, inputs):
    """With few inputs, with more inputs than examples, and with too many to diagonalise."""
    monkeypatch.setattr(linear, "MAX_FEATURES", 50)
    monkeypatch.setattr(linear, "PENALTIES", (3,))
    monkeypatch.setattr(linear, "RIDGES", np.array([0.1]))
    rng = np.random.default_rng(0)
    x = rng.normal(0.3, size=(rows, inputs))
    y = x[:, :3] + rng.normal(size=(rows, 3))
    task = "classification" if classes else "regression"
    data = dataset(x, np.eye(3)[y.argmax(1)] if classes else y, task)
    weights, seen = linear.fit_linear(data, Control()).weights, np.arange(rows) % 3 < 2
    if classes:
        peer = LogisticRegression(C=1 / 3, tol=1e-8).fit(x[seen], y[seen].argmax(1))
    else:
        peer = Ridge(0.1 * rows / 3).fit(x[seen], y[seen])
    np.testing.assert_allclose(weights[:-1].T, peer.coef_, atol=0.005)


def test_a_long_series_is_thinned_but_keeps_every_step():
    train = load(labfit.Recipe.find("narma10").data).train
    thinned = linear._each_step_once(train)
    assert thinned.targets.size < 1.01 * len(train)
    assert np.isin(train.targets[:, 0], thinned.targets).all()
