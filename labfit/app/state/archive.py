"""Recorded runs as the Runs panel lists them. Reading is slow, so it is done as an errand."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labfit.errors import LabFitError
from labfit.recording.header import Header
from labfit.recording.run import Run
from labfit.settings import flat
from labfit.training.recipe import Recipe


def rig_name(header: Header) -> str:
    return Path(header.rig).name + " (simulated)" * header.simulated


def score_name(metric: str) -> str:
    return "Accuracy" if metric == "accuracy" else metric.upper()


def score_text(metric: str, score: float) -> str:
    return f"{score:.2%}" if metric == "accuracy" else f"{score:.3g}"


@dataclass(frozen=True)
class Entry:
    run: Run
    status: str
    texts: tuple[str, ...]
    stamp: tuple[int, int]  # the file's size and time when it was read

    HEADINGS = ("File", "Started", "Rig", "Status", "Test result", "Notes")

    def settings(self) -> dict[str, str]:
        header = self.run.header
        rig = tomllib.loads(header.rig_file) | {"used": header.rig}
        return flat(tomllib.loads(header.recipe) | {"rig": rig, "version": self.run.versions})


def list_runs(paths: list[Path], known: list[Entry]) -> list[Entry]:
    """The newest first. Other files are passed over, and unchanged ones are not read again."""
    old, entries = {entry.run.path: entry for entry in known}, []
    for path in paths:
        with suppress(LabFitError, OSError):
            stamp, entry = (path.stat().st_size, path.stat().st_mtime_ns), old.get(path)
            fresh = entry and entry.stamp == stamp and entry.status != "running"
            entries.append(entry if entry and fresh else _read(path, stamp))
    return sorted(entries, key=lambda entry: (entry.run.started, entry.stamp[1]), reverse=True)


def _read(path: Path, stamp: tuple[int, int]) -> Entry:
    run = Run(path)
    header, status, result = run.header, run.status, run.result
    score = score_text(header.metric, result[f"test_{header.metric}"]) if result else ""
    outcome = f"{score_name(header.metric)} {score}" if result else ""
    notes = "; ".join(" ".join(note.text.split()) for note in run.notes())
    started = f"{run.started.astimezone():%Y-%m-%d %H:%M}"
    return Entry(run, status, (path.name, started, rig_name(header), status, outcome, notes), stamp)


def edits(name: str, recipe: Recipe) -> str:
    """How a recipe differs from the built-in one or the file that it came from."""
    try:
        old = flat(Recipe.find(name).as_written())
    except LabFitError:
        return ""
    new = flat(recipe.as_written())
    differing = (key for key in new | old if old.get(key) != new.get(key))
    return "; ".join(f"{key} = {new.get(key, 'not set')}" for key in differing)
