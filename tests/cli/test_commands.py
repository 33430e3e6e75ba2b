import json
import os
import subprocess
import sys

import numpy as np
import pytest

from labfit.cli.main import main

QUICK = ["--set", "training.steps=300", "--set", "in_loop.shots=2"]
KEYS = {"run", "calibration_shots", "training_shots", "evaluation_shots", "parameters", "seconds"}


@pytest.fixture
def labfit(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM":
        monkeypatch.delenv(name, raising=False)

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return json.loads(out.splitlines()[-1]) if "--json" in arguments else out + err

    return call


def test_train_evaluate_predict(labfit, tmp_path):
    trained = labfit("train", "digits", "--rig", "sim:ideal", "--out", "a.h5", *QUICK, "--json")
    evaluated = labfit("evaluate", "a.h5", "--json")
    for result in trained, evaluated:
        assert {*KEYS, "examples_per_second"} <= set(result)
        assert result["test_accuracy"] > 0.9
    assert labfit("resume", "a.h5", "--json") == trained
    labfit("discretise", "a.h5", "matrices.npz", "--nodes", "50")
    assert np.load("matrices.npz")["hidden"].shape == (2, 50, 50)
    from sklearn.datasets import load_digits

    digits = load_digits()
    np.savetxt("new.csv", digits.data[:30], delimiter=",")
    labfit("predict", "a.h5", "new.csv", "--rig", "model", "--out", "out.csv")
    predicted = np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=0)
    assert np.mean(predicted == digits.target[:30]) > 0.9


def test_existing_file_is_never_overwritten(labfit, tmp_path):
    (tmp_path / "night.h5").write_text("precious")
    assert "never overwrites" in labfit("train", "digits", "--out", "night.h5", status=1)
    assert (tmp_path / "night.h5").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "digitz"], "There is no recipe 'digitz'"),
        (["train", "digits", "--set", "network.nodes"], "KEY=VALUE"),
        (["train", "digits", "--set", "network.node_time=100"], "needs a value in s"),
        (["train", "digits", "--rig", "lab.toml"], "There is no rig file"),
        (["train", "digits", "--calibration", "none.h5"], "none.h5"),
        (["train", "antiderivative", "--rig", "sim:bench"], "has no loop"),
        (["evaluate", "none.h5"], "none.h5"),
    ],
)
def test_failure_is_a_sentence(labfit, tmp_path, arguments, message):
    assert message in labfit(*arguments, status=1)
    assert not list(tmp_path.glob("*.h5"))


def test_printed_recipe_can_be_trained(labfit, tmp_path):
    (tmp_path / "mine.toml").write_text(labfit("recipes", "digits"), encoding="utf-8")
    assert labfit("check-gradients", "mine.toml", "--json")["max_relative_error"] < 1e-6
    assert "(simulated)" in labfit("train", "mine.toml", "--rig", "model", *QUICK)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_demo_runs_in_the_terminal(labfit, monkeypatch):
    assert "There is no display" in labfit(status=1)
    said = labfit("demo")
    assert "runs in the terminal" in said
    assert "Test accuracy 9" in said
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-plugin")
    assert "system library" in labfit("run.h5", status=1)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "labfit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ)
    assert "plan-delays" in result.stdout
    for module in "numpy", "pydantic", "rich", "PyQt6":
        assert f" {module}\n" not in result.stderr
