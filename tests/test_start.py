import subprocess
import sys
from types import SimpleNamespace

import pytest

import start


def test_a_step_reports_before_it_ends_and_a_failure_shows_its_cause(capsys):
    slow = (
        "import sys, time; print('Downloading', flush=True); time.sleep(3.5); sys.exit('No route')"
    )
    with pytest.raises(SystemExit, match=r"(?s)No route.*installation failed"):
        start.require("Installing", "-c", slow, python=sys.executable)
    assert ": Downloading\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "uv_works", "installers"),
    [
        (b"global.extra-index-url='x'", True, ["uv"]),
        (b"", False, ["uv", "pip"]),
        (b"global.index-url='x'", True, ["pip"]),
        (b":env:.no-index='1'", True, ["pip"]),
    ],
)
def test_pip_installs_where_uv_cannot_or_must_not(
    monkeypatch, tmp_path, settings, uv_works, installers
):
    used = []

    def step(title, *arguments, python=None):
        if "-e" in arguments:
            used.append(arguments[1])
        return uv_works or "uv" not in arguments, ""

    monkeypatch.setattr(start, "VENV", tmp_path)
    monkeypatch.setattr(start, "step", step)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=settings))
    start.install("test")
    assert used == installers


@pytest.mark.parametrize(
    ("arguments", "parallel"),
    [([], True), (["-q", "tests/rig"], True), (["-k", "x"], False), (["a.py::test_b"], False)],
)
def test_only_unpicked_tests_run_side_by_side(arguments, parallel):
    given = start.pytest_arguments(arguments)
    assert ("-n" in given) == parallel
    assert given[len(given) - len(arguments) :] == arguments
