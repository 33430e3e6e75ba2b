"""What docs/development.md promises. import-linter checks the imports."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = [
    path
    for package in ("labfit", "calibration", "drivers", "sim")
    for path in (ROOT / package).rglob("*.py")
]


def test_a_folder_holds_at_most_15_source_files():
    folder, count = Counter(path.parent for path in SOURCES).most_common(1)[0]
    assert count <= 15, f"Divide {folder}."


def test_a_source_file_has_at_most_350_lines():
    lines, path = max((path.read_bytes().count(b"\n"), path) for path in SOURCES)
    assert lines <= 350, f"Divide {path}."


def test_the_worked_example_finds_its_echo():
    page, names = (ROOT / "docs/development.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    (echo,) = names["found"].model.driver.echoes
    assert (echo.share, echo.delay) == pytest.approx((0.08, 310e-9), rel=1e-3)
