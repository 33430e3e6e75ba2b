"""The manual's examples run, and what it names exists."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import labfit
from labfit.cli.main import cli, main
from labfit.rig.settings import RigSettings

ROOT = Path(__file__).parents[1]
PAGES = {p.name: p for p in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}


def fenced(language, page):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXTS[page], re.M | re.S)


def blocks(language):
    """A shell example is fenced as `sh` only if it needs no hardware and no files of one's own."""
    found = {name: fenced(language, name) for name in TEXTS if name != "tutorial.md"}
    return [pytest.param(examples, id=name) for name, examples in found.items() if examples]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "labfit"
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert ended.value.code == 0, line


@pytest.mark.parametrize("examples", blocks("sh"))
def test_shell_examples(examples):
    for line in "".join(examples).splitlines():
        run(line)


def test_the_tutorial_leads_to_a_result(capsys):
    """As a reader follows it, but for shorter training."""
    shutil.copytree(ROOT / "docs" / "tutorial", ".", dirs_exist_ok=True)
    for name in "pretend.toml", "pretend.py":
        assert Path(name).read_text(encoding="utf-8") in TEXTS["tutorial.md"]
    for line in "".join(fenced("sh", "tutorial.md")).splitlines():
        run(line + " --set training.steps=600" * line.startswith("labfit train"))
    assert "still holds" in capsys.readouterr().err  # training reused the calibration
    result = labfit.Run("green.h5").result
    assert result["simulated"] and result["test_nmse"] < 0.05 < result["baselines"]["linear"]
    assert abs(labfit.Measurement.load("curve.h5")["v_pi"] - 5.3) < 0.05


@pytest.mark.parametrize("examples", blocks("python"))
def test_python_examples(examples):
    if "run.h5" in "".join(examples):
        changes = {"training.steps": 50, "in_loop.shots": 1}
        labfit.train("digits", "sim:bench", out="run.h5", changes=changes)
    Path("example.py").write_text("\n".join(["import labfit", *examples]), encoding="utf-8")
    ran = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("examples", blocks("toml"))
def test_settings_examples(examples):
    for text in examples:
        if "[data]" in text:
            assert labfit.check_gradients(labfit.Recipe.from_toml(text)).passed
        elif "[channels" in text:
            assert RigSettings.from_toml(text).channels


def test_settings_page_is_current():
    assert runpy.run_path(str(ROOT / "docs" / "settings.py"))["page"]() == TEXTS["settings.md"]


@pytest.mark.parametrize("name", PAGES)
def test_links_and_named_tests_exist(name):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", TEXTS[name]):
        assert (PAGES[name].parent / target).exists(), target
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/*/*.py"))
    for test in set(re.findall(r"`(test_\w+_\w+)`", TEXTS[name])):
        assert f"def {test}(" in tests


def test_every_command_and_page_is_listed():
    for command in cli.registered_commands[1:]:
        assert f"`labfit {command.callback.__name__.replace('_', '-')}" in TEXTS["commands.md"]
    for name in list(PAGES)[1:]:
        assert f"(docs/{name})" in TEXTS["README.md"]
