"""Short runs of the recipes, each against a score that only learning can reach."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import labfit


def trained(recipe, steps, rig="model", changes=None, **options):
    short = {"training.steps": steps, "training.validations": 2, "in_loop.shots": 20}
    return labfit.train(recipe, rig, changes=short | (changes or {}), **{"out": False} | options)


@pytest.fixture
def pulses(tmp_path):
    """Two pulses of either sign, early in a signal. The class is whether their signs agree."""
    rng = np.random.default_rng(0)
    signs, t = rng.choice([-1, 1], (300, 2)), np.arange(16)
    shapes = np.exp(-((t - np.array([[3], [9]])) ** 2) / 2)
    values = signs @ shapes + rng.normal(0, 0.05, (300, 16))
    np.savetxt(tmp_path / "pulses.txt", np.column_stack([signs.prod(1), values]))
    return tmp_path / "pulses.txt"


def test_narma10_learns_and_needs_its_feedback():
    assert trained("narma10", 600).score < 0.05
    assert trained("narma10", 300, changes={"network.max_weight": 0}).score > 0.5


@pytest.mark.parametrize(("rig", "most"), [("sim:bench:1", 0.05), ("sim:harsh:1", 0.2)])
def test_a_recurrent_network_learns_on_a_rig(rig, most):
    result = trained("narma10", 500, rig, {"data.validation": 1000, "data.test": 2000})
    assert result.score < most
    assert result.calibration_shots > 0
    assert result.training_shots >= 20


def test_santafe(shared):
    assert trained("santafe", 1500, data=shared / "data/santafe").score < 0.01


def test_antiderivative_holds_at_other_resolutions(tmp_path):
    result = labfit.train("antiderivative", out=tmp_path / "run.h5")
    assert result.score < 4e-7
    assert result.parameters <= 1000
    for samples in 50, 1000:
        error = labfit.evaluate(result.run, changes={"data.samples": samples}).score
        assert error < 2 * result.score


def test_ecg200_holds_at_other_resolutions(shared, tmp_path):
    result = trained("ecg200", 300, data=shared / "data/ecg200", out=tmp_path / "run.h5")
    assert result.score > 0.8  # the commoner class is 64%
    for samples in 48, 960:
        accuracy = labfit.evaluate(result.run, changes={"data.samples": samples}).score
        assert accuracy == pytest.approx(result.score, abs=0.035)


def test_series_forecasts_better_than_the_last_value(tmp_path):
    t = np.arange(800)
    values = (
        100 + np.sin(0.9 * t) + np.sin(0.23 * t) + np.random.default_rng(0).normal(0, 0.05, 800)
    )
    pd.DataFrame({"time": t, "power": values}).to_csv(tmp_path / "series.csv", index=False)
    last_value = np.mean(np.diff(values) ** 2) / values.var()
    assert trained("series", 600, data=tmp_path / "series.csv").score < last_value / 10


def test_signals(pulses):
    assert trained("signals", 300, data=pulses).score > 0.95


@pytest.mark.parametrize("rig", ["model", "sim:bench:1"])
def test_a_recurrent_network_classifies_sequences(pulses, rig):
    sequence = {
        "data.kind": "signals",
        "data.sequence": True,
        "network.input_scale": 1,
        "training.loop_rate": 2,
    }
    assert trained("series", 600, rig, sequence, data=pulses).score > 0.95


def test_table_classifies(tmp_path):
    load_wine(as_frame=True).frame.to_csv(tmp_path / "wine.csv", index=False)
    assert trained("table", 200, data=tmp_path / "wine.csv").score > 0.9


def test_table_fits_what_no_linear_model_can(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (500, 2)), columns=["a", "b"])
    frame.assign(product=frame.a * frame.b).to_csv(tmp_path / "product.csv", index=False)
    assert trained("table", 500, data=tmp_path / "product.csv").score < 0.05
