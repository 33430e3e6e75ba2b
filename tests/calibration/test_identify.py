"""`labfit identify` on systems that SciPy solves, and on recordings as users make them."""

import json

import h5py
import numpy as np
import pytest

import labfit
from benchmarks._systems import STEP, SYSTEMS, echo, excitation, low, record
from benchmarks.identify import filter_error
from labfit.cli.main import main

LOW_PASS = [low(2, 0.04)]


def write(path, *channels, step=STEP, header="Time (s),CH1 (V),CH2 (V)"):
    table = np.column_stack([step * np.arange(len(channels[0])), *channels])
    np.savetxt(path, table, delimiter=",", header=header, comments="")
    return path


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """A filter, a sine and a filter, from the command line, with a weak and a strong recording."""
    folder = tmp_path_factory.mktemp("link")
    blocks = [low(1, 0.08), lambda u: np.sin(1.2 * u), low(1, 0.04)]
    record(folder / "weak.npz", blocks, 0, 1500, 0.03, size=0.2)
    record(folder / "strong.npz", blocks, 1, 2500, 0.01)
    noise = record(folder / "test.npz", blocks, 2, 1000, 0.01, size=0.8)
    weak, strong, test, out = (
        str(folder / n) for n in ("weak.npz", "strong.npz", "test.npz", "t.h5")
    )
    with pytest.raises(SystemExit) as ended:
        main(["identify", weak, strong, "--test", test, "--out", out, "--json"])
    assert ended.value.code == 0
    with h5py.File(out) as file:
        return folder, json.loads(file.attrs["result"]), noise


def test_several_recordings_give_one_twin_that_is_as_good_as_the_noise(link):
    _, result, noise = link
    assert result["form"] == "Wiener-Hammerstein" and len(result["recordings"]) == 2
    assert result["test_rmse"] < 1.2 * noise < result["linear_rmse"] / 3


def test_the_saved_twin_gives_the_test_error_from_the_input_alone(link):
    folder, result, _ = link
    u, y = np.load(folder / "test.npz")["volts"]
    missed = labfit.Twin.load(folder / "t.h5").simulate(u, STEP) - y
    assert np.sqrt(np.mean(missed[50:] ** 2)) == pytest.approx(result["test_rmse"], rel=1e-6)


def test_a_twin_is_never_overwritten_and_no_other_file_passes_for_one(link):
    folder = link[0]
    with pytest.raises(labfit.LabFitError, match="exists"):
        labfit.identify(folder / "weak.npz", out=folder / "t.h5")
    with pytest.raises(labfit.LabFitError, match="not a twin"):
        labfit.Twin.load(folder / "weak.npz")


@pytest.mark.parametrize(
    ("blocks", "form", "words"),
    [
        (SYSTEMS["gain"][1], "linear", "a gain of -2"),
        (SYSTEMS["diode"][1], "static", "flattens at one end"),
        ([low(1, 0.06), echo(0.15, 60)], "linear", "an echo of 1"),
    ],
)
def test_a_system_gets_the_blocks_that_it_has_and_no_others(tmp_path, blocks, form, words):
    noise = record(tmp_path / "fit.npz", blocks, 0, 2000, 0.01)
    result = labfit.identify(tmp_path / "fit.npz")
    assert result.form == form and words in str(result) and result.held_out_rmse < 1.2 * noise
    assert ("echo" in str(result)) == ("echo" in words)


def test_an_oversampled_eight_bit_step_gives_the_corner_in_hertz(tmp_path):
    t, rng = np.arange(-2000, 18_000) * 1e-9, np.random.default_rng(0)
    volts = 0.5 + (t >= 0), -1 + 3 * -np.expm1(-t.clip(0) / 1e-6)
    codes = (np.round((each + rng.normal(0, 0.01, len(t))) * 50) / 50 for each in volts)
    twin = labfit.identify(write(tmp_path / "step.csv", *codes, step=1e-9)).twin
    assert twin.model.detector.corner == pytest.approx(1 / (2 * np.pi * 1e-6), rel=0.02)
    assert twin.input_gain * twin.output_gain == pytest.approx(3, rel=0.01) and not twin.model.curve


def test_recordings_at_different_rates_are_fitted_together(tmp_path):
    rng, files = np.random.default_rng(0), []
    for every in 4, 8, 6:
        u = low(6, 0.004)(rng.normal(size=1500 * every + 2000))
        y = low(1, 0.002)(u) + rng.normal(0, 0.0005, len(u))
        files.append(
            write(tmp_path / f"{every}.csv", u[2000::every], y[2000::every], step=every * STEP)
        )
    result = labfit.identify(files[:2], test=files[2])
    assert result.form == "linear" and result.test_rmse < 0.00065


def test_the_test_recording_changes_nothing_and_may_not_be_a_fitted_one(tmp_path):
    fit, test, part = (tmp_path / name for name in ("fit.npz", "test.npz", "part.csv"))
    record(fit, SYSTEMS["gain"][1], 0, 600), record(test, LOW_PASS, 1, 600)
    scored = labfit.identify(fit, test=test)
    assert scored.twin == labfit.identify(fit).twin and scored.test_rmse > 1
    with pytest.raises(labfit.LabFitError, match="fitted too"):
        labfit.identify(fit, test=write(part, *np.load(fit)["volts"][:, 200:500]))


U, OTHER = (excitation("noise", 800, np.random.default_rng(seed)) for seed in (0, 1))


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        ((U,), "has 1 channel"),
        ((U[:60], U[:60]), "at least 100"),
        ((U, 0 * U + 0.1), "output never changes"),
        ((0 * U, U), "input never changes"),
        ((U, OTHER), "does not follow the input"),
        ((np.roll(U, 20), U), "second channel changes before the first"),
    ],
)
def test_a_recording_that_shows_no_system_is_refused_with_its_cause(tmp_path, channels, cause):
    header = ",".join(["Time (s)", "CH1 (V)", "CH2 (V)"][: 1 + len(channels)])
    with pytest.raises(labfit.LabFitError, match=cause):
        labfit.identify(write(tmp_path / "a.csv", *channels, header=header), out=tmp_path / "t.h5")
    assert not (tmp_path / "t.h5").exists()


def test_a_measured_filters_step_is_fitted_within_two_percent(shared, tmp_path):
    assert filter_error(shared / "data" / "filters" / "SBLP-467.s2p", tmp_path)["error"] < 0.02
