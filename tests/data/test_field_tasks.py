"""`equalisation` and `mackey-glass`, against their definitions."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

import labfit
from labfit.data.built_in.generated import channel_series, mackey_glass_series
from labfit.data.load import load
from labfit.data.settings import DataSettings
from labfit.errors import LabFitError
from labfit.training.scores.baselines import confidence_interval


@pytest.mark.parametrize("snr", [0, 20, 32])
def test_the_channel_is_that_of_jaeger_and_haas(snr):
    u, labels = channel_series(50_000, snr, np.random.default_rng(1))
    n = np.arange(10, len(u) - 10)

    def d(shift):
        return 2 * labels[n + shift + 2] - 3  # the target is d(n − 2)

    q = 0.08 * d(2) - 0.12 * d(1) + d(0) + 0.18 * d(-1) - 0.1 * d(-2) + 0.091 * d(-3)
    q += -0.05 * d(-4) + 0.04 * d(-5) + 0.03 * d(-6) + 0.01 * d(-7)
    clean = q + 0.036 * q**2 - 0.011 * q**3
    assert 10 * np.log10(clean.var() / np.mean((u[n] - clean) ** 2)) == pytest.approx(snr, abs=0.1)


def test_a_million_symbols_are_tested_in_whole_windows():
    test = load(DataSettings(kind="equalisation", window=100)).test
    assert test.targets.shape == (10_000, 100, 4) and test.targets.sum() == 1e6
    assert load(DataSettings(kind="equalisation", window=30, test=100)).test.targets.sum() == 120


@pytest.mark.parametrize("snr", [0, 20])
def test_only_equalisation_has_a_signal_to_noise_ratio(snr):
    with pytest.raises(LabFitError, match="snr is for equalisation"):
        DataSettings.parse({"kind": "narma10", "snr": snr})


def test_mackey_glass_solves_its_equation():
    past, x, expected = (lambda t: [1.2]), [1.2], []
    for start in range(0, 170, 17):

        def slope(t, x, past=past):
            return 0.2 * past(t - 17)[0] / (1 + past(t - 17)[0] ** 10) - 0.1 * x

        solved = solve_ivp(slope, (start, start + 17), x, dense_output=True, rtol=1e-9, atol=1e-9)
        past, x = solved.sol, solved.y[:, -1]
        expected += [*past(start + np.arange(17))[0]]
    assert mackey_glass_series(170, 1.2) == pytest.approx(expected, abs=1e-5)


def test_mackey_glass_is_forecast_at_its_horizon():
    test = load(DataSettings(kind="mackey-glass", horizon=7, washout=0, window=50)).test
    assert test.targets.ravel()[:-7] == pytest.approx(test.inputs.ravel()[7:], abs=0.01)


@pytest.mark.parametrize("wrong", [0, 3, 120, 1000])
def test_the_interval_is_exact_for_independent_errors_and_wider_for_bursts(wrong):
    rate = wrong / 1000
    exact = stats.binomtest(wrong, 1000).proportion_ci()
    assert confidence_interval(rate, 1000, 1e-9) == pytest.approx(list(exact))
    if 0 < rate < 1:
        low, high = confidence_interval(rate, 1000, 2 * np.sqrt(rate * (1 - rate) / 1000))
        assert high - low > 1.9 * (exact.high - exact.low)


def test_equalisation_is_trained_scored_and_applied(tmp_path):
    changes = {"training.steps": 300, "data.test": 5000, "data.validation": 1000, "data.snr": 16}
    result = labfit.train("equalisation", "model", out=tmp_path / "run.h5", changes=changes)
    low, high = result.symbol_error_interval
    assert low < result.symbol_error_rate == pytest.approx(1 - result.score) and high < 0.05
    assert "symbol error rate" in str(result) and "5,000 test symbols" in str(result)

    u, labels = channel_series(333, 30, np.random.default_rng(5))
    np.savetxt(tmp_path / "u.csv", u, header="u", comments="")
    said = labfit.predict(result.run, tmp_path / "u.csv")["prediction"].astype(int)
    assert np.mean(said == 2 * labels - 3) > 0.97
