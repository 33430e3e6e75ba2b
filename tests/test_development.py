"""The limits on the source's shape. import-linter checks the imports."""

from collections import Counter
from pathlib import Path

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
