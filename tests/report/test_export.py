import math

import numpy as np
import pytest

import labfit
from labfit.cli.main import main
from labfit.errors import LabFitError

FINE = 8


def solve(shot, samples):
    """The delay equation by the midpoint rule, on a finer grid, with nothing of LabFit's."""
    h = (shot["t"][1] - shot["t"][0]) / FINE
    lags, rate = [delay / h for delay in shot["delays"].tolist()], h / shot["response_time"]
    drive, M = (shot["J"] + shot["b"]).tolist(), shot["M"].T.tolist()
    x = [0.0]
    for n in range(samples * FINE):
        a = drive[n // FINE]
        for weight, lag in zip(M[n // FINE], lags, strict=True):
            if weight and (past := n + 0.5 - lag) > 0:
                a += weight * (x[int(past)] + past % 1 * (x[int(past) + 1] - x[int(past)]))
        middle = x[-1] + rate / 2 * (math.sin(a) - x[-1])
        x.append(x[-1] + rate * (math.sin(a) - middle))
    return np.array(x[:-1:FINE])


@pytest.mark.parametrize(
    ("recipe", "rig"), [("digits", "sim:ideal"), ("narma10", "sim:ideal"), ("digits", "model")]
)
def test_an_exported_shot_obeys_the_delay_equation(trained, tmp_path, recipe, rig):
    labfit.export(trained(recipe, rig), tmp_path / "shot.npz")
    shot = dict(np.load(tmp_path / "shot.npz"))
    x = shot["x"][:20_000]

    def error(shot):
        return np.linalg.norm(solve(shot, len(x)) - x) / np.linalg.norm(x)

    print(f"{recipe} on {rig}: {error(shot):.3%} rms")
    assert error(shot) < 0.02
    assert error(shot | {"M": 0.9 * shot["M"]}) > 0.02  # the feedback is really tested
    assert shot["simulated"]


def test_csv_holds_the_same_numbers(trained, tmp_path):
    run = trained("digits", "sim:ideal")
    shot = labfit.export(run, tmp_path / "shot.csv", 1)
    table = np.genfromtxt(tmp_path / "shot.csv", delimiter=",", names=True)
    for name in "t", "J", "b", "x", "response_time":
        np.testing.assert_allclose(table[name], shot[name], rtol=1e-6)
    np.testing.assert_allclose(table["M3"], shot["M"][2], rtol=1e-6)
    np.testing.assert_allclose(table["delays2"], shot["delays"][1])


@pytest.mark.parametrize(
    ("rig", "name", "shot", "message"),
    [
        ("sim:ideal", "shot.txt", None, "must end in .npz or .csv"),
        ("sim:ideal", "absent/shot.npz", None, "no folder"),
        ("sim:ideal", "shot.npz", 999, "no trace of shot 999"),
        ("model", "shot.npz", 0, "no trace of a shot"),
    ],
)
def test_what_cannot_be_exported_is_refused(trained, tmp_path, rig, name, shot, message):
    with pytest.raises(LabFitError, match=message):
        labfit.export(trained("digits", rig), tmp_path / name, shot)
    assert not list(tmp_path.glob("*.*"))


def test_the_command_never_overwrites(trained, tmp_path, capsys):
    out = tmp_path / "shot.npz"
    for code in 0, 1:
        with pytest.raises(SystemExit, check=lambda end, code=code: end.code == code):
            main(["export", str(trained("digits", "model")), str(out)])
    assert "never overwrites" in capsys.readouterr().err
